"""Building test pictures from the sample ones."""

import io
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

DATA = Path(__file__).with_name("data")
LANDSCAPE = DATA / "rocket.jpg"
BACKGROUND = (90, 96, 104)


@cache
def _orl_sheet():
    return Image.open(DATA / "orl.jpg").convert("RGB")


def orl_photo(person, photo=1):
    """Photo 1..10 of person 1..40: 92 x 112, with a face about 75 px wide."""
    return _orl_sheet().crop(((photo - 1) * 92, (person - 1) * 112, photo * 92, person * 112))


def scaled(image, factor):
    return image.resize((round(image.width * factor), round(image.height * factor)), Image.Resampling.LANCZOS)


def scene(size, *placed):
    """A plain picture of `size` with each (image, (left, top)) pasted in."""
    canvas = Image.new("RGB", size, BACKGROUND)
    for image, corner in placed:
        canvas.paste(image, corner)
    return canvas


def encoded(image, kind="PNG", **options):
    """The bytes of a PIL image or an array, saved as a file of this kind."""
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()
