"""The two networks of mien's detector. `mien.vision.cascade` says what their outputs mean."""

from torch import Tensor, nn
from torch.nn import functional

from mien.training.networks.blocks import Residual, conv
from mien.vision.cascade import CELL, REFINER_OUTPUTS, SCANNER_OUTPUTS, WINDOW_SIDE


class Scanner(nn.Module):
    """Pictures (N, 3, H, W) -> (N, 4 * SCANNER_OUTPUTS, H / 16, W / 16): each place speaks for 2 x 2 cells."""

    def __init__(self) -> None:
        super().__init__()
        head = nn.Conv2d(96, 4 * SCANNER_OUTPUTS, 1)
        nn.init.zeros_(head.weight)
        nn.init.constant_(head.get_parameter("bias")[:4], -1)
        body = conv(3, 48, CELL, CELL), conv(48, 64, 4, 2, relu=False), *(Residual(64, 64) for _ in range(4))
        self.layers = nn.Sequential(*body, conv(64, 96, 1), head)

    def forward(self, x: Tensor) -> Tensor:
        # Low scores are all alike to a caller, and leaving them out keeps the int8 steps fine.
        return self.layers(x) if self.training else self.layers(x).clamp(-2, 2)

    def cells(self, x: Tensor) -> Tensor:
        """(N, H / 8, W / 8, SCANNER_OUTPUTS)"""
        return functional.pixel_shuffle(self(x), 2).permute(0, 2, 3, 1).float()


class Refiner(nn.Module):
    """Windows (N, 3, 48, 48) around likely faces -> (N, REFINER_OUTPUTS)."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            conv(3, 32, 4, 2),
            conv(32, 64, 3, 2),
            Residual(64, 64),
            conv(64, 96, 3, 2, relu=False),
            Residual(96, 96),
            Residual(96, 96),
            conv(96, 128, 3, 2),
            nn.Conv2d(128, 192, WINDOW_SIDE // 16, bias=False),
            nn.BatchNorm2d(192),
            nn.ReLU(),
            nn.Flatten(),
        )
        self.head = nn.Linear(192, REFINER_OUTPUTS)
        nn.init.zeros_(self.head.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.body(x))
