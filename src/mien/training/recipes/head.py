"""Training a logistic head with cross-entropy on pairs: on a pack's frozen encodings, or together with its encoder."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Adam, Optimizer

from mien.arrays import Floats
from mien.matching.heads import EPSILON, Head, HeadKind
from mien.packs.manifest import Pack
from mien.training.data.faces import LabelledFaces
from mien.training.data.people import Rows
from mien.training.harness.recipe import Update
from mien.training.recipes.losses import IdentityLoss
from mien.training.recipes.separation import LabelledRecipe, pair_scores, separation
from mien.training.recipes.siamese import Siamese
from mien.training.settings import Settings

WEIGHT_SPREAD = 0.2
"""How far one feature's weight is expected to lie from the common one, as a share of it."""
HEAD_RATE = 0.02


class PairLoss(IdentityLoss):
    """Cross-entropy of sigmoid(w . phi + b) over a batch's pairs, those of one person counting half.

    w is one common weight times a factor for each feature. It starts as the plain distance, and a prior holds the
    factors near 1 until there are `pictures` enough to move them.
    """

    steepness = 16

    def __init__(self, kind: HeadKind, dimensions: int, pictures: int) -> None:
        super().__init__()
        self.kind, self.dimensions, self.pictures = kind, dimensions, pictures
        self.factors = nn.Parameter(torch.ones(dimensions * (2 if kind == "chi2" else 1)))
        self.log_slope = nn.Parameter(torch.tensor(math.log(20.0)))
        self.boundary = nn.Parameter(torch.tensor(0.95 if kind == "l1" else 0.8))

    def own_rate(self, encoder_rate: float) -> float:
        return HEAD_RATE

    def coefficients(self) -> tuple[Tensor, Tensor]:
        """w and b. Over the root of the dimensions, either phi sums to about 1 for two strangers."""
        slope = self.log_slope.exp()
        return -slope * self.factors / math.sqrt(self.dimensions), slope * self.boundary

    def logits(self, a: Tensor, b: Tensor) -> Tensor:
        if self.kind == "chi2":
            a, b = (torch.cat([side, -side], -1).relu() for side in (a, b))
        phi = (a - b).abs() if self.kind == "l1" else (a - b).square() / (a + b + EPSILON)
        weights, bias = self.coefficients()
        return phi @ weights + bias

    def measure(self, features: Tensor, labels: Tensor) -> Tensor:
        first, second = torch.triu_indices(len(labels), len(labels), 1, device=labels.device)
        embeddings, same = functional.normalize(features), labels[first] == labels[second]
        logits = self.logits(embeddings.index_select(0, first), embeddings.index_select(0, second))
        shares = 0.5 / torch.where(same, same.sum(), (~same).sum())
        cross_entropy = functional.binary_cross_entropy_with_logits(logits, same.float(), shares, reduction="sum")
        return cross_entropy + (self.factors - 1).square().sum() / (2 * WEIGHT_SPREAD**2 * self.pictures)

    def head(self) -> Head:
        weights, bias = self.coefficients()
        return Head(self.kind, weights.detach().cpu().numpy(), bias.item())

    def judge(self, embeddings: Floats, labels: Rows) -> dict[str, float]:
        """The equal error rate on held-out faces and, as the score, minus their cross-entropy."""
        genuine, impostor = pair_scores(self.head().logits(embeddings, embeddings), labels)
        cross_entropy = (np.logaddexp(0, -genuine).mean() + np.logaddexp(0, impostor).mean()) / 2
        return separation(genuine, impostor) | {"score": -float(cross_entropy)}


class FrozenHead(LabelledRecipe):
    """Trains only the head. `embeddings` has a row for each of the people's crops."""

    def __init__(
        self, faces: LabelledFaces, settings: Settings, kind: HeadKind, embeddings: Floats, rate: float
    ) -> None:
        super().__init__(faces, settings, rate)
        self.embeddings, self.held = embeddings, embeddings[self.held_rows]
        self.criterion = PairLoss(kind, embeddings.shape[1], faces.trained.pictures)
        self.error_before = self.cosine_separation(self.held)["eer"]

    def start(self, device: torch.device) -> list[Optimizer]:
        self.device = device
        return [Adam(self.parameters(), self.rate)]

    def updates(self, progress: float) -> Iterator[Update]:
        rows, labels = self.people.draw(self.settings.batch_people, self.settings.batch_pictures)
        embeddings = torch.from_numpy(self.embeddings[rows.numpy()]).to(self.device)
        yield Update(self.optimizers, {"pairs": self.criterion(embeddings, labels.to(self.device))})

    def validate(self, folder: Path, step: int) -> dict[str, float]:
        return self.criterion.judge(self.held, self.held_labels)


class JointHead(Siamese):
    """Siamese training whose loss is the head's."""

    criterion: PairLoss

    def __init__(self, faces: LabelledFaces, settings: Settings, parent: Pack, kind: HeadKind, rate: float) -> None:
        super().__init__(faces, settings, parent, PairLoss(kind, 512, faces.trained.pictures), rate)

    def validate(self, folder: Path, step: int) -> dict[str, float]:
        return self.criterion.judge(self._embed(self.held_rows), self.held_labels)
