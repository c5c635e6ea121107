"""Losses that teach an encoder identity. Each is called with features (N, D) and labels (N,) in 0..people - 1."""

import math
from abc import ABC, abstractmethod

import torch
from pytorch_metric_learning import distances, losses, miners
from torch import Tensor, nn
from torch.nn import functional

from mien.training.settings import LossName, Mining


class IdentityLoss(nn.Module, ABC):
    """Some have weights of their own, so give `parameters()` to the optimizer."""

    steepness: float
    """About how fast the loss changes with a cosine. A term that is added to it is scaled by this."""
    has_centres = False
    """Whether its own weights are one vector a person."""

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        # The margins are finer than bfloat16 resolves.
        with torch.autocast(features.device.type, enabled=False):
            return self.measure(features.float(), labels)

    @abstractmethod
    def measure(self, features: Tensor, labels: Tensor) -> Tensor: ...

    def own_rate(self, encoder_rate: float) -> float:
        """The learning rate of the loss's own weights. A person is in few batches, and must keep up in those."""
        return 10 * encoder_rate

    def start_from(self, centres: Tensor) -> None:
        """Fit the loss's own weights to an encoder, given each person's mean embedding (people, D).

        Random ones are slow to learn from, and would drag a trained encoder out of its embedding space.
        """


class Triplet(IdentityLoss):
    """FaceNet: max(d(A, P) + margin - d(A, N), 0) on unit vectors, averaged over the mined triplets that exceed 0.

    "semi-hard" mines those whose negative is farther than the positive, "batch-hard" each anchor's farthest positive
    with its nearest negative, and "all" every triplet.
    """

    def __init__(self, margin: float = 0.2, mining: Mining = "semi-hard", squared: bool = True) -> None:
        super().__init__()
        self.steepness = 2 if squared else 1
        distance = distances.LpDistance(power=2 if squared else 1)
        self.loss = losses.TripletMarginLoss(margin, distance=distance)
        self.miner = (
            miners.BatchHardMiner(distance=distance)
            if mining == "batch-hard"
            else miners.TripletMarginMiner(margin, {"semi-hard": "semihard", "all": "all"}[mining], distance=distance)
        )

    def measure(self, features: Tensor, labels: Tensor) -> Tensor:
        return self.loss(features, labels, self.miner(features, labels))


class Circle(IdentityLoss):
    """Sun et al. 2020, over each anchor's pairs in the batch. The pairs' weights carry no gradient."""

    def __init__(self, margin: float = 0.25, gamma: float = 256) -> None:
        super().__init__()
        self.steepness = gamma / 2
        self.loss = losses.CircleLoss(margin, gamma)

    def measure(self, features: Tensor, labels: Tensor) -> Tensor:
        return self.loss(features, labels)


class _SteadyArcFace(losses.ArcFaceLoss):
    def get_angles(self, cosines: Tensor) -> Tensor:
        # The arc cosine's slope is infinite at 1, which a face that is its person's centre reaches.
        return super().get_angles(cosines.clamp(-1 + 1e-6, 1 - 1e-6))


class ArcFace(IdentityLoss):
    """Deng et al. 2019: cross-entropy over scaled cosines, with `margin` radians added to the own person's angle.

    The scale grows with the number of people. The paper's 64 is for a great many, and stalls a small set.
    """

    def __init__(self, people: int, dimensions: int, margin: float = 0.5) -> None:
        super().__init__()
        scale = max(16, 4.5 * math.log(people))
        self.steepness, self.has_centres = scale, True
        self.loss = _SteadyArcFace(people, dimensions, math.degrees(margin), scale)
        self.start_from(torch.randn(people, dimensions))

    def measure(self, features: Tensor, labels: Tensor) -> Tensor:
        return self.loss(features, labels)

    def start_from(self, centres: Tensor) -> None:
        self.loss.W.detach().copy_(functional.normalize(centres).T)


class SoftmaxML2(IdentityLoss):
    """Yin et al. 2019: cross-entropy of the logits W^T f, plus `penalty` times their squared norm.

    The norm is divided by the number of people, so that one penalty suits any set. W is stored divided by `scale`,
    since mien's features are about 1 long.
    """

    def __init__(self, people: int, dimensions: int, penalty: float = 0.25, scale: float = 16) -> None:
        super().__init__()
        self.penalty, self.steepness, self.has_centres = penalty, scale, True
        self.weight = nn.Parameter(functional.normalize(torch.randn(people, dimensions)))

    def measure(self, features: Tensor, labels: Tensor) -> Tensor:
        logits = self.steepness * features @ self.weight.T
        return functional.cross_entropy(logits, labels) + self.penalty * logits.square().mean()

    def start_from(self, centres: Tensor) -> None:
        self.weight.detach().copy_(functional.normalize(centres))


def make_loss(
    name: LossName,
    people: int,
    dimensions: int = 512,
    *,
    margin: float | None = None,
    mining: Mining = "semi-hard",
    squared: bool = True,
) -> IdentityLoss:
    """A loss by name, with its paper's margin unless one is given. `mining` and `squared` are the triplet loss's."""
    chosen = {} if margin is None else {"margin": margin}
    match name:
        case "triplet":
            return Triplet(mining=mining, squared=squared, **chosen)
        case "circle":
            return Circle(**chosen)
        case "arcface":
            return ArcFace(people, dimensions, **chosen)
        case "softmax-ml2":
            return SoftmaxML2(people, dimensions)
