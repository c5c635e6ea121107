"""Cutting training pictures square, and labelling their faces by a detector's consensus over several views."""

from collections.abc import Iterator

import cv2
import numpy as np

from mien.arrays import Floats, Pixels
from mien.engine import Engine
from mien.errors import NoFaceError
from mien.vision.alignment import MIRRORED_ORDER
from mien.vision.boxes import Detections, areas, iou, suppress
from mien.vision.pictures import Picture

PORTRAIT_SIDE = 112
SCENE_SIDE = 384
MISTAKE_SIDE = 128
FAINTEST_SCORE = 0.25
MISTAKES_A_VIEW = 2
LARGEST_VIEW = 2000
Labelled = Iterator[tuple[Pixels, Detections]]


def label_portrait(picture: Picture, engine: Engine) -> Labelled:
    """The square around the largest face, and that face."""
    found = engine.locate(picture, 0.4)
    if not len(found.scores):
        raise NoFaceError(f"{picture.name}: no face found")
    pixels = resized(square_around(picture, found.boxes[0])[0], PORTRAIT_SIDE)
    faces = _consensus(pixels, engine, [(112, 24, False), (112, 24, True), (72, 12, False), (72, 12, True)])
    if not len(faces.scores) or faces.scores.max() < 0.5:
        raise NoFaceError(f"{picture.name}: no face found")
    yield pixels, faces.take([int(np.argmax(areas(faces.boxes) * faces.scores))])


def label_scene(picture: Picture, engine: Engine) -> Labelled:
    """The middle square, and all its faces."""
    pixels, _ = _square(picture, np.array([picture.width / 2, picture.height / 3]), np.inf)
    side = min(len(pixels), SCENE_SIDE)
    faces = _consensus(resized(pixels, SCENE_SIDE), engine, [(side, 0, False), (side * 3 // 2, 0, True)])
    # Faceless scenes are only backdrops, and half the bytes serve for that.
    yield resized(pixels, side if len(faces.scores) else min(side, 256)), faces


def label_mistakes(picture: Picture, engine: Engine) -> Labelled:
    """In a picture known to have no face, the squares around what the detector takes for one. Their score is 0.

    It is also shown enlarged and in grey, since soft blobs are what a detector of small faces falls for.
    """
    colour = picture.level()
    grey = colour.mean(-1, keepdims=True).astype(np.uint8).repeat(3, -1)
    for pixels, zoom in ((colour, 1), (grey, 1), (colour, 4), (grey, 3)):
        if zoom > 1:
            middle, _ = _square(Picture(pixels, "a view"), np.array(pixels.shape[1::-1]) / 2, LARGEST_VIEW / zoom)
            pixels = resized(middle, zoom * len(middle))
        view = Picture(pixels, "a view")
        found = engine.locate(view, FAINTEST_SCORE)
        for index in np.argsort(-found.scores)[:MISTAKES_A_VIEW]:
            box = found.boxes[index]
            square, corner = _square(view, (box[:2] + box[2:]) / 2, max(MISTAKE_SIDE, 2 * max(box[2:] - box[:2])))
            moved = in_square(found.take([index]), corner, MISTAKE_SIDE / len(square))
            yield resized(square, MISTAKE_SIDE), moved._replace(scores=np.zeros(1, np.float32))


def in_square(faces: Detections, corner: np.ndarray, scale: float) -> Detections:
    """Where faces lie once the square at `corner` is cut out and scaled."""
    boxes, landmarks = (faces.boxes - np.tile(corner, 2)) * scale, (faces.landmarks - corner + 0.5) * scale - 0.5
    return Detections(boxes.astype(np.float32), landmarks.astype(np.float32), faces.scores)


def square_around(picture: Picture, box: Floats) -> tuple[Pixels, np.ndarray]:
    return _square(picture, (box[:2] + box[2:]) / 2, 1.5 * max(box[2:] - box[:2]))


def _square(picture: Picture, centre: np.ndarray, side: float) -> tuple[Pixels, np.ndarray]:
    """A square that lies inside the picture, as near to the one asked for as can be, and its top left corner."""
    side = max(1, int(min(side, picture.width, picture.height)))
    x, y = np.clip(centre - side / 2, 0, [picture.width - side, picture.height - side]).astype(int)
    return picture.level()[y : y + side, x : x + side], np.array([x, y])


def resized(pixels: Pixels, side: int) -> Pixels:
    method = cv2.INTER_AREA if side < len(pixels) else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, (side, side), interpolation=method), np.uint8)


def _consensus(pixels: Pixels, engine: Engine, views: list[tuple[int, int, bool]]) -> Detections:
    """Faces averaged over views (side, margin, mirrored). A view that misses a face counts as a score of 0."""
    parts = []
    for side, margin, mirrored in views:
        view = resized(pixels, side)[:, :: -1 if mirrored else 1]
        view = np.pad(view, ((margin, margin), (margin, margin), (0, 0)), mode="edge")
        boxes, landmarks, scores = engine.locate(Picture(view, "a view"), FAINTEST_SCORE)
        scale = np.float32(len(pixels) / side)
        boxes, landmarks = (boxes - margin) * scale, (landmarks + np.float32(0.5 - margin)) * scale - np.float32(0.5)
        if mirrored:
            boxes[:, [0, 2]] = len(pixels) - boxes[:, [2, 0]]
            landmarks = landmarks[:, MIRRORED_ORDER]
            landmarks[..., 0] = len(pixels) - 1 - landmarks[..., 0]
        parts.append((boxes, landmarks, scores))
    every = Detections.joined(parts)
    votes = (iou(suppress(every, 0.3).boxes, every.boxes) > 0.4) * every.scores
    shares = votes / votes.sum(1, keepdims=True)
    faces = Detections(shares @ every.boxes, np.tensordot(shares, every.landmarks, 1), votes.sum(1) / len(views))
    return faces.take(faces.scores >= FAINTEST_SCORE)
