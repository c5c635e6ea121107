"""Siamese training: one encoder for every picture, taught by an identity loss on batches of P people x K pictures."""

import copy
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_linear_bn_eval
from torch.optim import Adam, Optimizer

from mien.arrays import Floats
from mien.packs.manifest import Pack
from mien.training.data.augment import varied
from mien.training.data.faces import LabelledFaces
from mien.training.data.people import Rows
from mien.training.harness.recipe import Update
from mien.training.networks.blocks import to_floats
from mien.training.networks.encoder import FaceEncoder
from mien.training.networks.export import load_encoder
from mien.training.networks.frozen import Frozen
from mien.training.networks.router import TrainableEncoder
from mien.training.recipes.losses import IdentityLoss
from mien.training.recipes.optimizers import encoder_optimizers
from mien.training.recipes.separation import LabelledRecipe
from mien.training.settings import Settings

LENGTH_WEIGHT = 4
DEGRADED_SHARE = 0.125
CENTRE_PICTURES = 4
DIMENSIONS = 512


class Siamese(LabelledRecipe):
    """Trains an encoder from random weights, or tunes the parent pack's while anchored to it.

    The pack's decoder and calibration are tied to its embedding space, and the output's length is the face's
    quality. So tuning leaves batch norm's statistics alone and holds both direction and length near the original's.
    """

    def __init__(
        self, faces: LabelledFaces, settings: Settings, parent: Pack, criterion: IdentityLoss, rate: float
    ) -> None:
        super().__init__(faces, settings, rate)
        self.criterion = criterion
        self.encoder = FaceEncoder(DIMENSIONS) if settings.from_scratch else load_encoder(parent)
        self.encoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.original = None if settings.from_scratch else Frozen(copy.deepcopy(self.encoder))
        centred = criterion.has_centres and not self.original
        self.neck = _neck(DIMENSIONS) if centred else nn.Identity()

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.original)

    def start(self, device: torch.device) -> list[Optimizer]:
        self.eval()
        self.error_before = self.cosine_separation(self._embed(self.held_rows))["eer"]
        if self.criterion.has_centres:
            self.train()
            self.criterion.start_from(self._centres())
        # With batch norm frozen, Adam's steps add up across a layer and throw the outputs about. Muon's do not.
        own = [{"params": list(self.criterion.parameters())}]
        return [*encoder_optimizers(self.encoder, self.rate), Adam(own, self.criterion.own_rate(self.rate))]

    def updates(self, progress: float) -> Iterator[Update]:
        settings = self.settings
        crops, labels = self.people.batch(settings.batch_people, settings.batch_pictures, self.device)
        # Poor copies get no identity loss, which they would swamp. The anchor keeps the encoder as it was on them.
        pictures = varied(crops, math.ceil(DEGRADED_SHARE * len(crops)) if self.original else 0)
        features = self._features(pictures)
        losses = {"identity": self.criterion(features[: len(labels)], labels)}
        if self.original:
            original = self.original(pictures).float()
            # Where the original made little of the user's pictures, there is little to keep.
            trust = original.norm(dim=1).clamp(max=1).square()
            trust[len(labels) :] = 1
            direction, length = drift(features, original, trust)
            steepness = self.criterion.steepness
            losses |= {"anchor": steepness * settings.anchor * direction, "length": steepness * LENGTH_WEIGHT * length}
        yield Update(self.optimizers, losses)

    def validate(self, folder: Path, step: int) -> dict[str, float]:
        return self.cosine_separation(self._embed(self.held_rows))

    def fused_encoder(self) -> TrainableEncoder:
        """The encoder with the neck, if it has one, folded into its last layer."""
        encoder = copy.deepcopy(self.encoder)
        if isinstance(self.neck, nn.BatchNorm1d) and isinstance(encoder, FaceEncoder):
            encoder.project = fuse_linear_bn_eval(encoder.project, self.neck)
        return encoder

    @property
    def device(self) -> torch.device:
        return next(self.encoder.parameters()).device

    def _features(self, pictures: Tensor) -> Tensor:
        return self.neck(self.encoder(pictures).float())

    @torch.no_grad()
    def _embed(self, rows: Rows) -> Floats:
        chunks = (self.people.crops[chunk] for chunk in np.array_split(rows, len(rows) // 32 or 1))
        features = [self._features(to_floats(torch.from_numpy(chunk).to(self.device))) for chunk in chunks]
        return functional.normalize(torch.cat(features)).cpu().numpy()

    def _centres(self) -> Tensor:
        rows, labels = self.people.only(range(len(self.people)), CENTRE_PICTURES).labelled()
        embeddings = torch.from_numpy(self._embed(rows))
        return torch.zeros(len(self.people), embeddings.shape[1]).index_add(0, torch.from_numpy(labels), embeddings)


def drift(features: Tensor, original: Tensor, trust: Tensor | float = 1) -> tuple[Tensor, Tensor]:
    """How far outputs have moved: `trust` times 1 - cosine, and the squared change in relative length."""
    lengths = original.norm(dim=1)
    direction = (trust * (1 - functional.cosine_similarity(features, original))).mean()
    return direction, (features.norm(dim=1) - lengths).square().mean() / lengths.square().mean()


def _neck(dimensions: int) -> nn.BatchNorm1d:
    """Centres the outputs at a length of about 1, so that a classifier cannot settle on one vector for everyone."""
    neck = nn.BatchNorm1d(dimensions, eps=1e-8).requires_grad_(False)
    nn.init.constant_(neck.weight, dimensions**-0.5)
    return neck
