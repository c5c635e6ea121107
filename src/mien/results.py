"""The frozen values that mien returns."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from mien.arrays import Floats, Pixels

Decision = Literal["same", "different", "unsure"]


class Encodings(NamedTuple):
    """What an encoder makes of N aligned crops: unit embeddings (N, D) and qualities (N,) in 0..1."""

    embeddings: Floats
    qualities: Floats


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

    @property
    def encodings(self) -> Encodings:
        return Encodings(self.embedding[None], np.array([self.quality], np.float32))


@dataclass(frozen=True, eq=False)
class Verdict:
    """The outcome of comparing two faces."""

    decision: Decision
    """ "unsure" means that a face is too poor for a "no" to mean anything. It is never a match."""
    similarity: float
    """Cosine of the two embeddings or, under a learned head, its probability."""
    distance: float
    """Euclidean distance of the two embeddings."""
    threshold: float
    """The similarity that this pair needed to be "same"."""


@dataclass(frozen=True, eq=False)
class Match(Verdict):
    """A face, and its verdict against the closest enrolled person."""

    face: Face
    name: str | None
    """None unless the decision is "same"."""
