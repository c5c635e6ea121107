"""The router, which glances at a crop to choose its encoder, and the two encoders behind it as one network."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.training.networks.blocks import Residual, conv
from mien.training.networks.encoder import FaceEncoder
from mien.training.networks.fine import FineEncoder
from mien.training.networks.frozen import Frozen
from mien.vision.encoding import SHARP_FROM, Glance


class Router(nn.Module):
    """Aligned crops (N, 3, 112, 112) -> (N, 4): the fields of a `Glance`."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            conv(3, 32, 4, 4),
            conv(32, 48, 3, 2),
            conv(48, 64, 3, 2, relu=False),
            Residual(64, 64),
            Residual(64, 64),
            conv(64, 96, 3, 2),
            conv(96, 128, 4, 4),
            nn.Flatten(),
        )
        self.head = nn.Linear(128, len(Glance._fields))
        nn.init.zeros_(self.head.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.body(x))


class RoutedEncoder(nn.Module):
    """A `FaceEncoder` in effect. A crop's gradient reaches the encoder that reads it, and the router stays as it is."""

    def __init__(self, router: Router, sharp: FineEncoder, soft: FaceEncoder) -> None:
        super().__init__()
        self.router, self.sharp, self.soft = Frozen(router), sharp, soft

    @torch.compiler.disable  # Each batch splits differently.
    def forward(self, x: Tensor) -> Tensor:
        legibility = self.router(x.detach())[:, 0].float().clamp(max=1)
        is_sharp = legibility >= SHARP_FROM
        # Both run even on no crops, so that every process of a run has a gradient for every weight.
        sharp = functional.normalize(self.sharp(x[is_sharp]).float()) * legibility[is_sharp, None]
        outputs = torch.cat([self.soft(x[~is_sharp]).float(), sharp])
        return outputs[is_sharp.argsort(stable=True).argsort()]

    def with_maps(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        return self(x), self.soft.with_maps(x)[1]


TrainableEncoder = FaceEncoder | RoutedEncoder
