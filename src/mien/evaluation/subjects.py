"""The face that each labelled picture is of."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from mien.arrays import Pixels
from mien.engine import Engine
from mien.errors import MienError, PictureError
from mien.evaluation.degrading import filmed
from mien.progress import with_progress
from mien.results import Face
from mien.vision.alignment import TEMPLATE, align, fit_similarity
from mien.vision.boxes import Detections
from mien.vision.pictures import Picture, read_picture

Result = TypeVar("Result")


class Subjects:
    """Finds the face nearest each picture's centre, once.

    None stands for a picture that gave no face. One that cannot be read also goes to `complain`.
    """

    def __init__(self, engine: Engine, complain: Callable[[MienError], None], min_score: float | None = None) -> None:
        self.engine = engine
        self.min_score = min_score
        self._complain = complain
        self._faces: dict[Path, Face | None] = {}

    def of(self, paths: Sequence[Path]) -> list[Face | None]:
        new = [path for path in paths if path not in self._faces]
        self._faces |= self._each(partial(self._read, self._central), new, "Finding faces")
        return [self._faces[path] for path in paths]

    def crops(self, paths: Sequence[Path]) -> list[Pixels | None]:
        """The faces' aligned crops alone, which takes no encoding."""
        found = self._each(partial(self._read, self._crop), paths, "Finding faces")
        return [found[path] for path in paths]

    def altered(self, paths: Sequence[Path], change: Callable[[Pixels], Pixels]) -> list[Face | None]:
        """The same faces, encoded again after a change to their aligned crops."""

        def alter(face: Face, _: Path) -> Face:
            crop = change(face.crop)
            (embedding,), (quality,) = self.engine.encode(crop[None])
            return Face(face.box, face.landmarks, face.score, float(quality), embedding, crop)

        return self._derived(alter, paths, "Encoding poor copies")

    def from_afar(self, paths: Sequence[Path], side: int) -> list[Face | None]:
        """The faces found again in a poor copy of each whole picture, where the aligned crop spans `side` pixels."""

        def find_again(face: Face, path: Path) -> Face | None:
            to_crop = fit_similarity(face.landmarks, TEMPLATE)
            scale = min(1.0, float(np.hypot(*to_crop[0, :2])) * side / len(face.crop))
            return self._central(read_picture(filmed(read_picture(path).level(), scale)))

        return self._derived(find_again, paths, "Finding faces in poor copies")

    def _derived(
        self, work: Callable[[Face, Path], Face | None], paths: Sequence[Path], description: str
    ) -> list[Face | None]:
        found = {path: face for path, face in zip(paths, self.of(paths), strict=True) if face}
        derived = self._each(lambda path: work(found[path], path), found, description)
        return [derived.get(path) for path in paths]

    def _each(self, work: Callable[[Path], Result], paths: Iterable[Path], description: str) -> dict[Path, Result]:
        distinct = list(dict.fromkeys(paths))
        faces = with_progress(self.engine.runtime.map(work, distinct), description, len(distinct))
        return dict(zip(distinct, faces, strict=True))

    def _read(self, work: Callable[[Picture], Result | None], path: Path) -> Result | None:
        try:
            return work(read_picture(path))
        except PictureError as error:
            self._complain(error)
            return None

    def _central(self, picture: Picture) -> Face | None:
        faces = self.engine.faces_at(picture, self._locate(picture))
        return faces[0] if faces else None

    def _crop(self, picture: Picture) -> Pixels | None:
        found = self._locate(picture)
        return align(picture, found.landmarks)[0] if len(found.scores) else None

    def _locate(self, picture: Picture) -> Detections:
        found = self.engine.locate(picture, self.min_score)
        offsets = found.boxes[:, :2] + found.boxes[:, 2:] - [picture.width, picture.height]
        return found.take(np.argsort(np.hypot(*offsets.T), kind="stable")[:1])


def short_name(path: Path) -> str:
    return "/".join(path.parts[-3:])
