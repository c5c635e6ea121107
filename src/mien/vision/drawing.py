"""Boxes and names on a picture."""

import io
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mien.arrays import Floats, Pixels
from mien.files import write_new
from mien.records import caption
from mien.results import Decision, Match
from mien.vision.pictures import ImageLike, read_picture

COLOURS = {"same": (0, 122, 77), "different": (190, 45, 35), "unsure": (160, 105, 0)}
LONGEST_LABEL = 40
SYSTEM_FONTS = (
    "DejaVuSans.ttf",
    "NotoSansCJK-Regular.ttc",
    "Arial Unicode.ttf",
    "arial.ttf",
    "malgun.ttf",
    "msyh.ttc",
    "Nirmala.ttf",
)
"""Tried, where installed, for letters that Pillow's own font lacks."""

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


class Label(NamedTuple):
    """A box (xyxy), the text beside it, and the decision that colours both."""

    box: Floats
    text: str
    decision: Decision


def save_annotated(image: ImageLike, matches: Iterable[Match], path: Path) -> Path:
    """Write the picture with its faces named, as .jpg or .png, over no other file. Returns the path used."""
    return write_new(path, _encoded(draw_matches(read_picture(image).level(), matches), path))


def draw_matches(pixels: Pixels, matches: Iterable[Match]) -> Pixels:
    """A copy of the picture with each face boxed and named."""
    return draw_labels(pixels, [Label(match.face.box, caption(match), match.decision) for match in matches])


def draw_labels(pixels: Pixels, labels: Iterable[Label]) -> Pixels:
    """A copy of the picture with the labels on it."""
    canvas = pixels.copy()
    height, width = canvas.shape[:2]
    size = max(12, round(max(height, width) / 60))
    for box, text, decision in labels:
        left, top, right, bottom = (round(float(edge)) for edge in box)
        line = max(1, min(size // 6, (right - left) // 12))
        cv2.rectangle(canvas, (left - line, top - line), (right + line, bottom + line), COLOURS[decision], line)
        if text:
            tag = _tag(text, size, decision)[:height, :width]
            rows, columns = tag.shape[:2]
            above = top - line - rows
            y = min(max(above if above >= 0 else bottom + line, 0), height - rows)
            x = min(max(left - line - line // 2, 0), width - columns)
            canvas[y : y + rows, x : x + columns] = tag
    return canvas


def _encoded(pixels: Pixels, path: Path) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG" if path.suffix.lower() == ".png" else "JPEG", quality=90)
    return file.getvalue()


@lru_cache(256)
def _tag(text: str, size: int, decision: Decision) -> Pixels:
    """The text on its coloured ground. A video draws the same few again and again."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    if len(text) > LONGEST_LABEL:
        text = text[: LONGEST_LABEL - 3] + "..."
    font = _font_for(text, size)
    tag = Image.new("RGB", (round(font.getlength(text) + 0.6 * size), round(1.4 * size)), COLOURS[decision])
    ImageDraw.Draw(tag).text((tag.width / 2, tag.height / 2), text, "white", font, anchor="mm")
    return np.asarray(tag)


def _font_for(text: str, size: int) -> Font:
    own = ImageFont.load_default(size)
    if not _lacking(own, text):
        return own
    installed = [font.font_variant(size=size) for font in _system_fonts()]
    return min([own, *installed], key=lambda font: _lacking(font, text))


def _lacking(font: Font, text: str) -> int:
    """How many of the text's letters the font draws as its sign for a missing one."""
    missing = bytes(font.getmask("\uffff"))
    return sum(bytes(font.getmask(letter)) == missing for letter in text.replace(" ", ""))


@cache
def _system_fonts() -> list[ImageFont.FreeTypeFont]:
    fonts = []
    for name in SYSTEM_FONTS:
        try:
            fonts.append(ImageFont.truetype(name))
        except OSError:
            continue
    return fonts
