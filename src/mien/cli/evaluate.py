"""`mien evaluate`: figures and plots for a pack on labelled data."""

from pathlib import Path
from typing import Annotated

import typer

from mien.cli import options
from mien.cli.groups import with_groups
from mien.cli.output import complain, emit, table
from mien.engine import Engine
from mien.errors import MienError, needs_extra
from mien.files import check_output, write_output
from mien.matching.decisions import Policy
from mien.vision.alignment import CROP_SIDE


@with_groups
def command(
    people: Annotated[Path | None, typer.Argument(help="A folder with a subfolder a person, or a CSV file.")] = None,
    pairs: Annotated[Path | None, typer.Option(help="A pair list: LFW's form, or 'picture picture 1|0'.")] = None,
    images: Annotated[Path | None, typer.Option(help="The pair list's pictures, if not beside it.")] = None,
    cfp: Annotated[Path | None, typer.Option(help="CFP's folder.")] = None,
    fddb: Annotated[Path | None, typer.Option(help="FDDB's folder.")] = None,
    groups: Annotated[Path | None, typer.Option(help="A table of pictures, one a person, and their groups.")] = None,
    by: Annotated[list[str] | None, typer.Option(help="A column of --groups; 'group' by default.")] = None,
    shrink: Annotated[str, typer.Option(metavar="PX,...", help="Also shrink each pair's second crop.")] = "",
    end_to_end: Annotated[str, typer.Option(metavar="PX,...", help="Also shrink the whole second picture.")] = "",
    poor: Annotated[bool, typer.Option("--poor", help="Also measure false matches between two poor faces.")] = False,
    gallery_sizes: Annotated[str, typer.Option(metavar="K,...", help="20,500,1000,3000 where they fit.")] = "",
    aliases: Annotated[Path | None, typer.Option(help="Rows of names that are one person.")] = None,
    against: Annotated[str | None, typer.Option(help="Another pack, or an earlier --out file, to compare.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the figures and curves to this JSON file.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write plots and the worst errors to this HTML file.")] = None,
    min_score: Annotated[float | None, typer.Option(min=0, max=1, help="The detector's threshold.")] = None,
    models: options.Models = None,
    threads: options.Threads = None,
    *,
    policy: Annotated[Policy, options.policy()],
    as_json: options.Json = False,
) -> None:
    """Measure a pack on labelled faces: accuracy, error rates by gallery size and by group, and detection."""
    with needs_extra("eval"):
        from mien.evaluation import protocols
        from mien.evaluation.datasets import read_people
        from mien.evaluation.findings import RESULT_FILE, read_findings, side_by_side, table_rows
        from mien.evaluation.report import REPORT, html_report
        from mien.evaluation.subjects import Subjects

    sides, filmed = _numbers("--shrink", shrink, CROP_SIDE), _numbers("--end-to-end", end_to_end, CROP_SIDE)
    sizes = _numbers("--gallery-sizes", gallery_sizes, 10_000_000)
    if not people and (poor or sizes or aliases):
        raise MienError("--poor, --gallery-sizes and --aliases need a folder of people")
    if not (people or pairs) and (sides or filmed):
        raise MienError("--shrink and --end-to-end need a folder of people or --pairs")
    if out and report and out.resolve() == report.resolve():
        raise MienError(f"{out}: --out and --report need a file each")
    for path, kind in (out, RESULT_FILE), (report, REPORT):
        if path:
            check_output(path, kind)
    albums = read_people(people) if people else None
    chosen = [
        *(protocols.pair_list(pairs, images, sides, filmed) if pairs else []),
        *(protocols.pairs_of(albums, sides, filmed) if albums and not pairs else []),
        *(protocols.galleries(albums, sizes, aliases, poor) if albums else []),
        *(protocols.cfp(cfp) if cfp else []),
        *(protocols.fddb(fddb) if fddb else []),
        *(protocols.groups(groups, by or ["group"]) if groups else []),
    ]
    if not chosen:
        raise MienError("nothing to measure on: give a folder of people, --pairs, --cfp, --fddb or --groups")

    saved = [read_findings(Path(against))] if against and against.lower().endswith(".json") else []
    engines = [Engine(pack, threads, policy) for pack in ([models, against] if against and not saved else [models])]
    findings = [protocols.evaluate(Subjects(engine, complain, min_score), chosen) for engine in engines] + saved

    for section in findings[0].sections:
        sections = side_by_side(section.title, findings)
        if as_json:
            for each, its_section in zip(findings, sections, strict=True):
                if its_section:
                    emit({"pack": each.pack} | its_section.record())
        else:
            table([section.title, *(each.pack for each in findings)], table_rows(sections))
            print()
    if out:
        write_output(out, findings[0].to_json().encode(), RESULT_FILE)
    if report:
        write_output(report, html_report(findings).encode(errors="replace"), REPORT)


def _numbers(option: str, text: str, most: int) -> list[int]:
    parts = text.replace(",", " ").split()
    if not all(part.isdecimal() and 1 <= int(part) <= most for part in parts):
        raise MienError(f"{option} takes whole numbers from 1 to {most:,}, with commas between them, not '{text}'")
    return list(dict.fromkeys(map(int, parts)))
