"""A network that takes part in training without being changed by it."""

from typing import Any, Self

from torch import Tensor, nn


class Frozen(nn.Module):
    """Gradients pass through, but the weights stay, and so does evaluation mode: no dropout, no batch-norm updates."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return self

    def forward(self, *inputs: Tensor) -> Any:
        return self.network(*inputs)
