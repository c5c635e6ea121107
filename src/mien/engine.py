"""The pipeline: picture -> faces -> aligned crops -> embeddings -> decision."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from mien.arrays import Floats, Pixels
from mien.errors import AmbiguousFaceError, MienError, NoFaceError, PackError, PictureError
from mien.matching.decisions import Matcher, Policy
from mien.matching.templates import fuse
from mien.packs.manifest import Pack
from mien.packs.sources import load_pack
from mien.results import Comparison, Encodings, Face, Pose
from mien.vision.alignment import align
from mien.vision.boxes import Detections, Detector, areas, clipped
from mien.vision.cascade import SPREAD_FROM, Cascade
from mien.vision.encoding import Encoder
from mien.vision.flaws import flaws_of
from mien.vision.normalisation import Generator
from mien.vision.pictures import ImageLike, Picture, read_picture
from mien.vision.pose import poses
from mien.vision.runtime import Network, Runtime
from mien.vision.yunet import YuNet

Source = ImageLike | Picture
Result = TypeVar("Result")

MAX_FACES = 2000
NEARLY_AS_LARGE = 0.8
"""A second face with this share of the largest one's area makes it unclear which is meant."""
OUTSHINES = 0.3
"""A clear face with this share of a blurred one's area is the one that is meant."""
THING_UNDER = 0.2
"""The encoder gives the detector's mistakes less quality than this, and a face of 4 px more."""
MOST_RIVALS = 16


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
        """The face that a picture is of: its largest usable one or, with `index`, that one of `detect`'s list."""
        if isinstance(image, Face):
            return image
        with self.runtime.job():
            picture = read_picture(image)
            found = self.locate(picture)
            if not (count := len(found.scores)):
                raise NoFaceError(f"{picture.name}: no face found")
            if index is not None:
                if not 0 <= index < count:
                    raise NoFaceError(f"{picture.name}: has no face {index}; its faces are numbered 0 to {count - 1}")
                return self.faces_at(picture, found, [index])[0]
            sizes = areas(found.boxes)[:MOST_RIVALS]
            faces = self.faces_at(picture, found, range(np.count_nonzero(sizes >= NEARLY_AS_LARGE * sizes[0])))
            if any(map(self._is_a_blur, faces)):
                faces += self.faces_at(picture, found, range(len(faces), len(sizes)))
        return _largest(self.usable(faces), picture.name)

    def usable(self, faces: Sequence[Face]) -> list[Face]:
        """One picture's faces, less things beside a face, and blurs beside a clear face of comparable size."""
        faces = [face for face in faces if face.quality >= THING_UNDER] or faces
        clear = max((areas(face.box) for face in faces if self.matcher.is_clear(face.quality)), default=0)
        return [face for face in faces if not (self._is_a_blur(face) and clear >= OUTSHINES * areas(face.box))]

    def _is_a_blur(self, face: Face) -> bool:
        return "blurred" in face.flaws and not self.matcher.is_clear(face.quality)

    def locate(self, picture: Picture, min_score: float | None = None, near: Detections | None = None) -> Detections:
        """Find faces without encoding them, largest first. With `near`, look only around those earlier faces."""
        min_score = self._detector.min_score if min_score is None else min_score
        found = (
            self._detector.scan(picture, min_score) if near is None else self._detector.follow(picture, near, min_score)
        )
        if len(found.scores) > MAX_FACES:
            raise PictureError(f"{picture.name}: has more faces than the limit of {MAX_FACES:,} a picture")
        inside = clipped(found.boxes, picture.width, picture.height)
        sizes = areas(inside)
        return found._replace(boxes=inside).take(np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)])

    def faces_at(self, picture: Picture, found: Detections, which: Sequence[int] | None = None) -> list[Face]:
        """Align and encode the faces that `locate` found, or those of them that are numbered in `which`."""
        others = len(found.scores) - 1
        if which is not None:
            found = found.take(list(which))
        if not len(found.scores):
            return []
        crops = align(picture, found.landmarks)
        embeddings, qualities, covered, blurred = self.encoder(crops)
        angles = [Pose(*pose) for pose in poses(found.landmarks).tolist()]
        flaws = map(flaws_of, found.boxes, crops, angles, covered.tolist(), blurred.tolist())
        numbers = range(len(crops)) if which is None else which
        fields = found.boxes, found.landmarks, found.scores.tolist(), qualities.tolist(), embeddings, crops
        return [Face(*face) for face in zip(*fields, angles, flaws, numbers, [others] * len(crops), strict=True)]

    def encode(self, crops: Pixels) -> Encodings:
        """Embeddings and qualities of aligned crops, uint8 RGB (N, 112, 112, 3). Each depends on its crop alone."""
        with self.runtime.job():
            return Encodings(*self.encoder(crops)[:2])

    def embed(self, crops: Pixels) -> Floats:
        """Unit embeddings (N, D) of aligned crops, uint8 RGB (N, 112, 112, 3)."""
        return self.encode(crops).embeddings

    def verify(self, a: Source | Face, b: Source | Face) -> Comparison:
        """Whether two pictures show the same person."""
        faces = self.main_face(a), self.main_face(b)
        return Comparison(**vars(self.matcher.judge(faces[0].encodings, faces[1].encodings)[0]), faces=faces)

    def normalize(self, image: Source | Face, *more: Source | Face, style: Source | Face | None = None) -> Pixels:
        """A generated picture of the largest face: frontal, evenly lit and sharp.

        Several pictures of one person are fused into one face. With `style`, the face takes that picture's pose,
        expression and lighting instead; `normalize(x, style=x)` is the reconstruction of x.
        """
        faces = [self.main_face(each, 0) for each in (image, *more)]
        identity = fuse(Encodings.of(faces)).embeddings[0]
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


def _largest(faces: Sequence[Face], name: str) -> Face:
    rivals = [face for face in faces if areas(face.box) >= NEARLY_AS_LARGE * areas(faces[0].box)]
    if len(rivals) > 1:
        places = ", ".join(f"face {face.index} at ({face.box[0]:.0f}, {face.box[1]:.0f})" for face in rivals[:5])
        count = f"{len(rivals)} or more" if len(rivals) == MOST_RIVALS else len(rivals)
        raise AmbiguousFaceError(
            f"{name}: {count} faces are nearly the same size ({places}); say which is meant, or crop the picture"
        )
    return faces[0]
