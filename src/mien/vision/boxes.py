"""What a detector returns, and the geometry of boxes."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from mien.arrays import Floats
from mien.vision.pictures import Picture


class Detections(NamedTuple):
    """N faces that are found but not yet encoded: boxes (N, 4) as xyxy, landmarks (N, 5, 2), scores (N,)."""

    boxes: Floats
    landmarks: Floats
    scores: Floats

    @classmethod
    def joined(cls, parts: Iterable[tuple[Floats, Floats, Floats]]) -> "Detections":
        return cls(*map(np.concatenate, zip(NO_DETECTIONS, *parts, strict=True)))

    def take(self, which: np.ndarray | list[int] | slice) -> "Detections":
        return Detections(self.boxes[which], self.landmarks[which], self.scores[which])


NO_DETECTIONS = Detections(np.zeros((0, 4), np.float32), np.zeros((0, 5, 2), np.float32), np.zeros(0, np.float32))


class Detector(Protocol):
    min_score: float
    """The score from which a detection counts as a face, unless the caller asks for another."""
    sure_score: float
    """A score that false faces seldom reach."""

    def scan(self, picture: Picture, min_score: float) -> Detections:
        """Every face in the picture."""

    def follow(self, picture: Picture, earlier: Detections, min_score: float) -> Detections:
        """The faces that stand near `earlier` ones, as in a video's next frame."""


def areas(boxes: Floats) -> Floats:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def clipped(boxes: Floats, width: int, height: int) -> Floats:
    return np.clip(boxes, 0, np.array([width, height] * 2, np.float32))


def intersections(a: Floats, b: Floats) -> Floats:
    """The area (A, B) that each of the boxes `a` shares with each of `b`."""
    sides = np.minimum(a[:, None, 2:], b[None, :, 2:]) - np.maximum(a[:, None, :2], b[None, :, :2])
    return np.maximum(sides, 0).prod(-1)


def iou(a: Floats, b: Floats) -> Floats:
    """Intersection over union (A, B)."""
    shared = intersections(a, b)
    return shared / (areas(a)[:, None] + areas(b)[None] - shared).clip(1e-9)


def nms(boxes: Floats, scores: Floats, max_overlap: float, min_score: float = 0) -> np.ndarray:
    """Indices, best first, of the boxes over `min_score` that overlap no better one by more than `max_overlap`."""
    rectangles = [(left, top, right - left, bottom - top) for left, top, right, bottom in boxes.tolist()]
    return np.asarray(cv2.dnn.NMSBoxes(rectangles, scores.tolist(), min_score, max_overlap), int)


def suppress(found: Detections, max_overlap: float) -> Detections:
    return found.take(nms(found.boxes, found.scores, max_overlap))
