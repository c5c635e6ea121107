"""FAN's Enc_Z, Dec and Dis (Yin et al., 2020)."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

from mien.training.networks.blocks import Residual, conv
from mien.vision.alignment import CROP_SIDE

STYLE_DIMENSIONS = 24
BACKDROP = 0.25


class Vignette(nn.Module):
    """Fades all but the face to a plain backdrop. An embedding says nothing of the rest, so Dec does not draw it."""

    mask: Tensor

    def __init__(self) -> None:
        super().__init__()
        steps = torch.arange(CROP_SIDE).float()
        reach = (((steps - 55.5).abs() / 51) ** 2.6 + ((steps[:, None] - 66).abs() / 55) ** 2.6) ** (1 / 2.6)
        self.register_buffer("mask", ((1 - reach) / 0.14).clamp(0, 1), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return (x - BACKDROP) * self.mask + BACKDROP


class StyleEncoder(nn.Module):
    """Enc_Z: aligned crops -> z, the pose, expression and lighting. Each value has mean 0 and variance 1."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            conv(3, 32, 8, 4),
            conv(32, 64, 3, 2),
            Residual(64, 64),
            conv(64, 96, 3, 2),
            conv(96, 32, 1),
            nn.Flatten(),
            nn.Linear(32 * 7 * 7, STYLE_DIMENSIONS),
            nn.BatchNorm1d(STYLE_DIMENSIONS, affine=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)


class Decoder(nn.Module):
    """Dec: a unit embedding f and a style z -> an aligned picture."""

    def __init__(self, dimensions: int = 512) -> None:
        super().__init__()
        self.seed = nn.Linear(dimensions + STYLE_DIMENSIONS, 48 * 7 * 7)
        layers: list[nn.Module] = [conv(48, 192), Residual(192, 128), Residual(192, 128)]
        for inputs, outputs, blocks in (192, 128, 2), (128, 96, 1), (96, 48, 1), (48, 24, 0):
            residuals = (Residual(outputs, outputs) for _ in range(blocks))
            layers += [nn.Upsample(scale_factor=2), conv(inputs, outputs), *residuals]
        self.layers = nn.Sequential(*layers, nn.Conv2d(24, 3, 3, padding=1), Vignette())

    def forward(self, f: Tensor, z: Tensor) -> Tensor:
        seed = self.seed(torch.cat([16 * f, z], 1)).view(-1, 7, 7, 48).permute(0, 3, 1, 2)
        return self.layers(seed)


class Discriminator(nn.Module):
    """Dis: pictures -> logits (N, 2, 7, 7) that each patch is real. Plane 0 judges any face, plane 1 frontal ones."""

    def __init__(self) -> None:
        super().__init__()
        widths = (3, 48), (48, 96), (96, 192), (192, 256)
        self.layers = nn.ModuleList(spectral_norm(nn.Conv2d(inputs, outputs, 4, 2, 1)) for inputs, outputs in widths)
        self.verdict = nn.Conv2d(256, 2, 5, padding=2)

    def with_maps(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        maps = []
        for layer in self.layers:
            # Held to a slope of 1, Dis could not react to faint blemishes.
            x = functional.leaky_relu(1.7 * layer(x), 0.2)
            maps.append(x)
        return self.verdict(x), maps

    def forward(self, x: Tensor) -> Tensor:
        return self.with_maps(x)[0]


class Generator(nn.Module):
    """The two networks that a pack ships to draw faces with."""

    def __init__(self, dimensions: int = 512) -> None:
        super().__init__()
        self.enc_z, self.dec = StyleEncoder(), Decoder(dimensions)
