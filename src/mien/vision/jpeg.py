"""Decoding JPEG files, including those whose end is missing."""

import io
import re

import cv2
import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from mien.arrays import Pixels

BAND_PIXELS = 1_000_000
"""A large picture is converted in bands of this size, so that no second copy of it is held."""

_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_START_OF_SCAN = 0xDA
_START_OF_FRAME = (0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA, 0xCB)
_BETWEEN_SCANS = (_START_OF_SCAN, 0xC4, 0xDB, 0xDD)
_LONGEST_TABLE = 2200


def open_jpeg(data: bytes) -> JpegImageFile:
    """The header, whatever size it gives: the caller has a limit of its own."""
    try:
        return JpegImageFile(io.BytesIO(data))
    except Image.DecompressionBombError:
        # Pillow's limit is below a phone's 200 MP and is the host's to set, so Pillow is shown a height of 1.
        at = _first(_START_OF_FRAME, data) + 5
        header = JpegImageFile(io.BytesIO(b"".join([data[:at], b"\0\1", memoryview(data)[at + 2 :]])))
        header._size = header.width, int.from_bytes(data[at : at + 2])
        return header


def decode_jpeg(header: JpegImageFile, data: bytes) -> Pixels | Image.Image:
    """A colour picture as RGB pixels, and a grey or CMYK one as a loaded image."""
    # Colour goes straight into an array, which spares two copies made while holding the GIL.
    if header.mode != "RGB":
        return _fill(Image.new(header.mode, header.size), header, data)
    pixels = np.zeros((header.height, header.width, 4), np.uint8)
    _fill(Image.frombuffer("RGBX", header.size, pixels, "raw", "RGBX", 0, 1), header, data)
    if header.width * header.height <= 4 * BAND_PIXELS:
        return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB))
    rows, shape = BAND_PIXELS // header.width, (header.height, header.width, 3)
    for top in range(0, header.height, rows):
        band = cv2.cvtColor(pixels[top : top + rows], cv2.COLOR_RGBA2RGB)
        np.ndarray(shape, np.uint8, pixels.data)[top : top + rows] = band
    pixels.resize(shape, refcheck=False)
    return pixels


def coefficient_bytes(header: JpegImageFile, data: bytes) -> float:
    """What the decoder holds for each pixel: nothing for a file of one scan, else every coefficient."""
    scan = _first((_START_OF_SCAN,), data)
    if not header.info.get("progressive") and data[scan + 4 : scan + 5] == bytes([header.layers]):
        return 0
    _, across, down, _ = zip(*header.layer, strict=True)
    return 2 * float(np.dot(across, down)) / (max(across) * max(down))


def _fill(canvas: Image.Image, header: JpegImageFile, data: bytes) -> Image.Image:
    # Unlike `load`, `frombytes` reports a failure even where the host has set Pillow's LOAD_TRUNCATED_IMAGES.
    arguments = (*header.tile[0].args, *header.decoderconfig)  # type: ignore[misc]
    try:
        canvas.frombytes(data, "jpeg", arguments)
    except ValueError:
        canvas.frombytes(b"".join([memoryview(data)[: _end_of_scans(data)], b"\xff\xd9"]), "jpeg", arguments)
        # The decoder paints what is missing mid-grey, in rows of 16 pixels.
        foot = canvas.crop((0, max(0, int(0.9 * canvas.height) - 16), canvas.width, canvas.height))
        if all(127 <= value <= 128 for channel in foot.split()[:3] for value in channel.getextrema()):  # type: ignore[operator]
            raise ValueError("over a tenth of the picture is missing") from None
    return canvas


def _first(markers: tuple[int, ...], data: bytes) -> int:
    at = 2
    while (marker := _MARKER.search(data, at)) and marker[0][1] not in markers:
        at = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
    return marker.start() if marker else len(data)


def _end_of_scans(data: bytes) -> int:
    """Where the end marker belongs: at the first marker that starts no further scan or whole table."""
    at = _first((_START_OF_SCAN,), data)
    while marker := _MARKER.search(data, at):
        length = int.from_bytes(data[marker.end() : marker.end() + 2])
        at = marker.end() + length
        if marker[0][1] not in _BETWEEN_SCANS or not 2 < length <= _LONGEST_TABLE or at > len(data):
            return marker.start()
    return len(data)
