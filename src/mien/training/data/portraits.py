"""Batches of aligned faces from a corpus: real ones, and new ones made by reshaping and splicing real ones."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mien.training.data.augment import chance, full_precision, relight, smooth_noise, uniform
from mien.training.data.corpus import Corpus
from mien.training.data.labelling import PORTRAIT_SIDE
from mien.training.networks.blocks import compiled, to_floats
from mien.vision.alignment import CROP_SIDE, MIRRORED_ORDER, TEMPLATE, fit_similarity, transform, turn_of

SPLICED_SHARE = 0.45
CHEEKS = (..., slice(44, 96), slice(34, 78))
"""The part of an aligned crop that is face in every pose."""


class Portraits:
    """Each face is held twice: number i as it is, and number i + count mirrored.

    Tight crops lack the top of the head. `heads`, portraits that have it, lend theirs, and are drawn as faces too.
    """

    def __init__(self, corpus: Corpus, device: torch.device, heads: Corpus | None = None) -> None:
        parts = [corpus] if heads is None else [corpus, heads]
        self.device = device
        self._pixels = torch.cat([torch.from_numpy(part.pixels).to(device) for part in parts])
        self.count = len(self._pixels)
        self._heads = torch.arange(len(corpus.pixels), self.count, device=device)
        names, labels = np.unique(np.concatenate([part.names for part in parts]), return_inverse=True)
        self.names, self.labels = names, torch.from_numpy(labels).to(device).repeat(2)
        self._sorted_labels, self._by_label = self.labels.sort()

        landmarks = np.concatenate([part.landmarks for part in parts])
        aligned = transform(fit_similarity(landmarks, TEMPLATE), landmarks)
        windows = fit_similarity(aligned, landmarks)
        flip = np.array([[-1, 0, CROP_SIDE - 1], [0, 1, 0], [0, 0, 1]], np.float32)
        mirrored = transform(flip[:2], aligned)[:, MIRRORED_ORDER]
        self._windows = torch.from_numpy(np.concatenate([windows, windows @ flip])).to(device)
        self.landmarks = torch.from_numpy(np.concatenate([aligned, mirrored])).to(device)
        steps = torch.arange(CROP_SIDE, device=device).float()
        self._grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy"))[None]
        self._rate_faces(torch.from_numpy(turn_of(aligned)).to(device).repeat(2))
        self.invent = compiled(self._invent, device)

    def pick(self, count: int) -> Tensor:
        """Random faces. Sharp ones carry more identity and turned ones are rare, so both come up more often."""
        return torch.searchsorted(self._odds, torch.rand(count, device=self.device) * self._odds[-1])

    def pick_frontal(self, count: int) -> Tensor:
        """Random faces from among the most frontal, sharp and evenly lit."""
        return _choice(self._frontal, count)

    def pick_of(self, labels: Tensor) -> Tensor:
        """A random face of each of these people."""
        first, past = (torch.searchsorted(self._sorted_labels, labels, right=right) for right in (False, True))
        return self._by_label[first + (torch.rand(len(labels), device=self.device) * (past - first)).long()]

    @full_precision
    def real(self, faces: Tensor) -> Tensor:
        return self._with_heads(faces, *self._render(faces, self._grid), self._grid)

    def all_real(self) -> Tensor:
        return self.real(torch.arange(self.count, device=self.device))

    @full_precision
    def _invent(self, faces: Tensor) -> Tensor:
        """New faces: each reshaped and relit, and a share of them spliced with another face of like pose."""
        shape = faces.view(-1, 1, 1, 1).expand(-1, 1, 1, CROP_SIDE)
        skew = torch.randn(len(faces), 2, 2, device=self.device) * 0.03
        centred = self._grid[0] - CROP_SIDE / 2
        warp = (skew[..., None, None] * centred).sum(2) + 1.2 * smooth_noise(shape, 2, 6)
        places = self._grid + (warp + 1.2 * smooth_noise(shape, 2, 2)) * uniform(shape, 0, 1.5)
        first, inside = self._render(faces, places)

        others = self._alike(faces, self.pick(1024))
        second, second_inside = self._render(others, self._matched(places, faces, others))
        share = torch.sigmoid(smooth_noise(first, 1, 4) * uniform(first, 0, 8)) * chance(first, SPLICED_SHARE)
        spliced = torch.lerp(first, _toned_like(second, first), share * second_inside)
        return relight(self._with_heads(faces, spliced, inside, places), uniform(first, 0, 1))

    def _render(self, faces: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """The faces at `places` (N, 2, H, W), in aligned coordinates, and how far within its picture each place is."""
        windows = self._windows[faces][..., None, None]
        source = windows[:, :, 0] * places[:, :1] + windows[:, :, 1] * places[:, 1:] + windows[:, :, 2]
        grid = (source + 0.5) * (2 / PORTRAIT_SIDE) - 1
        pictures = to_floats(self._pixels[faces % self.count])
        sampled = functional.grid_sample(pictures, grid.permute(0, 2, 3, 1), "bicubic", "border", align_corners=False)
        return sampled.clamp(-1, 1), ((1 - grid.abs().amax(1, keepdim=True)) * 8).clamp(0, 1)

    def _with_heads(self, faces: Tensor, pictures: Tensor, inside: Tensor, places: Tensor) -> Tensor:
        if not len(self._heads):
            return pictures
        heads, _ = self._render(self._alike(faces, _choice(self._heads, 128)), places)
        return torch.lerp(pictures, _toned_like(heads, pictures), (1 - inside) * chance(pictures, 0.8))

    def _alike(self, faces: Tensor, pool: Tensor) -> Tensor:
        distances = (self._looks[faces, None] - self._looks[pool]).square().sum(-1)
        return pool[(distances + 1e6 * (faces[:, None] == pool)).argmin(1)]

    def _matched(self, places: Tensor, faces: Tensor, others: Tensor) -> Tensor:
        """Where `places` on `faces` lie on `others`: each moves with the landmarks near it."""
        here, there = self.landmarks[faces], self.landmarks[others]
        nearness = (-((places[:, None] - here[..., None, None]) ** 2).sum(2) / 300).softmax(1)
        return places + (nearness[:, :, None] * (there - here)[..., None, None]).sum(1)

    @torch.no_grad()
    def _rate_faces(self, turned: Tensor) -> None:
        middle = self._grid[CHEEKS]
        tones, measures = [], []
        for faces in torch.arange(self.count, device=self.device).split(1024):
            cheeks, _ = self._render(faces, middle)
            grey = cheeks.mean(1) + 1
            brightness, coarse = grey.mean((1, 2)), functional.avg_pool2d(grey, 4)
            detail = grey.diff(2, 1).abs().mean((1, 2)) / (grey.std((1, 2)) + 0.1)
            unevenness = (coarse - coarse.flip(-1)).abs().mean((1, 2)) / (brightness + 0.1)
            tones.append(cheeks.mean((2, 3)))
            measures.append(torch.stack([detail, unevenness, brightness], 1))
        sharp, uneven, bright = torch.cat(measures).argsort(0).argsort(0).repeat(2, 1).T / self.count
        self._looks = torch.cat([self.landmarks.flatten(1), 15 * torch.cat(tones).repeat(2, 1)], 1)
        self._odds = ((0.3 + sharp) * (1 + 1.5 * turned.clamp(max=1))).cumsum(0)
        # Only the very darkest are held against a face, so that dark skin is as well drawn as light.
        flaws = 5 * turned + 0.7 * uneven + (1 - sharp) + (bright < 0.08)
        self._frontal = flaws.argsort()[: max(2, len(flaws) // 5)]


def _choice(pool: Tensor, count: int) -> Tensor:
    return pool[torch.randint(len(pool), (count,), device=pool.device)]


def _toned_like(pictures: Tensor, models: Tensor) -> Tensor:
    have, want = (each[CHEEKS].mean((2, 3), keepdim=True) + 1.05 for each in (pictures, models))
    return ((pictures + 1) * want / have - 1).clamp(-1, 1)
