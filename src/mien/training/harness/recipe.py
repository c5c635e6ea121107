"""What a method gives the training loop: its networks, its batches and its losses."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer


@dataclass(frozen=True)
class Update:
    """One step of `optimizers` on the sum of `losses`. Weights that they do not hold get no gradient."""

    optimizers: Sequence[Optimizer]
    losses: Mapping[str, Tensor]


class Recipe(nn.Module, ABC):
    """What to train. Its child modules are moved to the device, saved and resumed.

    Frozen networks are wrapped in `networks.frozen.Frozen`, which keeps them in evaluation mode.
    """

    optimizers: list[Optimizer]

    @abstractmethod
    def start(self, device: torch.device) -> list[Optimizer]:
        """Move the data to `device`, where the networks already are, and make the optimizers."""

    @abstractmethod
    def updates(self, progress: float) -> Iterator[Update]:
        """Draw a batch and yield its updates; each is applied before the next is computed. `progress` is 0..1."""

    def validate(self, folder: Path, step: int) -> dict[str, float]:
        """Figures on held-out data; "score" (higher is better) drives early stopping. Samples may go to `folder`."""
        return {}


AnyRecipe = TypeVar("AnyRecipe", bound=Recipe)
