"""mien's detector. A scanner proposes faces at any rotation; a refiner sees each one upright and close up."""

import cv2
import numpy as np

from mien.arrays import Floats, Pixels
from mien.vision.alignment import TEMPLATE, cut, fit_similarity, transform
from mien.vision.boxes import NO_DETECTIONS, Detections, areas, intersections, suppress, survivors
from mien.vision.pictures import Picture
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
"""The faces that the scanner knows. Larger ones are found on levels 4, 16, ... times smaller."""
WINDOW_SIDE = 48
WINDOW_SPAN = 1.6
"""A window's side, in face sizes."""

MOST_SCANNED_PIXELS = 4_200_000
SMALL_PICTURE = 160_000
LEAST_SCANNED_SIDE = 64
PROPOSAL_LOGIT = -2.0
MOST_PROPOSALS = 4000
REFINER_BATCH = 64
HALF = WINDOW_SIDE / 2


class Cascade:
    min_score = 0.7

    def __init__(self, scanner: Network, refiner: Network) -> None:
        self._scanner, self._refiner = scanner, refiner

    def scan(self, picture: Picture, min_score: float) -> Detections:
        proposals = np.concatenate([self._propose(pixels, scale) for pixels, scale in _pyramid(picture)])
        logits, centres, halves = proposals[:, 0], proposals[:, 1:3], proposals[:, 3:4] / 2
        best = proposals[survivors(np.hstack([centres - halves, centres + halves]), logits + 1, 0.55)[:MOST_PROPOSALS]]
        return self._settle(picture, _windows(best[:, 1:3], best[:, 3], best[:, 4:]), min_score)

    def follow(self, picture: Picture, earlier: Detections, min_score: float) -> Detections:
        return self._settle(picture, _windows_around(earlier), min_score)

    def _propose(self, pixels: Pixels, scale: float) -> Floats:
        """Rows of logit, centre (2), size and turn (2), in the whole picture's pixels."""
        output = self._scanner(pixels[None])[0][0]
        _, rows, columns = output.shape
        output = output.reshape(SCANNER_OUTPUTS, 2, 2, rows, columns)
        logits = output[0].transpose(2, 0, 3, 1).reshape(2 * rows, 2 * columns)
        peaks = logits >= np.maximum(cv2.dilate(logits, None), PROPOSAL_LOGIT / LOGIT_SCALE)  # type: ignore[call-overload]
        y, x = np.nonzero(peaks)
        found = output[:, y % 2, x % 2, y // 2, x // 2]
        found[3] = USUAL_SIZE * scale * 4 ** found[3]
        found[1:3] = (np.array([x, y]) + 0.5) * (CELL * scale) - 0.5 + found[1:3] * found[3] / 2
        return found.T

    def _settle(self, picture: Picture, windows: Floats, min_score: float) -> Detections:
        """Refine, and refine again from the first answer, which centres the face and stands it upright."""
        rough = _distinct(self._refine(picture, windows, min(min_score, 0.2)))
        return _distinct(self._refine(picture, _windows_around(rough), min_score))

    def _refine(self, picture: Picture, windows: Floats, min_score: float) -> Detections:
        if not len(windows):
            return NO_DETECTIONS
        crops = cut(picture, windows, WINDOW_SIDE, finest_level=picture.cheapest_level)
        batches = (crops[start : start + REFINER_BATCH] for start in range(0, len(crops), REFINER_BATCH))
        output = np.concatenate([self._refiner(batch)[0] for batch in batches])
        scores = 1 / (1 + np.exp(-LOGIT_SCALE * output[:, 0]))
        kept = scores >= min_score
        windows, pairs = windows[kept], output[kept, 1:].reshape(-1, 7, 2) * HALF
        points = transform(windows, pairs + (HALF - 0.5))
        # The box that holds the upright box's ellipse, once that is turned back.
        halves = np.sqrt(((windows[..., :2] * pairs[:, 1:2]) ** 2).sum(-1))
        centres = points[:, 0] + 0.5
        return Detections(np.concatenate([centres - halves, centres + halves], 1), points[:, 2:], scores[kept])


def _pyramid(picture: Picture) -> list[tuple[Pixels, float]]:
    """The pictures to scan, each with the length of its pixels in the whole picture."""
    level = picture.cheapest_level
    while picture.width * picture.height > MOST_SCANNED_PIXELS * 4**level:
        level += 1
    views = [(picture.level(level), 2.0**level)]
    while min(views[-1][0].shape[:2]) > LARGEST_SIZE * 0.6:
        # Small levels cost next to nothing, so none of them is skipped, and a large face gets several chances.
        level += 1 if views[-1][0][..., 0].size <= SMALL_PICTURE else 2
        views.append((picture.level(level), 2.0**level))
    if (longest := max(picture.width, picture.height)) < LEAST_SCANNED_SIDE * 2:
        factor = 2 if longest >= LEAST_SCANNED_SIDE // 2 else 4
        views.append((np.asarray(cv2.resize(picture.level(), None, fx=factor, fy=factor), np.uint8), 1 / factor))
    return [(_padded(pixels), scale) for pixels, scale in views]


def _padded(pixels: Pixels) -> Pixels:
    """Fill a small picture out to whole places of the scanner. On a large one, the strip left over is no loss."""
    if min(pixels.shape[:2]) > LARGEST_SIZE * 2:
        return pixels
    below, beside = (-length % (2 * CELL) for length in pixels.shape[:2])
    return np.asarray(cv2.copyMakeBorder(pixels, 0, below, 0, beside, cv2.BORDER_CONSTANT), np.uint8)


def _windows(centres: Floats, sizes: Floats, turns: Floats) -> Floats:
    """Matrices (N, 2, 3) from a window's pixels to the picture's. `turns` (N, 2) may have any length."""
    angles = np.arctan2(turns[:, 1], turns[:, 0])
    step = sizes * np.float32(WINDOW_SPAN / WINDOW_SIDE)
    cos, sin, middle = step * np.cos(angles), step * np.sin(angles), HALF - 0.5
    x, y = centres[:, 0] - middle * (cos - sin), centres[:, 1] - middle * (sin + cos)
    return np.array([[cos, -sin, x], [sin, cos, y]]).transpose(2, 0, 1)


def _windows_around(found: Detections) -> Floats:
    centres = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2 - 0.5
    return _windows(centres, np.sqrt(areas(found.boxes)), fit_similarity(TEMPLATE, found.landmarks)[..., 0])


def _distinct(found: Detections) -> Detections:
    """One box a face: drop those that overlap a better one, or lie within or around it."""
    found = suppress(found, 0.35)
    if len(found.scores) < 2:
        return found
    sizes = areas(found.boxes)
    nested = intersections(found.boxes, found.boxes) > 0.75 * np.minimum(sizes[:, None], sizes)
    return found.take(~np.tril(nested, -1).any(1))
