"""Muon (Jordan et al., 2024) for weight matrices, with AdamW for everything else."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from mien.training.networks.router import RoutedEncoder, TrainableEncoder

WEIGHT_DECAY = 0.05
THINNEST_MATRIX = 32
FINE_STEP = 10


class Muon(Optimizer):
    """Momentum whose every step is made orthogonal. Unlike torch's, it takes convolutions, and batches like shapes."""

    def __init__(self, groups: Iterable[dict[str, Any]], momentum: float) -> None:
        super().__init__(groups, {"momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                self._step_alike(weights, group)

    def _step_alike(self, weights: list[Tensor], group: dict[str, Any]) -> None:
        gradients = torch.stack([weight.grad.flatten(1) for weight in weights if weight.grad is not None])
        state = self.state[weights[0]]
        if "velocity" not in state:
            state["velocity"] = torch.zeros_like(gradients)
        state["velocity"].lerp_(gradients, 1 - group["momentum"])
        steps = orthogonalise(gradients.lerp(state["velocity"], group["momentum"]))
        # This scale gives a step the size that AdamW's would have at the same rate.
        size = 0.2 * max(steps.shape[1:]) ** 0.5 * group["lr"]
        for weight, step in zip(weights, steps, strict=True):
            weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(step.view(weight.shape), alpha=size)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of matrices (N, A, B) near 1, by five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT.contiguous()
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def muon_and_adamw(
    networks: Iterable[nn.Module],
    rate: float,
    momentum: float = 0.95,
    scales: Mapping[Tensor, float] | None = None,
    rest_share: float = 0.5,
) -> list[Optimizer]:
    """AdamW's rate is `rest_share` of Muon's.

    `scales` names weights whose values are that many times the usual size, and so must their steps be.
    """
    scales = scales or {}
    weights = [weight for network in networks for weight in network.parameters() if weight.requires_grad]

    def groups(matrices: bool, rate: float, decay: float) -> list[dict[str, Any]]:
        by_scale = defaultdict(list)
        for weight in weights:
            if matrices == (weight.ndim > 1 and min(weight.flatten(1).shape) >= THINNEST_MATRIX):
                by_scale[scales.get(weight, 1.0)].append(weight)
        return [{"params": some, "lr": rate * k, "weight_decay": decay / k} for k, some in by_scale.items()]

    rest = AdamW(groups(False, rate * rest_share, 0), betas=(0.9, 0.99))
    return [Muon(groups(True, rate, WEIGHT_DECAY), momentum), rest]


def encoder_optimizers(encoder: TrainableEncoder, rate: float, *others: nn.Module) -> list[Optimizer]:
    soft = encoder.soft if isinstance(encoder, RoutedEncoder) else encoder
    # The last layer ends in a unit vector, so its values are far smaller than those before a batch norm.
    scales: dict[Tensor, float] = dict.fromkeys(soft.project.parameters(), 0.03)
    if isinstance(encoder, RoutedEncoder):
        # Enc_H has no batch norm, so each of its layers has a size of its own.
        scales |= {
            weight: FINE_STEP * weight.detach().abs().mean().item() + 1e-6 for weight in encoder.sharp.parameters()
        }
    return muon_and_adamw([encoder, *others], rate, scales=scales)
