"""`mien people`: look after the gallery."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from mien.cli import import_compreface, options
from mien.cli.output import count, emit, report, say, table
from mien.files import write_new
from mien.gallery import Gallery, Person, Totals

app = typer.Typer(cls=options.ListByDefault, help="Look after the enrolled people and their faces.")


@app.command("list")
def list_people(gallery: options.GalleryLocation = None, as_json: options.Json = False) -> None:
    """List everyone. `mien people` alone does the same."""
    with Gallery(gallery, create=False) as people:
        everyone = people.people()
    if as_json:
        for person in everyone:
            emit(_record(person))
        return
    if everyone:
        table(("name", "faces"), [(person.name, len(person.face_ids)) for person in everyone])
    say(f"{count(len(everyone), 'person', 'people')} in {people.location}")


@app.command()
def faces(
    name: str,
    save: Annotated[Path | None, typer.Option(help="A folder to write each face's picture to, as ID.png.")] = None,
    gallery: options.GalleryLocation = None,
    as_json: options.Json = False,
) -> None:
    """List the ids of a person's stored faces, oldest first."""
    with Gallery(gallery, create=False) as people:
        person = people.person(name)
        for face in person.face_ids:
            saved = {"file": str(write_new(save / f"{face}.png", people.picture(face)))} if save else {}
            report(as_json, {"name": person.name, "face_id": face} | saved, "  ".join([str(face), *saved.values()]))
    say(f"{person.name} has {count(len(person.face_ids), 'face')}")


@app.command()
def move(
    face: Annotated[int, typer.Argument(help="The face's id, from `mien people faces`.")],
    name: Annotated[str, typer.Argument(help="The new or known person whose face it is.")],
    gallery: options.GalleryLocation = None,
    as_json: options.Json = False,
) -> None:
    """Give a misfiled face to the right person."""
    with Gallery(gallery, create=False) as people:
        person = people.move_face(face, name)
    report(
        as_json, _record(person), f"Moved face {face} to {person.name}, who has {count(len(person.face_ids), 'face')}"
    )


@app.command()
def rename(old: str, new: str, gallery: options.GalleryLocation = None, as_json: options.Json = False) -> None:
    """Change a person's name to one that is not in use."""
    with Gallery(gallery, create=False) as people:
        person = people.rename(old, new)
    report(as_json, _record(person), f"Renamed {old} to {person.name}")


@app.command()
def merge(
    name: Annotated[str, typer.Argument(help="The name that goes.")],
    into: Annotated[str, typer.Argument(help="The name that stays, with the faces of both.")],
    gallery: options.GalleryLocation = None,
    as_json: options.Json = False,
) -> None:
    """Make one person of two."""
    with Gallery(gallery, create=False) as people:
        person = people.rename(name, people.person(into).name, merge=True)
    report(as_json, _record(person), f"Merged {name} into {person.name}, who has {count(len(person.face_ids), 'face')}")


@app.command()
def export(
    file: Annotated[Path, typer.Argument(help="A new file. It holds everyone's faces, so keep it private.")],
    gallery: options.GalleryLocation = None,
    as_json: options.Json = False,
) -> None:
    """Write everyone to a file, as a backup or to move them."""
    with Gallery(gallery, create=False) as people:
        totals = people.export(file)
    report(as_json, {"file": str(file)} | asdict(totals), f"Exported {_in_words(totals)} to {file}")


@app.command("import")
def import_people(
    source: Annotated[str, typer.Argument(help="An export, or another gallery's file or URL.")],
    gallery: options.GalleryLocation = None,
    as_json: options.Json = False,
) -> None:
    """Add the people of an export. Faces that are there already are not added twice."""
    with Gallery(gallery) as people:
        totals = people.import_from(source)
    report(as_json, asdict(totals), f"Added {_in_words(totals)} to {people.location}")


app.command("import-compreface")(import_compreface.command)


def _record(person: Person) -> dict[str, object]:
    return {"name": person.name, "faces": len(person.face_ids), "id": person.id}


def _in_words(totals: Totals) -> str:
    return f"{count(totals.people, 'person', 'people')} and {count(totals.faces, 'face')}"
