"""The views of a picture that the scanner reads, so that every face is of a size it knows in at least one."""

from typing import NamedTuple

import cv2
import numpy as np

from mien.arrays import Pixels
from mien.vision.pictures import Picture

MOST_PIXELS = 4_200_000
SMALL_VIEW = 160_000
COARSEST_SIDE = 48
TINY_PICTURE = 128
GRID = 16


class Patch(NamedTuple):
    """Where a view lies on its sheet, and how long one of its pixels is in the whole picture."""

    left: int
    top: int
    scale: float


class Sheet(NamedTuple):
    """One run of the scanner: a view at the left and any smaller ones in a column beside it."""

    pixels: Pixels
    patches: list[Patch]

    def patch_at(self, x: float, y: float) -> Patch:
        return next(patch for patch in reversed(self.patches) if x >= patch.left and y >= patch.top)


def sheets(picture: Picture) -> list[Sheet]:
    """Large views are scanned where they lie. Small ones share a sheet, since a run costs more than their pixels."""
    level = picture.cheapest_level
    while picture.width * picture.height > MOST_PIXELS * 4**level:
        level += 1
    large: list[tuple[Pixels, float]] = []
    small: list[tuple[Pixels, float]] = []
    if (longest := max(picture.width, picture.height)) < TINY_PICTURE:
        factor = 2 if longest >= TINY_PICTURE // 4 else 4
        small.append((np.asarray(cv2.resize(picture.level(), None, fx=factor, fy=factor), np.uint8), 1 / factor))
    while True:
        view = picture.level(level)
        height, width = view.shape[:2]
        is_large = height * width > SMALL_VIEW and min(height, width) >= GRID
        (large if is_large else small).append((view, 2.0**level))
        if min(height, width) <= COARSEST_SIDE:
            break
        # Every second level covers all sizes. Where it is cheap, a large face gets more chances than one.
        level += 2 if is_large else 1
    return [Sheet(view, [Patch(0, 0, scale)]) for view, scale in large] + ([_shared(small)] if small else [])


def _shared(views: list[tuple[Pixels, float]]) -> Sheet:
    heights, widths = zip(*((_whole(len(view)), _whole(view.shape[1])) for view, _ in views), strict=True)
    pixels = np.zeros((max(heights[0], sum(heights[1:])), sum(widths[:2]), 3), np.uint8)
    patches = [Patch(widths[0] if i else 0, sum(heights[1:i]), scale) for i, (_, scale) in enumerate(views)]
    for (view, _), (left, top, _) in zip(views, patches, strict=True):
        pixels[top : top + len(view), left : left + view.shape[1]] = view
    return Sheet(pixels, patches)


def _whole(length: int) -> int:
    return -(-length // GRID) * GRID
