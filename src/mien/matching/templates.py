"""Several faces of one person, combined into what the person is matched by."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mien.arrays import Floats, unit
from mien.results import Encodings

AGREES_FROM = 0.3
"""The cosine that a face needs with the most typical one, to share its template."""
FITS_FROM = 0.6
"""The cosine that each face keeps with its template, so that a stored photo always matches."""
MOST_MEANS = 16
"""After so many templates, a person's remaining faces each stand alone. That keeps the work linear."""


class Templates(NamedTuple):
    """T means of faces that agree: unit embeddings (T, D), qualities (T,), and each mean's length (T,) before it was
    scaled to 1. The length is 1 for a single face, and is shorter the more noise the mean has cancelled."""

    embeddings: Floats
    qualities: Floats
    lengths: Floats

    @classmethod
    def joined(cls, parts: Iterable["Templates"]) -> "Templates":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def encodings(self) -> Encodings:
        return Encodings(self.embeddings, self.qualities)

    def take(self, which: np.ndarray) -> "Templates":
        return Templates(self.embeddings[which], self.qualities[which], self.lengths[which])


def fusion_weights(qualities: Floats) -> Floats:
    """How much each face counts in a mean. None counts for nothing, so that blank faces have a mean too."""
    return np.square(qualities) + np.float32(1e-6)


def fuse(faces: Encodings) -> Encodings:
    """One encoding from one or more of the same person: their mean, weighted by quality squared.

    Its quality is the weighted mean of theirs, and no more. Frames of one video share their blur, pose and light, so a
    fused poor face drifts towards strangers as its frames do, and must meet the same threshold.
    """
    return _mean(faces).encodings


def templates_of(faces: Encodings) -> Templates:
    """What a person with these faces is matched by. It depends on nothing else, so it can be kept until they change.

    Most people have one template. Faces that disagree with the rest, as a misfiled one or a child's photos among an
    adult's do, get their own: a mean of both would match neither well.
    """
    parts: list[Templates] = []
    while len(faces.qualities) > 1 and len(parts) < MOST_MEANS:
        together = _agreeing(faces)
        parts.append(_mean(faces.take(together)))
        faces = faces.take(~together)
    alone = Templates(*faces, np.ones_like(faces.qualities))
    return Templates.joined([*parts, alone]) if parts else alone


def _mean(faces: Encodings) -> Templates:
    weights = fusion_weights(faces.qualities[None])
    weights /= weights.sum()
    mean = weights @ faces.embeddings
    return Templates(unit(mean), weights @ faces.qualities, np.sqrt(np.vecdot(mean, mean)))


def _agreeing(faces: Encodings) -> np.ndarray:
    """A mask of the most typical face and those that go with it."""
    embeddings = faces.embeddings
    typical = np.argmax(embeddings @ fuse(faces).embeddings[0])
    together = embeddings @ embeddings[typical] >= AGREES_FROM
    while together.any():
        misfits = together & (embeddings @ fuse(faces.take(together)).embeddings[0] < FITS_FROM)
        if not misfits.any():
            return together
        together &= ~misfits
    together[typical] = True
    return together
