"""A weighted sample of pairs of strangers, rich in the high scores that a calibration is about."""

from typing import NamedTuple

import numpy as np

from mien.results import Encodings

TOP_SHARE = 0.03
MOST_FROM_TOP = 120_000
MOST_FROM_REST = 50_000


class Faces(NamedTuple):
    """N faces, the same N degraded, and whose they are: (N,) numbers."""

    originals: Encodings
    degraded: Encodings
    people: np.ndarray

    def take(self, which: np.ndarray) -> "Faces":
        return Faces(self.originals.take(which), self.degraded.take(which), self.people[which])

    @property
    def both(self) -> Encodings:
        return Encodings.joined([self.originals, self.degraded])


class Strangers(NamedTuple):
    """Pairs (first[i], second[i]) of rows of `faces`. Each stands for `weights[i]` pairs."""

    faces: Encodings
    first: np.ndarray
    second: np.ndarray
    cosines: np.ndarray
    weights: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        return np.arctanh(self.cosines.clip(-0.999, 0.999))


def sample_strangers(faces: Faces, random: np.random.Generator) -> Strangers:
    """Pairs of two originals, of one original and one degraded face, and of two degraded faces, in equal weight."""
    both, count = faces.both, len(faces.people)
    apart = np.triu(faces.people[:, None] != faces.people)
    parts = []
    for row, column in ((0, 0), (0, count), (count, count)):
        cosines = both.embeddings[row : row + count] @ both.embeddings[column : column + count].T
        top = cosines > np.quantile(cosines[apart], 1 - TOP_SHARE)
        for stratum, most in ((apart & top, MOST_FROM_TOP), (apart & ~top, MOST_FROM_REST)):
            places = np.flatnonzero(stratum)
            first, second = np.divmod(random.choice(places, min(most, len(places)), replace=False), count)
            weights = np.full(len(first), len(places) / max(len(first), 1))
            parts.append((first + row, second + column, cosines[first, second], weights))
    return Strangers(both, *map(np.concatenate, zip(*parts, strict=True)))


def upper_quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    """The value that this share of the weight lies above."""
    return float(np.quantile(values, 1 - share, weights=weights, method="inverted_cdf"))
