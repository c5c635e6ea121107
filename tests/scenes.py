"""Building test pictures from the sample ones."""

import io
import struct
import zlib
from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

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


def oriented(image, orientation, kind="JPEG", **options):
    """A file that shows `image`, with its pixels stored turned as this EXIF orientation says."""
    turn = Image.Transpose
    undo = {2: turn.FLIP_LEFT_RIGHT, 3: turn.ROTATE_180, 4: turn.FLIP_TOP_BOTTOM}
    undo |= {5: turn.TRANSPOSE, 6: turn.ROTATE_90, 7: turn.TRANSVERSE, 8: turn.ROTATE_270}
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return encoded(image.transpose(undo[orientation]) if orientation > 1 else image, kind, exif=exif, **options)


def declared_png(width, height):
    """A PNG of a few bytes whose header claims this size."""
    data = encoded(Image.new("RGB", (1, 1)))
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
