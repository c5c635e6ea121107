"""mien's detector. A scanner proposes faces at any rotation; a refiner sees each one upright and close up."""

import cmath
import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from mien.arrays import Floats, Pixels
from mien.vision.alignment import cut, transform, turn_and_scale
from mien.vision.boxes import NO_DETECTIONS, Detections, areas, clipped, intersections, nms
from mien.vision.pictures import Picture
from mien.vision.pyramid import Sheet, sheets
from mien.vision.runtime import Network

CELL = 8
SCANNER_OUTPUTS = 6
"""For each cell: logit / LOGIT_SCALE; the centre's offset (2), in half sizes; log2(size / USUAL_SIZE) / 2; and the
cosine and sine of the face's turn. A face's size is the geometric mean of its upright box's sides."""
REFINER_OUTPUTS = 15
"""For each window: logit / LOGIT_SCALE; then, in half windows, the box's centre (2) and half sides (2), and the five
landmarks (10)."""
LOGIT_SCALE = 4.0
USUAL_SIZE = 28.0
SMALLEST_SIZE, LARGEST_SIZE = 8.0, 80.0
"""The faces that the scanner knows. Larger ones are found on the pyramid's smaller views."""
WINDOW_SIDE = 48
WINDOW_SPAN = 1.6
"""A window's side, in face sizes."""

PROPOSAL_LOGIT, MOST_PROPOSALS = -2.0, 4000
GREY_LOGIT = -3.75
"""The scanner leans on skin colour, so a picture without any, such as an infrared one, gets a lower bar."""
LONG_SHOT_LOGIT, LONG_SHOTS = -5.0, 5
CROWD = 4
WORTH_A_SECOND_LOOK = 0.1
TURNED_PENALTY = 1.5
"""Taken from the logit of a face on its side or head: such faces are far rarer in life than in training."""
FILLING_BONUS = 1.5
"""Added to a face's logit, times the share of the picture's shorter side that it spans, up to a half. A picture has
few places for a large false face, and endless ones for a small one."""
SETTLED = 0.15
"""A window that is this near its face, as a share of the face's size, gives as good an answer as a second would."""
NEIGHBOURS = np.ones((3, 3), np.uint8)
REFINER_BATCH = 64
SPREAD_FROM = {"detector": 3 * 200_000, "refiner": 3 * 8 * WINDOW_SIDE**2}
"""The inputs from which each network gains from more than one core."""
HALF = WINDOW_SIDE / 2


class Window(NamedTuple):
    """Where a face is thought to be. Both are complex numbers, x + iy, in the picture's pixels."""

    centre: complex
    across: complex
    """As long as the face's size, and pointing from its left eye to its right."""

    def matrix(self) -> list[list[float]]:
        step = self.across * (WINDOW_SPAN / WINDOW_SIDE)
        origin = self.centre - step * (HALF - 0.5) * (1 + 1j)
        return [[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]]

    def square(self) -> tuple[float, float, float, float]:
        x, y, half = self.centre.real, self.centre.imag, abs(self.across) / 2
        return x - half, y - half, x + half, y + half

    def prior(self, picture: Picture) -> float:
        """What its size and turn add to the logit of a face here."""
        size = abs(self.across)
        filled = min(size / min(picture.width, picture.height), 0.5)
        return FILLING_BONUS * filled - TURNED_PENALTY * (self.across.real < 0.5 * size)

    def is_near(self, other: "Window") -> bool:
        return max(abs(self.centre - other.centre), abs(self.across - other.across)) < SETTLED * abs(other.across)


class Cascade:
    min_score = 0.8
    sure_score = 0.97

    def __init__(self, scanner: Network, refiner: Network) -> None:
        self._scanner, self._refiner = scanner, refiner

    def scan(self, picture: Picture, min_score: float) -> Detections:
        maps = [(sheet, self._scanner(sheet.pixels[None])[0][0]) for sheet in sheets(picture)]
        least = GREY_LOGIT if _is_grey(maps[-1][0].pixels) else PROPOSAL_LOGIT
        likely = _proposals(maps, least, MOST_PROPOSALS)
        found = self._settle(picture, likely, min_score)
        if 0 < len(found.scores) < CROWD:
            return found
        # The scanner now and then doubts a plain face. A picture that shows none can afford to ask about a few more
        # peaks, and so can a crowd, whose cost is in encoding.
        doubted = _proposals(maps, LONG_SHOT_LOGIT, len(likely) + max(len(found.scores), LONG_SHOTS))[len(likely) :]
        more = self._settle(picture, doubted, min_score)
        return _distinct(Detections.joined([found, more]), min_score, picture)

    def follow(self, picture: Picture, earlier: Detections, min_score: float) -> Detections:
        return self._settle(picture, _windows_around(earlier), min_score)

    def _settle(self, picture: Picture, windows: list[Window], min_score: float) -> Detections:
        """Refine. A face that lay askew or off centre in its window is refined again, from the first answer."""
        if not windows:
            return NO_DETECTIONS
        found = self._refine(picture, windows)
        kept = nms(found.boxes, found.scores, 0.35, min(min_score, WORTH_A_SECOND_LOOK))
        found = found.take(kept)
        better = _windows_around(found)
        if again := [index for index, first in enumerate(kept) if not windows[first].is_near(better[index])]:
            for rough, fine in zip(found, self._refine(picture, [better[index] for index in again]), strict=True):
                rough[again] = fine
        return _distinct(found, min_score, picture)

    def _refine(self, picture: Picture, windows: list[Window]) -> Detections:
        matrices = np.array([window.matrix() for window in windows], np.float32)
        crops = cut(picture, matrices, WINDOW_SIDE, finest_level=picture.cheapest_level)
        batches = (crops[start : start + REFINER_BATCH] for start in range(0, len(crops), REFINER_BATCH))
        output = np.concatenate([self._refiner(batch)[0] for batch in batches])
        priors = np.array([window.prior(picture) for window in windows], np.float32)
        scores = 1 / (1 + np.exp(-priors - LOGIT_SCALE * output[:, 0]))
        pairs = output[:, 1:].reshape(-1, 7, 2) * HALF
        points = transform(matrices, pairs + (HALF - 0.5))
        # The box that holds the upright box's ellipse, once that is turned back.
        halves = np.hypot(*(matrices[..., :2] * pairs[:, 1:2]).T).T
        centres = points[:, 0] + 0.5
        return Detections(np.concatenate([centres - halves, centres + halves], 1), points[:, 2:], scores)


def _is_grey(pixels: Pixels) -> bool:
    some = pixels[:: len(pixels) // 12, :: pixels.shape[1] // 12].reshape(-1, 3).tolist()
    return sum(abs(red - blue) for red, _, blue in some) < 3 * len(some)


def _proposals(maps: list[tuple[Sheet, Floats]], min_logit: float, most: int) -> list[Window]:
    """Windows around the scanner's best peaks."""
    peaks = [peak for sheet, output in maps for peak in _peaks(sheet, output, min_logit, most)]
    boxes = np.array([window.square() for _, window in peaks], np.float32).reshape(-1, 4)
    scores = np.array([1 / (1 + math.exp(-logit)) for logit, _ in peaks], np.float32)
    return [peaks[index][1] for index in nms(boxes, scores, 0.55)[:most]]


def _peaks(sheet: Sheet, output: Floats, min_logit: float, most: int) -> Iterator[tuple[float, Window]]:
    _, rows, columns = output.shape
    cells = output.reshape(-1, 2, 2, rows, columns).transpose(0, 3, 1, 4, 2).reshape(-1, 2 * rows, 2 * columns)
    logits = cells[0]
    y, x = np.nonzero((logits >= cv2.dilate(logits, NEIGHBOURS)) & (logits >= min_logit / LOGIT_SCALE))
    best = np.argsort(-logits[y, x], kind="stable")[: 4 * most]
    y, x = y[best], x[best]
    found = zip(cells[:, y, x].T.tolist(), x.tolist(), y.tolist(), strict=True)
    for (logit, right, down, growth, cos, sin), column, row in found:
        left, top, scale = sheet.patch_at(column * CELL, row * CELL)
        size = USUAL_SIZE * scale * 4**growth
        cell = complex((column + 0.5) * CELL - left, (row + 0.5) * CELL - top) * scale - (0.5 + 0.5j)
        yield logit, Window(cell + complex(right, down) * size / 2, cmath.rect(size, math.atan2(sin, cos)))


def _windows_around(found: Detections) -> list[Window]:
    windows = []
    for (left, top, right, bottom), turn in zip(
        found.boxes.tolist(), turn_and_scale(found.landmarks).tolist(), strict=True
    ):
        size = math.sqrt(abs((right - left) * (bottom - top)))
        windows.append(Window(complex(left + right - 1, top + bottom - 1) / 2, cmath.rect(size, cmath.phase(turn))))
    return windows


def _distinct(found: Detections, min_score: float, picture: Picture) -> Detections:
    """One box a face: drop those that overlap a better one, or lie within or around it."""
    found = found.take(nms(found.boxes, found.scores, 0.35, min_score))
    if len(found.scores) < 2:
        return found
    boxes = clipped(found.boxes, picture.width, picture.height)
    sizes = areas(boxes)
    nested = intersections(boxes, boxes) > 0.75 * np.minimum(sizes[:, None], sizes)
    return found.take(np.tril(nested, -1).sum(1) == 0)
