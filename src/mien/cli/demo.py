"""`mien demo`: enrol, verify and identify on the sample pictures."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from mien import samples
from mien.cli import options
from mien.cli.identify import HEADINGS, emit_matches, match_rows
from mien.cli.output import table
from mien.cli.verify import in_words
from mien.engine import Engine
from mien.errors import MienError
from mien.files import labelled_pictures
from mien.gallery import Gallery
from mien.vision.drawing import save_annotated


def command(
    out: Annotated[Path, typer.Option("--out", "-o", help="The annotated picture: .jpg or .png.")] = Path(
        "mien-demo.jpg"
    ),
    models: options.Models = None,
    as_json: options.Json = False,
) -> None:
    """Enrol four sample people from one photo each, and find them in another picture. Your gallery is left alone."""
    if out.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise MienError(f"{out}: the picture's name must end in .jpg or .png")
    engine = Engine(models)
    with tempfile.TemporaryDirectory() as folder, Gallery(Path(folder, "demo.db"), engine) as gallery:
        names = [gallery.enroll(name, photo).name for name, photo in labelled_pictures(samples.PEOPLE)]
        matches = gallery.identify(samples.GROUP)
    written = save_annotated(samples.GROUP, matches, out)
    if as_json:
        emit_matches(samples.GROUP, matches, {"annotated": str(written)})
        return
    print("Verify: are two photos of the same person?")
    for other in samples.SUBJECT_10_AGAIN, samples.HOPPER:
        print(f"  {samples.SUBJECT_10.name} and {other.name}: {in_words(engine.verify(samples.SUBJECT_10, other))}")
    print(f"\nEnrol, from one photo each: {', '.join(names)}")
    print("\nIdentify: other photos of those four, one of them tiny, and a stranger\n")
    table(HEADINGS, match_rows(samples.GROUP.name, matches))
    print(f"\nThe annotated picture is {written}")
    print("Next, with your own photos: mien enroll NAME PHOTO, then mien identify FOLDER")
