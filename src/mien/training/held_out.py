"""How well scores tell held-out people apart."""

import math

import numpy as np

from mien.arrays import Floats
from mien.evaluation.metrics import equal_error_rate
from mien.training.people import People, Rows

MOST_PEOPLE = 200
MOST_PICTURES = 6


def validation_faces(held: People) -> tuple[Rows, Rows]:
    """The rows and labels of as many held-out faces as are worth encoding at each validation."""
    return held.only(range(min(len(held), MOST_PEOPLE)), MOST_PICTURES).labelled()


def pair_scores(scores: Floats, labels: Rows) -> tuple[Floats, Floats]:
    """Part the scores (N, N) of all pairs into those of one person and those of two."""
    first, second = np.triu_indices(len(labels), 1)
    same, flat = labels[first] == labels[second], scores[first, second]
    return flat[same], flat[~same]


def separation(genuine: Floats, impostor: Floats) -> dict[str, float]:
    """The equal error rate and, as the score, d': the gap between the two means in standard deviations.

    On a few people the error rate is jumpy and often 0, while d' still tells better from worse.
    """
    spread = math.sqrt((genuine.var() + impostor.var()) / 2 + 1e-12)
    gap = float(genuine.mean() - impostor.mean())
    return {"eer": equal_error_rate(genuine, impostor).value, "score": gap / spread}
