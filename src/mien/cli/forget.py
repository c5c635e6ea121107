"""`mien forget`: erase a person."""

from typing import Annotated

import typer

from mien.cli import options
from mien.cli.output import count, report
from mien.gallery import Gallery


def command(
    name: Annotated[str, typer.Argument(help="The person to erase.")],
    gallery: options.GalleryLocation = None,
    as_json: options.Json = False,
) -> None:
    """Erase a person's name, pictures and embeddings from the gallery. This cannot be undone."""
    with Gallery(gallery, create=False) as people:
        faces = people.remove(name)
    report(as_json, {"name": name, "faces_erased": faces}, f"Erased {name} and {count(faces, 'face')}")
