"""`mien identify`: which of the enrolled people are in these pictures?"""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from mien.cli import exits, options
from mien.cli.groups import with_groups
from mien.cli.output import complain, count, emit, say, table
from mien.engine import Engine
from mien.errors import MienError, NoFaceError
from mien.files import picture_files
from mien.gallery import Gallery
from mien.matching.decisions import Policy
from mien.progress import with_progress
from mien.records import caption, match_record
from mien.results import Match
from mien.vision.drawing import save_annotated

HEADINGS = ("file", "face", "name", "similarity", "threshold", "distance", "quality", "size", "at")


@with_groups
def command(
    paths: Annotated[list[Path], typer.Argument(help="Pictures, or folders of them.", readable=False)],
    annotate: Annotated[
        Path | None, typer.Option("--annotate", metavar="DIR", help="Write copies with the faces named to this folder.")
    ] = None,
    *,
    policy: Annotated[Policy, options.policy()],
    gallery: options.GalleryLocation = None,
    models: options.Models = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Name the enrolled people in pictures and folders."""
    files = picture_files(paths, required=True)
    engine = Engine(models, threads, policy)
    copies = _copies(files, annotate) if annotate else {}
    rows: list[tuple[object, ...]] = []
    tally: Counter[str] = Counter()
    with Gallery(gallery, engine, create=False) as people:
        people.load()
        try:
            found = with_progress(people.identify_many(files), "Identifying", len(files))
            for file, matches in zip(files, found, strict=True):
                if isinstance(matches, MienError) or not matches:
                    tally["unreadable" if matches else "faceless"] += 1
                    _pass_over(file, matches or NoFaceError(f"{file}: no face found"), as_json)
                    continue
                tally.update(faces=len(matches), named=sum(match.name is not None for match in matches))
                drawn = {"annotated": str(save_annotated(file, matches, copies[file]))} if copies else {}
                if as_json:
                    emit_matches(file, matches, drawn)
                else:
                    rows.extend(match_rows(file, matches))
        finally:
            # A run that is interrupted still shows what it found.
            if rows:
                table(HEADINGS, rows)
    if tally["faces"] and not as_json:
        where = f"; annotated copies are in {annotate}" if annotate else ""
        say(f"Named {tally['named']:,} of {count(tally['faces'], 'face')} in {count(len(files), 'picture')}{where}")
    if tally["unreadable"] or not tally["faces"]:
        raise typer.Exit(exits.ERROR)


def emit_matches(file: Path, matches: Iterable[Match], extra: dict[str, str]) -> None:
    for index, match in enumerate(matches):
        emit({"file": str(file), "face": index} | match_record(match) | extra)


def match_rows(file: Path | str, matches: Iterable[Match]) -> list[tuple[object, ...]]:
    """A row a face, under `HEADINGS`."""
    rows: list[tuple[object, ...]] = []
    for index, match in enumerate(matches):
        left, top, right, _ = match.face.box.tolist()
        figures = (f"{value:.2f}" for value in (match.similarity, match.threshold, match.distance, match.face.quality))
        rows.append((file, index, caption(match), *figures, f"{right - left:.0f} px", f"{left:.0f}, {top:.0f}"))
    return rows


def _pass_over(file: Path, problem: object, as_json: bool) -> None:
    complain(problem)
    if as_json:
        emit({"file": str(file), "error": str(problem)})


def _copies(files: list[Path], folder: Path) -> dict[Path, Path]:
    """Where each annotated copy goes. The subfolders below the one that all the files share are kept."""
    homes = [Path(os.path.abspath(file)).parent.parts for file in files]  # noqa: PTH100 (drops "..", keeps links)
    shared = max(1, len(os.path.commonprefix(homes)))  # noqa: RUF071 (these are tuples of parts)
    return {
        file: folder.joinpath(*home[shared:], f"{file.stem}-faces.jpg") for file, home in zip(files, homes, strict=True)
    }
