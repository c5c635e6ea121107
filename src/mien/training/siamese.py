"""Siamese training: one encoder for every picture, taught by an identity loss on batches of P people x K pictures."""

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_linear_bn_eval
from torch.optim import Adam, Optimizer

from mien.arrays import Floats, Pixels
from mien.packs.roles import roles_on
from mien.packs.writing import NewFile, files_of
from mien.training import augment
from mien.training.export import Provenance, encoder_files, load_encoder
from mien.training.held_out import pair_scores, separation, validation_faces
from mien.training.job import Job, Models, Outcome, Report, open_job
from mien.training.loop import is_main_process
from mien.training.losses import IdentityLoss, make_loss
from mien.training.networks.blocks import to_floats, to_pixels
from mien.training.networks.encoder import FaceEncoder
from mien.training.networks.frozen import Frozen
from mien.training.optimizers import encoder_optimizers
from mien.training.people import Rows
from mien.training.recipe import Recipe, Update
from mien.training.settings import LossSettings, Settings

TUNING_RATE, SCRATCH_RATE = 5e-4, 1e-3
LENGTH_WEIGHT = 4
DEGRADED_SHARE = 0.125
CENTRE_PICTURES = 4
RANGE_SAMPLES = 64


class Siamese(Recipe):
    """Trains an encoder from random weights, or tunes the parent pack's while anchored to it.

    The pack's decoder and calibration are tied to its embedding space, and the output's length is the face's
    quality. So tuning leaves batch norm's statistics alone and holds both direction and length near the original's.
    """

    def __init__(self, job: Job, criterion: IdentityLoss, choices: Mapping[str, object]) -> None:
        super().__init__()
        self.job, self.criterion, self.choices = job, criterion, choices
        self.encoder = FaceEncoder() if job.settings.from_scratch else load_encoder(job.parent)
        self.encoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.original = None if job.settings.from_scratch else Frozen(copy.deepcopy(self.encoder))
        centred = criterion.has_centres and not self.original
        self.neck = _neck(self.encoder.project.out_features) if centred else nn.Identity()
        self.held_rows, self.held_labels = validation_faces(job.held)

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.original)

    def identity(self) -> dict[str, object]:
        return self.job.identity() | dict(self.choices)

    def start(self, device: torch.device) -> list[Optimizer]:
        self.eval()
        held = self._embed(self.held_rows)
        self.error_before = separation(*pair_scores(held @ held.T, self.held_labels))["eer"]
        if self.criterion.has_centres:
            self.train()
            self.criterion.start_from(self._centres())
        rate = self.job.settings.learning_rate or (TUNING_RATE if self.original else SCRATCH_RATE)
        # With batch norm frozen, Adam's steps add up across a layer and throw the outputs about. Muon's do not.
        own = [{"params": list(self.criterion.parameters())}]
        return [*encoder_optimizers(self.encoder, rate), Adam(own, self.criterion.own_rate(rate))]

    def updates(self, progress: float) -> Iterator[Update]:
        settings = self.job.settings
        crops, labels = self.job.trained.batch(settings.batch_people, settings.batch_pictures, self.device)
        # Poor copies get no identity loss, which they would swamp. The anchor keeps the encoder as it was on them.
        pictures = _varied(crops, math.ceil(DEGRADED_SHARE * len(crops)) if self.original else 0)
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
        return self.judge(self._embed(self.held_rows))

    def judge(self, held: Floats) -> dict[str, float]:
        return separation(*pair_scores(held @ held.T, self.held_labels))

    def files(self, step: int) -> dict[str, NewFile]:
        """The new pack's: the trained encoder, and whatever of the parent's still fits it."""
        job, parent = self.job, self.job.parent
        if not self.original:
            encoder = copy.deepcopy(self.encoder)
            if isinstance(self.neck, nn.BatchNorm1d):
                encoder.project = fuse_linear_bn_eval(encoder.project, self.neck)
            detector = files_of(parent, *roles_on("detector"))
            return detector | encoder_files(encoder, self._samples(), Provenance(job.training_data), "arcface")
        if step == 0:
            job.report("no step did better on the held-out people, so the pack keeps the starting encoder")
            return files_of(parent)
        start = parent.spec("encoder")
        provenance = Provenance(f"{start.training_data}; then tuned on {job.training_data}", start.licence)
        kept = files_of(parent, *roles_on("detector", "space"))
        return kept | encoder_files(self.encoder, self._samples(), provenance, start.kind)

    @property
    def device(self) -> torch.device:
        return self.encoder.project.weight.device

    def _features(self, pictures: Tensor) -> Tensor:
        return self.neck(self.encoder(pictures).float())

    @torch.no_grad()
    def _embed(self, rows: Rows) -> Floats:
        chunks = (self.job.trained.crops[chunk] for chunk in np.array_split(rows, len(rows) // 32 or 1))
        features = [self._features(to_floats(torch.from_numpy(chunk).to(self.device))) for chunk in chunks]
        return functional.normalize(torch.cat(features)).cpu().numpy()

    def _centres(self) -> Tensor:
        people = self.job.trained
        rows, labels = people.only(range(len(people)), CENTRE_PICTURES).labelled()
        embeddings = torch.from_numpy(self._embed(rows))
        return torch.zeros(len(people), embeddings.shape[1]).index_add(0, torch.from_numpy(labels), embeddings)

    def _samples(self) -> Pixels:
        """Crops that set the int8 ranges. Most are varied, so that the ranges suit more than the user's camera."""
        torch.manual_seed(self.job.settings.seed)
        crops, _ = self.job.trained.batch(RANGE_SAMPLES // 2, 2, torch.device("cpu"))
        return torch.cat([crops, to_pixels(_varied(crops, len(crops) // 2))]).numpy()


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


def _varied(crops: Tensor, degraded: int) -> Tensor:
    """The crops mirrored, shifted and relit, followed by poor copies of so many of them."""
    pictures = augment.relight(augment.jitter(augment.mirror(to_floats(crops)), 0.7))
    if degraded:
        chosen = pictures[torch.randperm(len(pictures), device=crops.device)[:degraded]]
        pictures = torch.cat([pictures, augment.degrade(chosen, augment.random_sides(degraded, 8, 56, crops.device))])
    return pictures.contiguous(memory_format=torch.channels_last)


def train_siamese(
    source: Path,
    out: Path,
    loss: LossSettings,
    settings: Settings,
    models: Models = None,
    report: Report = print,
) -> Outcome | None:
    """From a folder of people, or a CSV, to a calibrated pack at `out`. Only the main process gets the outcome."""
    job = open_job(source, out, settings, models, report)
    choices = asdict(loss)
    recipe, figures = job.run(lambda: Siamese(job, make_loss(people=len(job.trained), **choices), choices))
    if not is_main_process():
        return None
    origin = "trained from scratch" if settings.from_scratch else f"tuned from '{job.parent.name}'"
    description = f"An encoder {origin} with the {loss.name} loss"
    return job.finish(description, recipe.files(int(figures["step"])), recipe.error_before, figures)
