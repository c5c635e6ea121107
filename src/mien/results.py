"""The frozen values that mien returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

import numpy as np

from mien.arrays import Floats, Pixels

Decision = Literal["same", "different", "unsure"]
Flaw = Literal["small", "blurred", "dark", "turned", "covered"]


class Pose(NamedTuple):
    """In degrees. Each is positive for a face that looks to the picture's right, looks up, and leans clockwise."""

    yaw: float
    pitch: float
    roll: float


FRONTAL = Pose(0, 0, 0)


class Encoded(Protocol):
    @property
    def embedding(self) -> Floats: ...

    @property
    def quality(self) -> float: ...


class Encodings(NamedTuple):
    """What an encoder makes of N aligned crops: unit embeddings (N, D) and qualities (N,) in 0..1."""

    embeddings: Floats
    qualities: Floats

    @classmethod
    def of(cls, faces: Sequence[Encoded]) -> "Encodings":
        return cls(np.array([face.embedding for face in faces]), np.array([face.quality for face in faces], np.float32))

    @classmethod
    def joined(cls, parts: Iterable["Encodings"]) -> "Encodings":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, which: np.ndarray | list[int] | slice) -> "Encodings":
        return Encodings(self.embeddings[which], self.qualities[which])


@dataclass(frozen=True, eq=False)
class Face:
    """A face in a picture. Coordinates are pixels of the picture as displayed."""

    box: Floats
    """Left, top, right, bottom."""
    landmarks: Floats
    """(5, 2): the two eyes, the nose and the two mouth corners, the upright face's left side first."""
    score: float
    """How sure the detector is that this is a face, 0..1."""
    quality: float
    """How much of the person's identity the face shows, 0..1."""
    embedding: Floats = field(repr=False)
    """Unit vector."""
    crop: Pixels = field(repr=False)
    """The aligned 112 x 112 picture that was encoded."""
    pose: Pose = FRONTAL
    flaws: tuple[Flaw, ...] = ()
    """Why the face is poor, if it is."""
    index: int = 0
    """Its number among the picture's faces, largest first."""
    others: int = 0
    """How many other faces the picture has."""

    @property
    def encodings(self) -> Encodings:
        return Encodings.of([self])


@dataclass(frozen=True, eq=False)
class Verdict:
    """The outcome of comparing two faces."""

    decision: Decision
    """ "unsure" means that the faces are too alike for two people and not alike enough for one. It is never a match."""
    similarity: float
    """Cosine of the two embeddings or, under a learned head, its probability."""
    distance: float
    """Euclidean distance of the two embeddings."""
    threshold: float
    """The similarity that this pair needed to be "same"."""


@dataclass(frozen=True, eq=False)
class Comparison(Verdict):
    """A verdict on two pictures, and the face that was taken from each."""

    faces: tuple[Face, Face]


@dataclass(frozen=True, eq=False)
class Match(Verdict):
    """A face, and its verdict against the closest enrolled person."""

    face: Face
    name: str | None
    """None unless the decision is "same"."""
