"""Building blocks. Dense convolutions and ReLU only: they run fastest in int8, per multiply-add, on ONNX Runtime.

Every network here takes pictures as floats (N, 3, H, W) in -1..1.
"""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.utils._triton import has_triton

Module = TypeVar("Module", bound=nn.Module)
Result = TypeVar("Result")


def to_floats(pixels: Tensor) -> Tensor:
    """uint8 (N, H, W, 3) -> what the networks take."""
    return pixels.permute(0, 3, 1, 2).float() / 127.5 - 1


def to_pixels(pictures: Tensor) -> Tensor:
    """The inverse of `to_floats`."""
    return (pictures.float() * 127.5 + 128).clamp(0, 255).to(torch.uint8).permute(0, 2, 3, 1)


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, relu: bool = True) -> nn.Sequential:
    """Convolution and batch norm, padded so that the output is `stride` times smaller."""
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), *([nn.ReLU(inplace=True)] if relu else []))


class Residual(nn.Module):
    """x + a 3 x 3 convolution to `hidden` channels and a 1 x 1 back."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.widen, self.narrow = conv(width, hidden), conv(hidden, width, 1, relu=False)
        nn.init.constant_(self.narrow.get_parameter("1.weight"), 0.2)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.narrow(self.widen(x))


def channels_last(network: Module) -> Module:
    """The layout in which convolutions train fastest."""
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def laid_out(pictures: Tensor) -> Tensor:
    return pictures.contiguous(memory_format=torch.channels_last)


def compiled(function: Callable[..., Result], device: torch.device) -> Callable[..., Result]:
    """Fused kernels nearly double a GPU's speed. Elsewhere they would need a compiler, and gain little."""
    return torch.compile(function, dynamic=False) if device.type == "cuda" and has_triton() else function
