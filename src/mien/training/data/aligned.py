"""Photos as aligned crops: cut once, kept on disk, and read from there as they are needed."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image

from mien.arrays import Pixels
from mien.engine import Engine
from mien.errors import AmbiguousFaceError, MienError, NoFaceError, PictureError
from mien.packs.manifest import sha256
from mien.progress import with_progress
from mien.vision.alignment import CROP_SIDE
from mien.vision.pictures import read_picture

CROP_SHAPE = (CROP_SIDE, CROP_SIDE, 3)


@dataclass(frozen=True, eq=False)
class AlignedPhotos:
    crops: Pixels
    """(N, 112, 112, 3), mapped from disk: one for each usable photo, in order."""
    problems: list[str | None]
    """For each photo, why it has no crop, or None."""


def align_photos(photos: Sequence[Path], engine: Engine | None, folder: Path) -> AlignedPhotos:
    """Align each photo's main face with `engine`; without one, the photos are crops already.

    `folder` holds the result until the photos or the detector change, and nothing of an earlier list after that.
    """
    key = cache_key(photos, engine)
    index, pixels = folder / "index.json", folder / "crops.bin"
    with locked_cache(folder, "lock"):
        problems = _cached(index, pixels, key)
        if problems is None:
            index.unlink(missing_ok=True)
            pixels.unlink(missing_ok=True)  # A run that has the old file mapped keeps reading the old crops.
            problems = _write_crops(photos, engine, pixels)
            index.write_text(json.dumps({"key": key, "problems": problems}), encoding="utf-8")
        shape = (problems.count(None), *CROP_SHAPE)
        crops = np.memmap(pixels, np.uint8, "r", shape=shape) if shape[0] else np.zeros(shape, np.uint8)
    return AlignedPhotos(crops, problems)


@contextmanager
def locked_cache(folder: Path, lock: str) -> Iterator[None]:
    """Of the processes of one run, the first fills the cache and the others wait."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder / lock):
            yield
    except OSError as error:
        raise MienError(f"{folder}: cannot keep the faces here ({error.strerror})") from error


def cache_key(photos: Sequence[Path], engine: Engine | None) -> str:
    detector = engine.pack.files.get("detector", "builtin") if engine else None
    return sha256(ascii([detector, *map(_stamp, photos)]).encode())


def _stamp(photo: Path) -> tuple[str, int, int] | None:
    with suppress(OSError):  # Reading the photo reports the cause.
        status = photo.stat()
        return os.fspath(photo.absolute()), status.st_size, status.st_mtime_ns
    return None


def _cached(index: Path, pixels: Path, key: str) -> list[str | None] | None:
    with suppress(FileNotFoundError, ValueError):
        body = json.loads(index.read_text(encoding="utf-8"))
        if body["key"] == key and pixels.stat().st_size == body["problems"].count(None) * np.prod(CROP_SHAPE):
            return body["problems"]
    return None


def _write_crops(photos: Sequence[Path], engine: Engine | None, path: Path) -> list[str | None]:
    def attempt(photo: Path) -> Pixels | str:
        try:
            return engine.main_face(photo).crop if engine else _as_crop(photo)
        except (PictureError, NoFaceError, AmbiguousFaceError) as error:
            return str(error)

    results = engine.runtime.map(attempt, photos) if engine else map(attempt, photos)
    problems: list[str | None] = []
    with path.open("wb") as file:
        for result in with_progress(results, "Aligning", len(photos)):
            problems.append(result if isinstance(result, str) else None)
            if not isinstance(result, str):
                file.write(result.tobytes())
    return problems


def _as_crop(photo: Path) -> Pixels:
    picture = read_picture(photo)
    if picture.width != picture.height:
        raise PictureError(f"{photo}: an aligned crop is square, and this is {picture.width} x {picture.height}")
    return np.asarray(Image.fromarray(picture.level(0)).resize((CROP_SIDE, CROP_SIDE), Image.Resampling.BICUBIC))
