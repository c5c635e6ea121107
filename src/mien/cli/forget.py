"""`mien forget`: erase a person, or one of their faces."""

from typing import Annotated

import typer

from mien.cli import options
from mien.cli.output import count, report
from mien.errors import MienError
from mien.gallery import Gallery


def command(
    name: Annotated[str | None, typer.Argument(help="The person to erase.")] = None,
    face: Annotated[
        int | None, typer.Option(help="Erase only the face with this id, from `mien people faces`.")
    ] = None,
    gallery: options.GalleryLocation = None,
    as_json: options.Json = False,
) -> None:
    """Erase a person's name, pictures and embeddings from the gallery. This cannot be undone."""
    with Gallery(gallery, create=False) as people:
        if face is not None and name is None:
            owner = people.remove_face(face)
            report(as_json, {"name": owner, "faces_erased": 1}, f"Erased face {face} of {owner}")
        elif name is not None and face is None:
            faces = people.remove(name)
            report(as_json, {"name": name, "faces_erased": faces}, f"Erased {name} and {count(faces, 'face')}")
        else:
            raise MienError("give either a name, or --face with a face's id")
