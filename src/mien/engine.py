"""The pipeline: picture -> faces -> aligned crops -> embeddings -> decision."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TypeVar

import numpy as np

from mien.arrays import Floats, Pixels, unit
from mien.errors import AmbiguousFaceError, MienError, NoFaceError, PackError, PictureError
from mien.matching.decisions import Matcher, Policy
from mien.packs.manifest import Pack
from mien.packs.sources import load_pack
from mien.results import Encodings, Face, Verdict
from mien.vision.alignment import align
from mien.vision.boxes import Detections, Detector, areas
from mien.vision.cascade import SPREAD_FROM, Cascade
from mien.vision.encoding import Encoder
from mien.vision.normalisation import Generator
from mien.vision.pictures import ImageLike, Picture, read_picture
from mien.vision.runtime import Network, Runtime
from mien.vision.yunet import YuNet

Source = ImageLike | Picture
Result = TypeVar("Result")

MAX_FACES = 2000
NEARLY_AS_LARGE = 0.8
"""A second face with this share of the largest one's area makes it unclear which is meant."""


class Engine:
    """Finds, encodes and compares faces. One engine can be shared by any number of threads.

    `models` is a pack's name or folder, `threads` the number of cores to use (all by default), and `policy`
    the error rates that decisions keep to.
    """

    def __init__(
        self,
        models: str | os.PathLike[str] | Pack | None = None,
        threads: int | None = None,
        policy: Policy | None = None,
    ) -> None:
        self.pack = load_pack(models)
        self.runtime = Runtime(threads)
        self.matcher = Matcher(self.pack, policy or Policy())
        self.encoder = Encoder(self.pack, self.runtime)
        self._detector = _open_detector(self.pack, self.runtime)
        self.sure_score = self._detector.sure_score

    def detect(self, image: Source, min_score: float | None = None) -> list[Face]:
        """Every face in a picture, largest first, each encoded."""
        with self.runtime.job():
            picture = read_picture(image)
            return self.faces_at(picture, self.locate(picture, min_score))

    def detect_many(self, images: Iterable[Source]) -> Iterator[list[Face] | MienError]:
        """`detect` on one picture a core, in order. A picture that cannot be read yields its error."""
        return self.each(self.detect, images)

    def each(self, work: Callable[[Source], Result], images: Iterable[Source]) -> Iterator[Result | MienError]:
        """Any work on pictures, as `detect_many` does its own."""

        def attempt(image: Source) -> Result | MienError:
            try:
                return work(image)
            except PictureError as error:
                return error

        return self.runtime.map(attempt, images)

    def main_face(self, image: Source | Face, index: int | None = None) -> Face:
        """The face that a picture is of: its largest or, with `index`, that one of `detect`'s list."""
        if isinstance(image, Face):
            return image
        with self.runtime.job():
            picture = read_picture(image)
            return self.faces_at(picture, self.locate_main(picture, index))[0]

    def locate_main(self, picture: Picture, index: int | None = None) -> Detections:
        """Where `main_face` is."""
        found = self.locate(picture)
        return found.take([_choose(found, picture.name, index)])

    def locate(self, picture: Picture, min_score: float | None = None, near: Detections | None = None) -> Detections:
        """Find faces without encoding them, largest first. With `near`, look only around those earlier faces."""
        min_score = self._detector.min_score if min_score is None else min_score
        found = (
            self._detector.scan(picture, min_score) if near is None else self._detector.follow(picture, near, min_score)
        )
        if len(found.scores) > MAX_FACES:
            raise PictureError(f"{picture.name}: has more faces than the limit of {MAX_FACES:,} a picture")
        inside = np.clip(found.boxes, 0, np.array([picture.width, picture.height] * 2, np.float32))
        sizes = areas(inside)
        return found._replace(boxes=inside).take(np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)])

    def faces_at(self, picture: Picture, found: Detections) -> list[Face]:
        """Align and encode faces that `locate` found."""
        if not len(found.scores):
            return []
        crops = align(picture, found.landmarks)
        embeddings, qualities = self.encoder(crops)
        fields = found.boxes, found.landmarks, found.scores.tolist(), qualities.tolist(), embeddings, crops
        return [Face(*face) for face in zip(*fields, strict=True)]

    def encode(self, crops: Pixels) -> Encodings:
        """Embeddings and qualities of aligned crops, uint8 RGB (N, 112, 112, 3). Each depends on its crop alone."""
        with self.runtime.job():
            return self.encoder(crops)

    def embed(self, crops: Pixels) -> Floats:
        """Unit embeddings (N, D) of aligned crops, uint8 RGB (N, 112, 112, 3)."""
        return self.encode(crops).embeddings

    def verify(self, a: Source | Face, b: Source | Face) -> Verdict:
        """Whether two pictures show the same person."""
        return self.matcher.judge(self.main_face(a).encodings, self.main_face(b).encodings)[0]

    def normalize(self, image: Source | Face, *more: Source | Face, style: Source | Face | None = None) -> Pixels:
        """A generated picture of the largest face: frontal, evenly lit and sharp.

        Several pictures of one person are fused into one face. With `style`, the face takes that picture's pose,
        expression and lighting instead; `normalize(x, style=x)` is the reconstruction of x.
        """
        faces = [self.main_face(each, 0) for each in (image, *more)]
        identity = unit(np.sum([face.quality**2 * face.embedding for face in faces], axis=0))
        z = None if style is None else self._generator.style(self.main_face(style, 0).crop)
        return self._generator.draw(identity, z)

    @cached_property
    def _generator(self) -> Generator:
        return Generator(self.pack, self.runtime)


def _open_detector(pack: Pack, runtime: Runtime) -> Detector:
    if "detector" not in pack.files:
        pack = load_pack("builtin")
    kind = pack.spec("detector").kind
    if kind == "mien":
        scanner, refiner = (Network(pack, role, runtime, SPREAD_FROM[role]) for role in ("detector", "refiner"))
        return Cascade(scanner, refiner)
    if kind == "yunet":
        return YuNet(Network(pack, "detector", runtime))
    raise PackError(f"the pack '{pack.name}' has a detector of an unknown kind, '{kind}'")


def _choose(found: Detections, name: str, index: int | None) -> int:
    sizes = areas(found.boxes)
    if not len(sizes):
        raise NoFaceError(f"{name}: no face found")
    if index is not None:
        if not 0 <= index < len(sizes):
            raise NoFaceError(f"{name}: has no face {index}; its faces are numbered 0 to {len(sizes) - 1}")
        return index
    rivals = found.boxes[sizes >= NEARLY_AS_LARGE * sizes[0]]
    if len(rivals) > 1:
        places = ", ".join(f"face {i} at ({box[0]:.0f}, {box[1]:.0f})" for i, box in enumerate(rivals[:5]))
        raise AmbiguousFaceError(
            f"{name}: {len(rivals)} faces are nearly the same size ({places}); say which is meant, or crop the picture"
        )
    return 0
