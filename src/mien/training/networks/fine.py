"""Enc_H, the fine encoder: slower than Enc_L and nearer to the teacher, for sharp faces."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.training.networks.blocks import laid_out

Shape = tuple[int, int]
"""A square feature map's channels and side."""

FIRST_SIDE = 28
WIDENING = 1.75
LEAST_PEAK = 0.2


class Block(nn.Module):
    """Convolutions with a ReLU between each two. If `residual`, the input is added to their output."""

    def __init__(self, *convolutions: nn.Conv2d, residual: bool = False) -> None:
        super().__init__()
        self.convolutions, self.residual = nn.ModuleList(convolutions), residual

    def forward(self, x: Tensor) -> Tensor:
        first, *rest = self.convolutions
        y = first(x)
        for convolution in rest:
            y = convolution(y.relu_())
        return x + y if self.residual else y

    def level(self, x: Tensor) -> None:
        """Scale each hidden channel to a peak near 1 on `x`, and undo that in the weights that read it."""
        for made, read in pairwise(self.convolutions):
            x = made(x).relu_()
            peaks = x.amax((0, 2, 3))
            peaks = peaks.maximum(LEAST_PEAK * peaks.mean() + 1e-9)
            x = x / peaks[:, None, None]
            for weight in made.parameters():
                weight.div_(peaks.view(-1, *[1] * (weight.ndim - 1)))
            read.get_parameter("weight").mul_(peaks.view((1, -1, 1, 1) if read.groups == 1 else (-1, 1, 1, 1)))


class FineEncoder(nn.Module):
    """Aligned crops (N, 3, 112, 112) -> (N, dimensions), by one block for each feature map in `shapes`."""

    def __init__(self, shapes: Sequence[Shape], dimensions: int) -> None:
        super().__init__()
        (width, _), (last, side) = shapes[-2:]
        front = Block(
            nn.Conv2d(3, 32, 4, 2, 1),
            nn.Conv2d(32, 96, 3, 1, 1),
            nn.Conv2d(96, 224, 3, 2, 1),
            nn.Conv2d(224, shapes[0][0], 1),
        )
        back = Block(nn.Conv2d(width, 4 * width, 1), nn.Conv2d(4 * width, 160, 1), nn.Conv2d(160, last, 1))
        self.blocks = nn.Sequential(front, *(_inverted(*pair) for pair in pairwise(shapes[:-1])), back)
        self.project = nn.Linear(last * side * side, dimensions)

    def forward(self, x: Tensor) -> Tensor:
        return self.project(self.blocks(x).flatten(1))

    @torch.no_grad()
    def levelled(self, pictures: Tensor) -> Self:
        """A copy with the same outputs, which loses less in int8: there, all of a map's channels share 256 steps."""
        encoder, x = copy.deepcopy(self).eval(), pictures
        for block in encoder.blocks:
            assert isinstance(block, Block)
            block.level(x)
            x = block(x)
        return encoder


class _Depthwise(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        if not self.training or x.is_cuda:
            return super().forward(x)
        # A CPU takes several times longer over the gradient of a strided one than over that of every place.
        everywhere = functional.conv2d(x, self.weight, self.bias, 1, self.padding, groups=self.groups)
        return laid_out(everywhere[..., :: self.stride[0], :: self.stride[1]])


def _inverted(before: Shape, after: Shape) -> Block:
    stride = before[1] // after[1]
    hidden = int(WIDENING * before[0] * stride)
    return Block(
        nn.Conv2d(before[0], hidden, 1),
        _Depthwise(hidden, hidden, 3, stride, 1, groups=hidden),
        nn.Conv2d(hidden, after[0], 1),
        residual=before == after,
    )
