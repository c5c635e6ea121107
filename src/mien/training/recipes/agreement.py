"""How closely an encoder follows its teacher on held-out faces, sharp and shrunk."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.training.data.augment import shrink

SIDES = (112, 28, 14, 7)


def embed(encoder: nn.Module, pictures: Tensor) -> Tensor:
    return torch.cat([functional.normalize(encoder(batch).float()) for batch in pictures.split(256)])


def agreement(encoder: nn.Module, pictures: Tensor, targets: Tensor) -> dict[str, float]:
    """At each side, the mean cosine with `targets`, and the share of faces that lie closest to their own target."""
    figures = {}
    for side in SIDES:
        cosines = embed(encoder, shrink(pictures, side)) @ targets.T
        figures[f"cosine{side}"] = cosines.diagonal().mean().item()
        if side < 28:
            figures[f"found{side}"] = (cosines.diagonal() >= cosines.amax(1)).float().mean().item()
    return figures
