"""Aligned crops as they are stored. PNG is lossless, so a crop encodes later as it did at enrolment."""

import hashlib
from typing import NamedTuple

import cv2
import numpy as np

from mien.arrays import Pixels
from mien.vision.alignment import CROP_SIDE

_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + CROP_SIDE.to_bytes(4) * 2


class StoredCrop(NamedTuple):
    png: bytes
    digest: bytes
    """Of the pixels, which unlike the PNG's bytes do not depend on a library's version."""


def pack_crop(crop: Pixels) -> StoredCrop:
    png = cv2.imencode(".png", cv2.cvtColor(crop, cv2.COLOR_RGB2BGR))[1].tobytes()
    return StoredCrop(png, hashlib.sha256(crop.tobytes()).digest()[:16])


def unpack_crop(png: bytes) -> Pixels | None:
    """The crop's pixels, or None if the bytes are not those of a stored crop."""
    pixels = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR) if png.startswith(_PNG_START) else None
    return None if pixels is None else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
