"""Random changes to batches of square pictures, floats (N, 3, S, S) in -1..1, on any device."""

import math
from collections.abc import Callable
from functools import cache, wraps
from typing import ParamSpec

import torch
from torch import Tensor
from torch.nn import functional

from mien.training.networks.blocks import to_floats

Arguments = ParamSpec("Arguments")

TO_YCBCR = ((0.299, 0.587, 0.114), (-0.169, -0.331, 0.5), (0.5, -0.419, -0.081))


def full_precision(function: Callable[Arguments, Tensor]) -> Callable[Arguments, Tensor]:
    """Pixel positions and values do not survive bfloat16, so a function on them steps out of autocast."""

    @wraps(function)
    def wrapped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Tensor:
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            return function(*args, **kwargs)

    return wrapped


def uniform(like: Tensor, low: float, high: float) -> Tensor:
    """One number (N, 1, 1, 1) for each picture."""
    return torch.empty(len(like), 1, 1, 1, device=like.device).uniform_(low, high)


def chance(like: Tensor, share: float) -> Tensor:
    return uniform(like, 0, 1) < share


def smooth_noise(like: Tensor, channels: int, cells: int) -> Tensor:
    """A random field (N, channels, S, S) of about unit size that varies over `cells` steps a side."""
    coarse = torch.randn(len(like), channels, cells, cells, device=like.device)
    places = torch.linspace(0, cells - 1, like.shape[-1], device=like.device)
    spread = (-2 * (places[:, None] - torch.arange(cells, device=like.device)) ** 2).softmax(1)
    return spread @ coarse @ spread.T


def mirror(x: Tensor, share: float = 0.5) -> Tensor:
    return torch.where(chance(x, share), x.flip(-1), x)


@full_precision
def jitter(x: Tensor, amount: float | Tensor = 1) -> Tensor:
    """Misplace the face as a detector does: at `amount` 1, by about 1.5 px in 112, 2 degrees and 3% in size."""
    turn, grow, across, down = (torch.randn(len(x), 4, device=x.device) * amount).T[..., None, None]
    cos, sin = (1 + 0.03 * grow) * torch.cos(0.035 * turn), (1 + 0.03 * grow) * torch.sin(0.035 * turn)
    u = (torch.arange(x.shape[-1], device=x.device) + 0.5) * (2 / x.shape[-1]) - 1
    v = u[:, None]
    grid = torch.stack([cos * u - sin * v + 0.027 * across, sin * u + cos * v + 0.027 * down], -1)
    return functional.grid_sample(x.float(), grid, padding_mode="border", align_corners=False)


@full_precision
def relight(x: Tensor, amount: float | Tensor = 1) -> Tensor:
    """Change exposure, contrast, colour and the fall of light; now and then turn a picture grey or dark."""
    light = ((x + 1) / 2).clamp(1e-3, 1)
    tint = 0.06 * torch.randn(len(x), 3, 1, 1, device=x.device)
    darkness = chance(x, 0.06) * uniform(x, 0.4, 1.5)
    gain = uniform(x, -0.2, 0.25) - darkness + tint + uniform(x, 0, 0.25) * smooth_noise(x, 1, 4)
    light = light ** (uniform(x, -0.35, 0.3) * amount).exp() * (gain * amount).exp()
    fade = torch.where(chance(x, 0.06), 1, uniform(x, -0.3, 0.3) * amount)
    return (torch.lerp(light, light.mean(1, keepdim=True), fade) * 2 - 1).clamp(-1, 1)


def greyed(x: Tensor) -> Tensor:
    """One channel in all three: some mix of red, green and blue, with red the most like an infrared camera's."""
    mix = torch.randn(len(x), 3, 1, 1, device=x.device).softmax(1)
    return (x * mix).sum(1, keepdim=True).expand_as(x)


def nudged(x: Tensor, share: float = 0.3) -> Tensor:
    """A share of the pictures shifted and relit: changes that should leave an embedding as it is."""
    return torch.where(chance(x, share), relight(jitter(x), uniform(x, 0, 1)), x)


def non_faces(faces: Tensor) -> Tensor:
    """What a detector's mistakes look like: faces on their side or head, and parts of them. Their quality is 0."""
    turned = torch.where(chance(faces, 0.5), faces.flip(-2), mirror(faces.transpose(-1, -2)))
    return jitter(turned, 10 * torch.rand(len(faces), 1, device=faces.device))


def random_sides(count: int, low: int, high: int, device: torch.device) -> Tensor:
    """Whole sides in low..high, with each doubling equally likely."""
    logs = torch.empty(count, device=device).uniform_(math.log(low - 0.5), math.log(high + 0.5))
    return logs.exp().round().clamp(low, high).long()


@full_precision
def shrink(x: Tensor, sides: Tensor | int) -> Tensor:
    """FAN's scale augmentation: each picture shrunk to its side (antialiased bicubic) and enlarged again."""
    down, up, _ = _resampling(x.shape[-1], x.device)
    return _resample(x.float(), up[sides] @ down[sides]).clamp(-1, 1)


@full_precision
def degrade(x: Tensor, sides: Tensor) -> Tensor:
    """What a camera does to a face that is `sides` pixels wide: blur, shrink, noise and JPEG, then enlargement."""
    down, _, up = _resampling(x.shape[-1], x.device)
    pixel = x.shape[-1] / sides.view(-1, 1, 1, 1)
    blur = chance(x, 0.6) * uniform(x, 0, 0.9) * pixel
    # Unequal blur across and down stands in for motion.
    across, downward = (down[sides] @ _gaussian(x.shape[-1], blur * uniform(x, 0.6, 1.4)) for _ in range(2))
    small = downward[:, None] @ x.float() @ across.mT[:, None]
    small = small + torch.randn_like(small) * 0.08 * uniform(x, 0, 1) ** 3
    small = torch.where(chance(x, 0.7), _jpeg(small, uniform(x, 0.3, 1.2) ** 2), small)
    return _resample(small, up[sides]).clamp(-1, 1)


def scale_augmented(x: Tensor, low: int = 6, high: int = 48) -> Tensor:
    """FAN's random scale augmentation."""
    return made_small(x, random_sides(len(x), low, high, x.device))


def made_small(x: Tensor, sides: Tensor) -> Tensor:
    """Half the pictures plainly shrunk to their sides, and half as a camera and a detector leave them."""
    half = len(x) // 2
    # Landmarks go astray by a part of a pixel, which counts for more the smaller the face.
    misplaced = jitter(x[half:], (12 / sides[half:, None]).clamp(0.5, 1.5))
    return torch.cat([shrink(x[:half], sides[:half]), degrade(misplaced, sides[half:])])


def _resample(x: Tensor, matrices: Tensor) -> Tensor:
    matrices = matrices.unsqueeze(-3)
    return matrices @ x @ matrices.mT


@cache
@torch.no_grad()
def _resampling(size: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """For each side k, matrices (size, size) to shrink to k, enlarge bicubically and enlarge linearly.

    The shrunken picture lies in the top left corner, with its edge repeated, so that one batch can mix sides.
    """

    def matrix(source: int, target: int, mode: str) -> Tensor:
        return functional.interpolate(torch.eye(source)[None, None], (target, source), mode=mode, antialias=True)[0, 0]

    down, cubic, linear = torch.zeros(3, size + 1, size, size)
    for side in range(2, size + 1):
        down[side] = matrix(size, side, "bicubic")[torch.arange(size).clamp(max=side - 1)]
        cubic[side, :, :side] = matrix(side, size, "bicubic")
        linear[side, :, :side] = matrix(side, size, "bilinear")
    return down.to(device), cubic.to(device), linear.to(device)


def _gaussian(size: int, sigmas: Tensor) -> Tensor:
    places = torch.arange(size, device=sigmas.device)
    return (-0.5 * ((places[:, None] - places) / sigmas.view(-1, 1, 1).clamp(min=0.01)) ** 2).softmax(-1)


def _jpeg(x: Tensor, coarseness: Tensor) -> Tensor:
    """Round 8 x 8 cosine coefficients as JPEG does; a `coarseness` of 1 is near quality 50."""
    cosines, steps, to_ycbcr, to_rgb = _jpeg_tables(x.shape[-1], x.device)
    steps = steps * coarseness
    coefficients = cosines @ torch.einsum("dc,nchw->ndhw", to_ycbcr, x) @ cosines.T
    return torch.einsum("dc,nchw->ndhw", to_rgb, cosines.T @ ((coefficients / steps).round() * steps) @ cosines)


@cache
def _jpeg_tables(size: int, device: torch.device) -> tuple[Tensor, ...]:
    order = torch.arange(8.0)
    block = functional.normalize(torch.cos(order[:, None] * (order + 0.5) * math.pi / 8), dim=1)
    frequency = (order[:, None] + order).repeat(size // 8, size // 8)
    luma, chroma = 9 + 4 * frequency + 0.3 * frequency**2, 9 + 6 * frequency**2
    to_ycbcr = torch.tensor(TO_YCBCR)
    tables = torch.kron(torch.eye(size // 8), block), torch.stack([luma, chroma, chroma]) / 127.5
    return tuple(table.to(device) for table in (*tables, to_ycbcr, to_ycbcr.inverse()))


def varied(crops: Tensor, degraded: int) -> Tensor:
    """uint8 crops as pictures that are mirrored, shifted and relit, followed by poor copies of so many of them."""
    pictures = relight(jitter(mirror(to_floats(crops)), 0.7))
    if degraded:
        chosen = pictures[torch.randperm(len(pictures), device=crops.device)[:degraded]]
        pictures = torch.cat([pictures, degrade(chosen, random_sides(degraded, 8, 56, crops.device))])
    return pictures.contiguous(memory_format=torch.channels_last)
