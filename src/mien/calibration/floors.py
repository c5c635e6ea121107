"""Fitting the floor under which a pair is "different": a line in the product of the two qualities."""

import numpy as np

from mien.calibration.strangers import Faces

SPREADS = 3
"""The line starts so many standard deviations of strangers' cosines below 0. One person's pairs scatter as widely."""
STRANGERS_BELOW, OWN_PAIRS_BELOW = 0.97, 0.02
FEWEST_OWN_PAIRS = 100
MOST_FACES = 1500


def fit_floor(faces: Faces) -> tuple[float, float]:
    """The least line that has most strangers in ordinary photos under it, unless too many of one person's pairs are."""
    qualities = faces.originals.qualities
    good = faces.take(np.flatnonzero(qualities >= np.median(qualities))[:MOST_FACES])
    if not (apart := good.people[:, None] != good.people).any():
        return 0, 1
    cosines = (good.originals.embeddings @ good.originals.embeddings.T)[apart]
    products = np.outer(good.originals.qualities, good.originals.qualities)[apart]
    offset = SPREADS * float(cosines.std())
    return lowered((float(np.quantile((cosines + offset) / products.clip(1e-3), STRANGERS_BELOW)), offset), faces)


def lowered(floor: tuple[float, float], faces: Faces) -> tuple[float, float]:
    """The floor, made less steep if it lies above too many pairs of one person's pictures."""
    (slope, offset), people = floor, faces.people
    first, second = np.nonzero((people[:, None] == people) & ~np.eye(len(people), dtype=bool))
    if len(first) < FEWEST_OWN_PAIRS:
        return floor
    a = faces.originals.take(first)
    slopes = [
        (np.vecdot(a.embeddings, b.embeddings) + offset) / (a.qualities * b.qualities).clip(1e-3)
        for b in (faces.originals.take(second), faces.degraded.take(second))
    ]
    return min(slope, float(np.quantile(slopes, OWN_PAIRS_BELOW))), offset
