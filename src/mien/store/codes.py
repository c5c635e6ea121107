"""Unit vectors at one byte a number, which is exact enough to draw up a shortlist."""

import numpy as np
from numpy.typing import NDArray

from mien.arrays import Floats

Codes = NDArray[np.int8]
Ids = NDArray[np.int64]

SPREAD = 6
"""Codes reach this many standard deviations of a unit vector's numbers. It is part of the gallery's format."""


def to_codes(embeddings: Floats) -> Codes:
    return np.clip(np.rint(embeddings * _scale(embeddings.shape[-1])), -127, 127).astype(np.int8)


def from_codes(codes: Codes) -> Floats:
    return np.divide(codes, _scale(codes.shape[-1]), dtype=np.float32)


def _scale(dimensions: int) -> np.float32:
    return np.float32(127 * dimensions**0.5 / SPREAD)
