"""Square training pictures with model-labelled faces, prepared once and kept in a compact, portable file."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from pathlib import Path
from zipfile import BadZipFile

import cv2
import numpy as np

from mien.arrays import Floats, Pixels
from mien.engine import Engine
from mien.errors import MienError, NoFaceError, PictureError
from mien.files import labelled_pictures, write_atomically
from mien.packs.manifest import sha256
from mien.progress import with_progress
from mien.training.data import labelling
from mien.training.data.aligned import cache_key, locked_cache
from mien.training.data.labelling import (
    MISTAKE_SIDE,
    PORTRAIT_SIDE,
    SCENE_SIDE,
    Labelled,
    in_square,
    resized,
    square_around,
)
from mien.training.settings import Report
from mien.vision.boxes import Detections
from mien.vision.pictures import Picture, read_picture
from mien.vision.runtime import Runtime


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
        parts["owners"] = np.arange(len(parts["owners"]))
        return Corpus(**parts)

    def fingerprint(self) -> str:
        return sha256(self.names.tobytes() + self.landmarks.tobytes())[:16]


@dataclass(frozen=True)
class Kind:
    label: Callable[[Picture, Engine], Labelled]
    side: int
    webp_quality: int


PORTRAITS = Kind(labelling.label_portrait, PORTRAIT_SIDE, 85)
SCENES = Kind(labelling.label_scene, SCENE_SIDE, 70)
MISTAKES = Kind(labelling.label_mistakes, MISTAKE_SIDE, 95)


def load_corpus(source: Path, kind: Kind, engine: Engine, cache: Path, report: Report) -> Corpus:
    """`source` is a folder or CSV of pictures, or the file that an earlier call left in `cache`."""
    if source.suffix == ".npz":
        return _read(source, kind.side, engine.runtime)
    pictures = labelled_pictures(source)
    names, paths = zip(*pictures, strict=True)
    key = sha256(ascii([kind.side, names, cache_key(paths, engine)]).encode())
    path = cache / f"corpus-{key[:16]}.npz"
    with locked_cache(cache, f"{path.stem}.lock"):
        if not path.exists():
            write_atomically(path, _prepare(source, pictures, kind, engine, report), private=True)
    return _read(path, kind.side, engine.runtime)


def _prepare(source: Path, pictures: Sequence[tuple[str, Path]], kind: Kind, engine: Engine, report: Report) -> bytes:
    def one(entry: tuple[str, Path]) -> list[tuple[str, np.ndarray, Detections]]:
        try:
            squares = list(kind.label(read_picture(entry[1]), engine))
        except (PictureError, NoFaceError) as error:
            report(f"left out: {error}")
            return []
        quality = [cv2.IMWRITE_WEBP_QUALITY, kind.webp_quality]
        return [(entry[0], cv2.imencode(".webp", pixels[..., ::-1], quality)[1], faces) for pixels, faces in squares]

    results = list(chain.from_iterable(with_progress(engine.runtime.map(one, pictures), "Labelling", len(pictures))))
    if not any(len(faces.scores) for _, _, faces in results):
        raise MienError(f"{source}: none of its {len(pictures)} pictures is readable and has anything like a face")
    names, files, faces = zip(*results, strict=True)
    boxes, landmarks, scores = (np.concatenate(part).astype(np.float32) for part in zip(*faces, strict=True))
    stored = io.BytesIO()
    np.savez_compressed(
        stored,
        files=np.concatenate(files),
        ends=np.cumsum([len(file) for file in files]),
        names=np.array(names),
        owners=np.repeat(np.arange(len(faces)), [len(each.scores) for each in faces]),
        boxes=boxes,
        landmarks=landmarks,
        scores=scores,
    )
    return stored.getvalue()


def _read(path: Path, side: int, runtime: Runtime) -> Corpus:
    try:
        with np.load(path) as stored:
            parts = dict(stored)
        files = np.split(parts.pop("files"), parts.pop("ends")[:-1])
    except (OSError, ValueError, KeyError, BadZipFile) as error:
        raise MienError(f"{path}: is missing, damaged or not a corpus that mien made") from error
    pixels = np.empty((len(files), side, side, 3), np.uint8)

    def decode(indices: np.ndarray) -> None:
        for index in indices:
            pixels[index] = resized(np.asarray(cv2.imdecode(files[index], cv2.IMREAD_COLOR_RGB), np.uint8), side)

    list(runtime.map(decode, np.array_split(np.arange(len(files)), 64)))
    return Corpus(pixels, **parts)


def portraits_in(corpus: Corpus, smallest: float = 40) -> Corpus:
    """The clear faces of a corpus of scenes, as portraits."""
    sides = (corpus.boxes[:, 2:] - corpus.boxes[:, :2]).max(1)
    (chosen,) = np.nonzero((sides >= smallest) & (corpus.scores >= 0.8))
    pixels = np.empty((len(chosen), PORTRAIT_SIDE, PORTRAIT_SIDE, 3), np.uint8)
    boxes, landmarks, scores = faces = Detections(corpus.boxes, corpus.landmarks, corpus.scores).take(chosen)
    for index, owner in enumerate(corpus.owners[chosen]):
        square, corner = square_around(Picture(corpus.pixels[owner], "a scene"), boxes[index])
        pixels[index] = resized(square, PORTRAIT_SIDE)
        boxes[index], landmarks[index], _ = in_square(faces.take([index]), corner, PORTRAIT_SIDE / len(square))
    names = np.array([f"scene face {index}" for index in chosen], str)
    return Corpus(pixels, names, np.arange(len(chosen)), boxes, landmarks, scores)
