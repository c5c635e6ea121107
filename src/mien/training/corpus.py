"""Square training pictures with model-labelled faces, prepared once and kept in a compact, portable file."""

import hashlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import cv2
import numpy as np

from mien.arrays import Floats, Pixels
from mien.engine import Engine
from mien.errors import MienError, PictureError
from mien.progress import with_progress
from mien.vision.alignment import MIRRORED_ORDER
from mien.vision.boxes import Detections, areas, overlaps, suppress
from mien.vision.pictures import Picture, read_picture
from mien.vision.runtime import Runtime

PORTRAIT_SIDE = 112
SCENE_SIDE = 384
FAINTEST_SCORE = 0.25
Labelled = tuple[Pixels, Detections]


@dataclass(frozen=True)
class Corpus:
    """N pictures and the M faces in them. A corpus of portraits has one face a picture."""

    pixels: Pixels
    """(N, S, S, 3)"""
    names: np.ndarray
    """(N,): whose picture it is."""
    owners: np.ndarray
    """(M,): the picture that each face is in, in rising order."""
    boxes: Floats
    landmarks: Floats
    scores: Floats

    def take_portraits(self, which: np.ndarray) -> "Corpus":
        parts = {field.name: getattr(self, field.name)[which] for field in fields(self)}
        return Corpus(**parts | {"owners": np.arange(len(parts["owners"]))})


def portraits(pictures: Sequence[tuple[str, Path]], engine: Engine, cache: Path) -> Corpus:
    """The square around the largest face of each named picture."""
    return _cached(pictures, lambda picture: _portrait(picture, engine), PORTRAIT_SIDE, 85, engine.runtime, cache)


def scenes(paths: Sequence[Path], engine: Engine, cache: Path) -> Corpus:
    """The middle square of each picture, with all its faces."""
    pictures = [(path.stem, path) for path in paths]
    return _cached(pictures, lambda picture: _scene(picture, engine), SCENE_SIDE, 70, engine.runtime, cache)


def _portrait(picture: Picture, engine: Engine) -> Labelled | None:
    found = engine.locate(picture, 0.4)
    if not len(found.scores):
        return None
    pixels = _resized(_around(picture, found.boxes[0])[0], PORTRAIT_SIDE)
    faces = _consensus(pixels, engine, [(112, 24, False), (112, 24, True), (72, 12, False), (72, 12, True)])
    if not len(faces.scores) or faces.scores.max() < 0.5:
        return None
    return pixels, faces.take([int(np.argmax(areas(faces.boxes) * faces.scores))])


def _scene(picture: Picture, engine: Engine) -> Labelled:
    pixels, _ = _square(picture, np.array([picture.width / 2, picture.height / 3]), np.inf)
    side = min(len(pixels), SCENE_SIDE)
    faces = _consensus(_resized(pixels, SCENE_SIDE), engine, [(side, 0, False), (side * 3 // 2, 0, True)])
    # Faceless scenes are only backdrops, and half the bytes serve for that.
    return _resized(pixels, side if len(faces.scores) else min(side, 256)), faces


def _around(picture: Picture, box: Floats) -> tuple[Pixels, np.ndarray]:
    return _square(picture, (box[:2] + box[2:]) / 2, 1.5 * max(box[2:] - box[:2]))


def _square(picture: Picture, centre: np.ndarray, side: float) -> tuple[Pixels, np.ndarray]:
    """A square that lies inside the picture, as near to the one asked for as can be, and its top left corner."""
    side = max(1, int(min(side, picture.width, picture.height)))
    x, y = np.clip(centre - side / 2, 0, [picture.width - side, picture.height - side]).astype(int)
    return picture.level()[y : y + side, x : x + side], np.array([x, y])


def _resized(pixels: Pixels, side: int) -> Pixels:
    method = cv2.INTER_AREA if side < len(pixels) else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, (side, side), interpolation=method), np.uint8)


def _consensus(pixels: Pixels, engine: Engine, views: list[tuple[int, int, bool]]) -> Detections:
    """Faces averaged over views (side, margin, mirrored). A view that misses a face counts as a score of 0."""
    parts = []
    for side, margin, mirrored in views:
        view = _resized(pixels, side)[:, :: -1 if mirrored else 1]
        view = np.pad(view, ((margin, margin), (margin, margin), (0, 0)), mode="edge")
        boxes, landmarks, scores = engine.locate(Picture(view, "a view"), FAINTEST_SCORE)
        scale = len(pixels) / side
        boxes, landmarks = (boxes - margin) * scale, (landmarks - margin + 0.5) * scale - 0.5
        if mirrored:
            boxes[:, [0, 2]] = len(pixels) - boxes[:, [2, 0]]
            landmarks = landmarks[:, MIRRORED_ORDER]
            landmarks[..., 0] = len(pixels) - 1 - landmarks[..., 0]
        parts.append((boxes, landmarks, scores))
    every = Detections(*map(np.concatenate, zip(*parts, strict=True)))
    votes = (overlaps(suppress(every, 0.3).boxes, every.boxes) > 0.4) * every.scores
    shares = votes / votes.sum(1, keepdims=True)
    faces = Detections(shares @ every.boxes, np.tensordot(shares, every.landmarks, 1), votes.sum(1) / len(views))
    return faces.take(faces.scores >= FAINTEST_SCORE)


def _cached(
    pictures: Sequence[tuple[str, Path]],
    label: Callable[[Picture], Labelled | None],
    side: int,
    quality: int,
    runtime: Runtime,
    cache: Path,
) -> Corpus:
    listing = repr([side, *((name, path.name, path.exists() and path.stat().st_size) for name, path in pictures)])
    path = cache / f"corpus-{hashlib.sha256(listing.encode()).hexdigest()[:16]}.npz"
    if not path.exists():
        _prepare(pictures, label, quality, runtime, path)
    return read_corpus(path, side, runtime)


def _prepare(
    pictures: Sequence[tuple[str, Path]],
    label: Callable[[Picture], Labelled | None],
    quality: int,
    runtime: Runtime,
    path: Path,
) -> None:
    def one(entry: tuple[str, Path]) -> tuple[str, np.ndarray, Detections] | None:
        with runtime.job():
            try:
                labelled = label(read_picture(entry[1]))
            except PictureError as error:
                print(f"left out {error}", file=sys.stderr)
                return None
            if labelled is None:
                return None
            pixels, faces = labelled
            return entry[0], cv2.imencode(".webp", pixels[..., ::-1], [cv2.IMWRITE_WEBP_QUALITY, quality])[1], faces

    results = [each for each in with_progress(runtime.map(one, pictures), "Labelling", len(pictures)) if each]
    if not results:
        raise MienError(f"none of the {len(pictures)} pictures is readable and has a face")
    names, files, faces = zip(*results, strict=True)
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    draft = path.with_suffix(".partial.npz")
    boxes, landmarks, scores = (np.concatenate(part).astype(np.float32) for part in zip(*faces, strict=True))
    np.savez_compressed(
        draft,
        files=np.concatenate(files),
        ends=np.cumsum([len(file) for file in files]),
        names=np.array(names),
        owners=np.repeat(np.arange(len(faces)), [len(each.scores) for each in faces]),
        boxes=boxes,
        landmarks=landmarks,
        scores=scores,
    )
    draft.replace(path)


def read_corpus(path: Path, side: int, runtime: Runtime) -> Corpus:
    with np.load(path) as stored:
        parts = dict(stored)
    files = np.split(parts.pop("files"), parts.pop("ends")[:-1])
    pixels = np.empty((len(files), side, side, 3), np.uint8)

    def decode(indices: np.ndarray) -> None:
        for index in indices:
            pixels[index] = _resized(np.asarray(cv2.imdecode(files[index], cv2.IMREAD_COLOR_RGB), np.uint8), side)

    list(runtime.map(decode, np.array_split(np.arange(len(files)), 64)))
    return Corpus(pixels, **parts)


def portraits_in(corpus: Corpus, smallest: float = 40) -> Corpus:
    """The clear faces of a corpus of scenes, as portraits."""
    sides = (corpus.boxes[:, 2:] - corpus.boxes[:, :2]).max(1)
    (chosen,) = np.nonzero((sides >= smallest) & (corpus.scores >= 0.8))
    pixels = np.empty((len(chosen), PORTRAIT_SIDE, PORTRAIT_SIDE, 3), np.uint8)
    boxes, landmarks = corpus.boxes[chosen], corpus.landmarks[chosen]
    for index, owner in enumerate(corpus.owners[chosen]):
        square, corner = _around(Picture(corpus.pixels[owner], "a scene"), boxes[index])
        pixels[index], scale = _resized(square, PORTRAIT_SIDE), PORTRAIT_SIDE / len(square)
        boxes[index] = (boxes[index] - np.tile(corner, 2)) * scale
        landmarks[index] = (landmarks[index] - corner + 0.5) * scale - 0.5
    names = np.array([f"scene face {index}" for index in chosen], str)
    return Corpus(pixels, names, np.arange(len(chosen)), boxes, landmarks, corpus.scores[chosen])
