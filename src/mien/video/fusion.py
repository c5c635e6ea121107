"""Several encodings of one face, combined into one."""

import numpy as np

from mien.arrays import unit
from mien.results import Encodings, Face

KEPT = 24
"""Only a track's best encodings count, so neither memory nor the sway of poor frames grows with its length."""
QUALITY_SCALE = 0.1
"""A frame whose quality is this much below another's weighs 1/e as much."""


def fuse(encodings: Encodings) -> Encodings:
    """One encoding from N of the same face, the better ones weighing more.

    The result's quality is the weighted mean of theirs, and no more. Frames of one track share their blur, pose and
    light, so a fused poor face drifts towards strangers as its frames do, and must meet the same threshold.
    """
    embeddings, qualities = encodings
    weights = np.exp((qualities - qualities.max()) / np.float32(QUALITY_SCALE))
    weights /= weights.sum()
    return Encodings(unit(weights @ embeddings)[None], (weights @ qualities)[None])


class Evidence:
    """What a track has shown of its person."""

    def __init__(self, face: Face) -> None:
        self.best = face
        self.fused = self._kept = face.encodings
        self.weight = _information(face.quality)
        """How much has been seen in all. It only paces further work."""

    def add(self, face: Face) -> None:
        self.absorb(Evidence(face))

    def absorb(self, other: "Evidence") -> None:
        self.best = max(self.best, other.best, key=lambda face: face.quality)
        self.weight += other.weight
        both = Encodings.joined([self._kept, other._kept])
        self._kept = both.take(np.argsort(-both.qualities, kind="stable")[:KEPT])
        self.fused = fuse(self._kept)


def _information(quality: float) -> float:
    """Signal over noise, for an embedding whose expected cosine with the true one is `quality`."""
    signal = min(max(quality, 0.2), 0.9) ** 2
    return signal / (1 - signal)
