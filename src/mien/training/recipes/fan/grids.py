"""Sample pictures that a stage writes as it goes."""

from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from mien.training.networks.blocks import to_pixels

COLUMNS = 12


def save_grid(rows: list[Tensor], folder: Path, step: int) -> None:
    """Each row is a batch of pictures (N, 3, H, W)."""
    grid = torch.cat([torch.cat(list(to_pixels(row)), 1) for row in rows])
    (folder / "samples").mkdir(parents=True, exist_ok=True)
    Image.fromarray(grid.cpu().numpy()).save(folder / "samples" / f"step-{step:06}.jpg", quality=92)
