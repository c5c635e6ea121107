"""Finding faces: FDDB as it is, and shrunk and tiled into scenes of small faces."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mien.arrays import Floats, Pixels
from mien.engine import Engine
from mien.evaluation.degrading import resized
from mien.evaluation.findings import Curve, Figure, Section
from mien.evaluation.metrics import CURVE_POINTS, rounded, share_of
from mien.progress import with_progress
from mien.vision.boxes import Detections, clipped, iou
from mien.vision.pictures import read_picture

MIN_OVERLAP = 0.5
LOWEST_SCORE = 0.2
FALSE_BOXES = (10, 100, 500)
SCENE_SIDE = 1000
WIDTH_BANDS = ((16, 24), (24, 32), (32, 48), (48, 65))

Scene = tuple[Path | Pixels, Floats]
"""A picture and its faces' boxes."""


class Outcome(NamedTuple):
    widths: Floats
    """Of the true faces."""
    scores: Floats
    """The score at which each true face was found, or -1."""
    false_scores: Floats


def detection(engine: Engine, faces: Mapping[Path, Floats], min_score: float | None = None) -> Iterator[Section]:
    whole = _detect(engine, faces.items(), LOWEST_SCORE, len(faces))
    thresholds = np.append(np.sort(whole.false_scores)[::-1], 0)

    def recall(false_boxes: int) -> Figure:
        return share_of(whole.scores > thresholds[min(false_boxes, len(thresholds) - 1)])

    counts = np.unique(np.geomspace(1, len(thresholds), CURVE_POINTS).astype(int))
    yield Section(
        "FDDB",
        f"{len(whole.scores):,} faces in {len(faces):,} pictures. A box must overlap an ellipse's box by half (IoU).",
        {f"recall at {count} false boxes": recall(count) for count in FALSE_BOXES},
        {"Recall": Curve("false boxes", "recall", rounded(counts), [recall(count).value for count in counts])},
    )

    tiled = _detect(engine, tiled_scenes(faces), min_score)
    figures = {}
    for low, high in ((WIDTH_BANDS[0][0], WIDTH_BANDS[-1][1]), *WIDTH_BANDS):
        if (inside := (tiled.widths >= low) & (tiled.widths < high)).any():
            figures[f"recall, faces {low} to {high - 1} px"] = share_of(tiled.scores[inside] >= 0)
    figures["false boxes"] = Figure(len(tiled.false_scores))
    about = f"The pictures shrunk and tiled into scenes of {SCENE_SIDE:,} px, at the detector's usual score."
    yield Section("FDDB, shrunk and tiled", about, figures)


def tiled_scenes(faces: Mapping[Path, Floats]) -> Iterator[Scene]:
    """Shrink each picture until its widest face is 16 to 64 px, and lay the pictures out in rows. Always the same."""
    random = np.random.default_rng(0)
    canvas, placed = _blank_scene()
    x = y = row_height = 0
    for path, boxes in faces.items():
        pixels = read_picture(path).level()
        width = 16 * 4 ** random.uniform()
        scale = min(1, width / np.max(boxes[:, 2] - boxes[:, 0], initial=1), SCENE_SIDE / max(pixels.shape))
        tile = resized(pixels, scale)
        if x + tile.shape[1] > SCENE_SIDE:
            x, y, row_height = 0, y + row_height, 0
        if y + tile.shape[0] > SCENE_SIDE:
            yield canvas, np.concatenate(placed)
            canvas, placed = _blank_scene()
            x = y = row_height = 0
        canvas[y : y + tile.shape[0], x : x + tile.shape[1]] = tile
        placed.append((clipped(boxes, *pixels.shape[1::-1]) * scale + [x, y, x, y]).astype(np.float32))
        x, row_height = x + tile.shape[1], max(row_height, tile.shape[0])
    yield canvas, np.concatenate(placed)


def match_boxes(found: Detections, truth: Floats) -> Outcome:
    """Best score first, each box takes the free face that it overlaps most. A second box on a face is false."""
    scores, false_scores = np.full(len(truth), -1, np.float32), []
    shared = iou(found.boxes, truth)
    for index in np.argsort(-found.scores):
        free = np.where(scores < 0, shared[index], 0)
        if free.max(initial=0) >= MIN_OVERLAP:
            scores[free.argmax()] = found.scores[index]
        else:
            false_scores.append(found.scores[index])
    return Outcome(truth[:, 2] - truth[:, 0], scores, np.array(false_scores, np.float32))


def _detect(engine: Engine, scenes: Iterable[Scene], min_score: float | None, count: int | None = None) -> Outcome:
    def one(scene: Scene) -> Outcome:
        picture = read_picture(scene[0])
        # Found boxes end at the picture's edge, so true ones must too.
        return match_boxes(engine.locate(picture, min_score), clipped(scene[1], picture.width, picture.height))

    outcomes = with_progress(engine.runtime.map(one, scenes), "Finding faces", count)
    return Outcome(*map(np.concatenate, zip(*outcomes, strict=True)))


def _blank_scene() -> tuple[Pixels, list[Floats]]:
    return np.full((SCENE_SIDE, SCENE_SIDE, 3), 127, np.uint8), []
