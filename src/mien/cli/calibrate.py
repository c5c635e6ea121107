"""`mien calibrate`: fit a pack's thresholds to the user's faces."""

from pathlib import Path
from typing import Annotated

import typer

from mien.cli import options
from mien.cli.groups import with_groups
from mien.cli.output import complain, report
from mien.engine import Engine
from mien.errors import needs_extra
from mien.files import labelled_pictures
from mien.matching.decisions import Policy


@with_groups
def command(
    people: Annotated[Path, typer.Argument(help="A folder with a subfolder or a picture a person, or a CSV file.")],
    out: Annotated[Path, typer.Option(help="A new folder for the calibrated copy of the pack.")],
    source: Annotated[str, typer.Option(help="What the manifest calls these faces.")] = "the user's own faces",
    population: Annotated[
        Path | None, typer.Option(help="More and other people, even trained on, among whom to find look-alikes.")
    ] = None,
    circle: Annotated[
        list[Path] | None, typer.Option(help="People who resemble one another, such as children. May be repeated.")
    ] = None,
    *,
    policy: Annotated[Policy, options.policy("false_match_rate")],
    models: options.Models = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Fit a pack's thresholds to faces that its encoder did not train on."""
    with needs_extra("eval"):
        from mien.evaluation.calibrating import calibrate
        from mien.evaluation.subjects import Subjects

    subjects = Subjects(Engine(models, threads, policy), complain)
    others = [path for _, path in labelled_pictures(population)] if population else []
    circles = [list(dict(labelled_pictures(each)).values()) for each in circle or ()]
    pack, notes = calibrate(subjects, labelled_pictures(people), out, source, others, circles)
    text = "\n".join([*notes, f"Wrote {pack.folder}; use it with --models."])
    report(as_json, {"pack": str(pack.folder), "notes": notes}, text)
