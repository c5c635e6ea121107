"""Aligned faces as cameras show them: small, covered, badly lit, in motion or cut off."""

import numpy as np
import torch
from torch import Tensor

from mien.arrays import Floats
from mien.evaluation.cameras import SOFT_SIDE, badly_lit, cut_off, on_camera
from mien.evaluation.covers import covered
from mien.training.data.augment import jitter, made_small, random_sides
from mien.training.networks.blocks import to_floats, to_pixels

SMALL_SHARE = 0.4
COVERED, ON_CAMERA = (0, 0.35), (0.22, 0.8)
"""Of the other views, those whose draw from 0 to 1 falls in each range. Past both, a view stays nearly as it is."""


def seeded_by_torch() -> np.random.Generator:
    """The loop seeds torch at each step, so a resumed run draws the same views."""
    return np.random.default_rng(int(torch.randint(2**31, ())))


def camera_views(faces: Tensor, landmarks: Floats) -> tuple[Tensor, Tensor]:
    """A random view of each face, and whether each is covered and blurred, as (N, 2) of 0 and 1."""
    random, flaws = seeded_by_torch(), np.zeros((len(faces), 2), np.float32)
    small, rest = np.split(random.permutation(len(faces)), [int(SMALL_SHARE * len(faces))])
    sides, faces = random_sides(len(small), 6, 48, faces.device), faces.clone()
    faces[small], flaws[small, 1] = made_small(faces[small], sides), (sides <= SOFT_SIDE).cpu().numpy()
    crops = to_pixels(faces).contiguous().cpu().numpy()
    for row, draw in zip(rest, random.uniform(size=len(rest)), strict=True):
        if COVERED[0] <= draw < COVERED[1]:
            crops[row], flaws[row, 0] = covered(crops[row], landmarks[row] + random.normal(0, 1, (5, 2)), random), 1
        if ON_CAMERA[0] <= draw < ON_CAMERA[1]:
            crops[row], flaws[row, 1] = on_camera(crops[row], random)
        elif random.uniform() < 0.15:
            crops[row] = badly_lit(crops[row], random)
    for row in np.flatnonzero(random.uniform(size=len(crops)) < 0.15 + 0.25 * flaws[:, 0]):
        crops[row] = cut_off(crops[row], random)
    views, labels = to_floats(torch.from_numpy(crops).to(faces.device)), torch.from_numpy(flaws).to(faces.device)
    # A detector has to guess the landmarks under a cover.
    return jitter(views, 1.5 * labels[:, :1] * torch.rand_like(labels[:, :1])), labels
