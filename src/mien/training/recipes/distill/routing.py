"""Enc_L learns the faces that Enc_H cannot read, and beside it the router learns to tell which those are."""

import copy
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer

from mien.training.data.augment import mirror, non_faces
from mien.training.data.faces import CorpusFaces
from mien.training.data.labelling import resized
from mien.training.data.views import camera_views, seeded_by_torch
from mien.training.harness.recipe import Recipe, Update
from mien.training.networks.blocks import channels_last, laid_out, to_floats
from mien.training.networks.encoder import FaceEncoder
from mien.training.networks.frozen import Frozen
from mien.training.networks.router import Router
from mien.training.recipes.agreement import agreement, embed
from mien.training.recipes.optimizers import encoder_optimizers, muon_and_adamw
from mien.vision.alignment import CROP_SIDE
from mien.vision.pose import poses

VIEWS = 2
THINGS = 2
ROUTER_RATE = 3e-3
MEAN_REMOVED = 0.5


class RoutingRecipe(Recipe):
    """Enc_L regresses on Enc_H's unit embedding of the clean face, so its output's length is the view's legibility."""

    def __init__(
        self, enc_h: nn.Module, enc_l: FaceEncoder, router: Router, faces: CorpusFaces, batch: int, rate: float
    ) -> None:
        super().__init__()
        self.enc_h, self.enc_l, self.router = Frozen(enc_h), enc_l, router
        self._faces, self._batch, self._rate = faces, batch, rate

    def start(self, device: torch.device) -> list[Optimizer]:
        channels_last(self)
        self._portraits, self._held_out = self._faces.portraits(device), self._faces.validation_pictures(device)
        self._landmarks = self._portraits.landmarks.cpu().numpy()
        yaw, pitch, _ = np.radians(poses(self._landmarks).T)
        self._turns = torch.from_numpy(np.arccos(np.cos(yaw) * np.cos(pitch)) / (np.pi / 2)).to(device)
        return encoder_optimizers(self.enc_l, self._rate) + muon_and_adamw([self.router], ROUTER_RATE)

    def updates(self, progress: float) -> Iterator[Update]:
        self.enc_l.eval()  # Batch norm keeps the statistics of the far longer run before this one.
        faces = self._portraits.pick(self._batch)
        sharp = self._portraits.invent(faces)
        with torch.no_grad():
            targets = embed(self.enc_h, laid_out(mirror(sharp))).repeat(VIEWS, 1)
        views, flaws = camera_views(sharp.repeat(VIEWS, 1, 1, 1), self._landmarks[faces.repeat(VIEWS).cpu().numpy()])
        seen = torch.cat([views, non_faces(views[:THINGS]), self._things().to(views.device)])
        outputs = self.enc_l(laid_out(seen)).float()
        glances = self.router(laid_out(torch.cat([sharp, seen]))).float()
        turns, of_seen = glances[: len(sharp) + len(views), 1], glances[len(sharp) :]
        yield Update(
            self.optimizers,
            {
                "faces": (outputs[: len(views)] - targets).square().sum(1).mean(),
                "non_faces": 0.03 * outputs[len(views) :].square().sum(1).mean(),
                "legibility": 10 * functional.smooth_l1_loss(of_seen[:, 0], outputs.detach().norm(dim=1), beta=0.03),
                "turn": 3 * functional.smooth_l1_loss(turns, self._turns[faces].repeat(1 + VIEWS), beta=0.05),
                "flaws": functional.binary_cross_entropy_with_logits(of_seen[: len(views), 2:], flaws),
            },
        )

    def validate(self, folder: Path, step: int) -> dict[str, float]:
        return agreement(self.enc_l, self._held_out, embed(self.enc_h, self._held_out))

    @torch.no_grad()
    def centred_enc_l(self) -> FaceEncoder:
        """Where it can read little, Enc_L gives the training faces' mean, which says nothing of other people."""
        enc_l = copy.deepcopy(self.enc_l)
        enc_l.project.bias.sub_(MEAN_REMOVED * embed(self.enc_h, self._held_out.cpu()).mean(0))
        return enc_l

    def _things(self) -> Tensor:
        """Random patches of the scenes, which hardly ever hold an aligned face."""
        random, scenes = seeded_by_torch(), self._faces.scenes
        patches = np.empty((THINGS if scenes else 0, CROP_SIDE, CROP_SIDE, 3), np.uint8)
        for patch in patches:
            assert scenes
            scene, side = scenes.pixels[random.integers(len(scenes.pixels))], int(random.integers(16, 160))
            top, left = random.integers(0, len(scene) - side, 2)
            patch[:] = resized(scene[top : top + side, left : left + side], CROP_SIDE)
        return to_floats(torch.from_numpy(patches))
