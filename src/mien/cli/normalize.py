"""mien normalize"""

import re
from pathlib import Path
from typing import Annotated

import typer

from mien.cli import options
from mien.cli.output import report
from mien.engine import Engine
from mien.errors import MienError
from mien.files import OutputKind, check_output, write_output
from mien.vision.normalisation import GENERATED, generated_file

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}
GENERATED_FACE = OutputKind("a generated face", rb"(\x89PNG|\xff\xd8|RIFF).*" + re.escape(GENERATED.encode()))


def command(
    photos: Annotated[list[Path], typer.Argument(help="A photo, or several frames of one person to fuse.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The picture to write: PNG, JPEG or WebP.")],
    style: Annotated[Path | None, typer.Option(help="Take the pose, expression and light of this photo.")] = None,
    models: options.Models = None,
    as_json: options.Json = False,
) -> None:
    """Draw the largest face frontal, evenly lit and sharp. The result is a generated guess, and is marked so."""
    if out.suffix.lower() not in FORMATS:
        raise MienError(f"{out}: the name must end in one of {', '.join(FORMATS)}")
    if out.exists() and any(source and source.exists() and out.samefile(source) for source in [*photos, style]):
        raise MienError(f"{out}: is one of the photos, and would be lost; choose another name")
    check_output(out, GENERATED_FACE)
    pixels = Engine(models).normalize(*photos, style=style)
    write_output(out, generated_file(pixels, FORMATS[out.suffix.lower()]), GENERATED_FACE)
    report(as_json, {"path": str(out), "generated": True}, f"Wrote {out}: a generated face, not a photograph.")
