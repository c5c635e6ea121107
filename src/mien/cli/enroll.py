"""`mien enroll`: add people to the gallery."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from mien.cli import exits, options
from mien.cli.groups import with_groups
from mien.cli.output import complain, count, emit
from mien.engine import Engine
from mien.errors import AmbiguousFaceError, MienError
from mien.files import is_picture_name, labelled_pictures, picture_files
from mien.gallery import Enrolment, Gallery
from mien.gallery.errors import ConflictError, StrangerError
from mien.matching.decisions import Policy

HINTS = {AmbiguousFaceError: " (--face N)", ConflictError: " (--force)", StrangerError: " (--force)"}


@with_groups
def command(
    name: Annotated[str | None, typer.Argument(help="The person's name.")] = None,
    photos: Annotated[
        list[Path] | None, typer.Argument(help="Their photos, or folders of them.", readable=False)
    ] = None,
    source: Annotated[
        Path | None,
        typer.Option("--from", help="A folder of photos or subfolders named after people, or a CSV of name and path."),
    ] = None,
    face: options.FaceIndex = None,
    force: Annotated[
        bool, typer.Option("--force", help="Enrol a face that matches another name, or not this one.")
    ] = False,
    *,
    policy: Annotated[Policy, options.policy("threshold")],
    gallery: options.GalleryLocation = None,
    models: options.Models = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Enrol a person from one photo or more, or many people from a folder or a CSV file."""
    pairs = _pairs(name, photos, source)
    if face is not None and len(pairs) > 1:
        raise MienError("--face chooses a face in one photo; give only that photo")
    files = (path for _, path in pairs)

    def tell(result: Enrolment | MienError) -> None:
        record = {"file": str(next(files))}
        if isinstance(result, MienError):
            complain(f"{result}{HINTS.get(type(result), '')}")
        if as_json:
            emit(record | _fields(result))

    with Gallery(gallery, Engine(models, threads, policy)) as people:
        if face is None:
            results = people.enroll_many(pairs, force=force, on_result=tell)
        else:
            results = [people.enroll(*pairs[0], force=force, face_index=face)]
            tell(results[0])
        if not as_json:
            print(_summary(results, people.location))
    if any(isinstance(result, MienError) for result in results):
        raise typer.Exit(exits.ERROR)


def _pairs(name: str | None, photos: list[Path] | None, source: Path | None) -> list[tuple[str, Path]]:
    if source is not None and name is None:
        return labelled_pictures(source)
    if source is not None or name is None or not photos or (is_picture_name(name) and Path(name).is_file()):
        raise MienError("give a name and its photos, or --from with a folder or a CSV file")
    return [(name, path) for path in picture_files(photos, required=True)]


def _fields(result: Enrolment | MienError) -> dict[str, object]:
    if isinstance(result, MienError):
        return {"error": str(result)}
    return asdict(result) | {"quality": round(result.quality, 4)}


def _summary(results: list[Enrolment | MienError], location: str) -> str:
    accepted = [result for result in results if isinstance(result, Enrolment)]
    added = [result.name for result in accepted if result.new]
    whom = added[0] if len(set(added)) == 1 else count(len(set(added)), "person", "people")
    text = f"Enrolled {count(len(added), 'photo')} of {whom} in {location}" if added else "Enrolled nothing new"
    for number, what in (len(accepted) - len(added), "already there"), (len(results) - len(accepted), "refused"):
        text += f"; {number:,} {what}" if number else ""
    if former := sorted({result.moved_from for result in accepted if result.moved_from}):
        text += f"; moved from {', '.join(former)}"
    return text
