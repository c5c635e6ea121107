"""How well scores tell held-out people apart."""

import math
from typing import TypeVar

import numpy as np

from mien.arrays import Floats
from mien.evaluation.metrics import equal_error_rate
from mien.training.data.faces import LabelledFaces
from mien.training.data.people import Rows
from mien.training.harness.recipe import Recipe
from mien.training.settings import Settings

MOST_PEOPLE = 200
MOST_PICTURES = 6


class LabelledRecipe(Recipe):
    """A recipe that is validated on as many held-out faces as are worth encoding each time."""

    error_before: float
    """The equal error rate under the starting encoder's cosine."""

    def __init__(self, faces: LabelledFaces, settings: Settings, rate: float) -> None:
        super().__init__()
        self.people, self.settings, self.rate = faces.trained, settings, rate
        held = faces.held_people
        self.held_rows, self.held_labels = held.only(range(min(len(held), MOST_PEOPLE)), MOST_PICTURES).labelled()

    def cosine_separation(self, held: Floats) -> dict[str, float]:
        return separation(*pair_scores(held @ held.T, self.held_labels))


AnyLabelledRecipe = TypeVar("AnyLabelledRecipe", bound=LabelledRecipe)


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
