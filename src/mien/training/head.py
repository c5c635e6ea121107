"""Training a logistic head with cross-entropy on pairs: on a pack's frozen encodings, or together with its encoder."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Adam, Optimizer

from mien.arrays import Floats
from mien.engine import Engine
from mien.errors import MienError
from mien.matching.heads import EPSILON, Head, HeadKind, head_role
from mien.packs.writing import files_of, new_file
from mien.progress import with_progress
from mien.training.held_out import pair_scores, separation, validation_faces
from mien.training.job import Job, Models, Outcome, Report, open_job
from mien.training.loop import is_main_process
from mien.training.losses import IdentityLoss
from mien.training.people import Rows
from mien.training.recipe import Recipe, Update
from mien.training.settings import Settings
from mien.training.siamese import Siamese

WEIGHT_SPREAD = 0.2
"""How far one feature's weight is expected to lie from the common one, as a share of it."""
HEAD_RATE = 0.02
ENCODE_AT_ONCE = 256


class PairLoss(IdentityLoss):
    """Cross-entropy of sigmoid(w . phi + b) over a batch's pairs, those of one person counting half.

    w is one common weight times a factor for each feature. It starts as the plain distance, and a prior holds the
    factors near 1 until there are `pictures` enough to move them.
    """

    steepness = 16

    def __init__(self, kind: HeadKind, dimensions: int, pictures: int) -> None:
        super().__init__()
        self.kind, self.dimensions, self.pictures = kind, dimensions, pictures
        self.factors = nn.Parameter(torch.ones(dimensions * (2 if kind == "chi2" else 1)))
        self.log_slope = nn.Parameter(torch.tensor(math.log(20.0)))
        self.boundary = nn.Parameter(torch.tensor(0.95 if kind == "l1" else 0.8))

    def own_rate(self, encoder_rate: float) -> float:
        return HEAD_RATE

    def coefficients(self) -> tuple[Tensor, Tensor]:
        """w and b. Over the root of the dimensions, either phi sums to about 1 for two strangers."""
        slope = self.log_slope.exp()
        return -slope * self.factors / math.sqrt(self.dimensions), slope * self.boundary

    def logits(self, a: Tensor, b: Tensor) -> Tensor:
        if self.kind == "chi2":
            a, b = (torch.cat([side, -side], -1).relu() for side in (a, b))
        phi = (a - b).abs() if self.kind == "l1" else (a - b).square() / (a + b + EPSILON)
        weights, bias = self.coefficients()
        return phi @ weights + bias

    def measure(self, features: Tensor, labels: Tensor) -> Tensor:
        first, second = torch.triu_indices(len(labels), len(labels), 1, device=labels.device)
        embeddings, same = functional.normalize(features), labels[first] == labels[second]
        logits = self.logits(embeddings.index_select(0, first), embeddings.index_select(0, second))
        shares = 0.5 / torch.where(same, same.sum(), (~same).sum())
        cross_entropy = functional.binary_cross_entropy_with_logits(logits, same.float(), shares, reduction="sum")
        return cross_entropy + (self.factors - 1).square().sum() / (2 * WEIGHT_SPREAD**2 * self.pictures)

    def head(self) -> Head:
        weights, bias = self.coefficients()
        return Head(self.kind, weights.detach().cpu().numpy(), bias.item())

    def judge(self, embeddings: Floats, labels: Rows) -> dict[str, float]:
        """The equal error rate on held-out faces and, as the score, minus their cross-entropy."""
        genuine, impostor = pair_scores(self.head().logits(embeddings, embeddings), labels)
        cross_entropy = (np.logaddexp(0, -genuine).mean() + np.logaddexp(0, impostor).mean()) / 2
        return separation(genuine, impostor) | {"score": -float(cross_entropy)}


class FrozenHead(Recipe):
    """Trains only the head. `embeddings` has a row for each of the job's crops."""

    def __init__(self, job: Job, kind: HeadKind, embeddings: Floats) -> None:
        super().__init__()
        self.job, self.embeddings = job, embeddings
        self.criterion = PairLoss(kind, embeddings.shape[1], job.trained.pictures)
        rows, self.held_labels = validation_faces(job.held)
        self.held = embeddings[rows]
        self.error_before = separation(*pair_scores(self.held @ self.held.T, self.held_labels))["eer"]

    def identity(self) -> dict[str, object]:
        return self.job.identity() | {"head": self.criterion.kind}

    def start(self, device: torch.device) -> list[Optimizer]:
        self.device = device
        return [Adam(self.parameters(), self.job.settings.learning_rate or HEAD_RATE)]

    def updates(self, progress: float) -> Iterator[Update]:
        rows, labels = self.job.trained.draw(self.job.settings.batch_people, self.job.settings.batch_pictures)
        embeddings = torch.from_numpy(self.embeddings[rows.numpy()]).to(self.device)
        yield Update(self.optimizers, {"pairs": self.criterion(embeddings, labels.to(self.device))})

    def validate(self, folder: Path, step: int) -> dict[str, float]:
        return self.criterion.judge(self.held, self.held_labels)


class JointHead(Siamese):
    """Siamese training whose loss is the head's."""

    criterion: PairLoss

    def __init__(self, job: Job, kind: HeadKind) -> None:
        super().__init__(job, PairLoss(kind, 512, job.trained.pictures), {"head": kind})

    def judge(self, held: Floats) -> dict[str, float]:
        return self.criterion.judge(held, self.held_labels)


def train_head(
    source: Path,
    out: Path,
    kind: HeadKind,
    joint: bool,
    settings: Settings,
    models: Models = None,
    report: Report = print,
) -> Outcome | None:
    """From a folder of people, or a CSV, to a pack with a calibrated head. Only the main process gets the outcome."""
    if settings.from_scratch and not joint:
        raise MienError("an encoder with random weights has to be trained too: train the head jointly")
    job = open_job(source, out, settings, models, report)
    recipe, figures = job.run(lambda: JointHead(job, kind) if joint else FrozenHead(job, kind, _embeddings(job)))
    if not is_main_process():
        return None
    files = recipe.files(int(figures["step"])) if isinstance(recipe, JointHead) else files_of(job.parent)
    encoder = files["encoder"].spec
    data = recipe.criterion.head().to_bytes(encoder.sha256)
    head = new_file(f"head-{kind}.json", data, kind=kind, licence=encoder.licence, training_data=job.training_data)
    origin = "from scratch" if settings.from_scratch else f"on '{job.parent.name}'"
    description = f"A logistic head ({kind}) trained {origin}{', together with the encoder' if joint else ''}"
    return job.finish(description, files | {head_role(kind): head}, recipe.error_before, figures)


def _embeddings(job: Job) -> Floats:
    engine, crops = Engine(job.parent), job.trained.crops
    starts = range(0, len(crops), ENCODE_AT_ONCE)
    chunks = (crops[start : start + ENCODE_AT_ONCE] for start in with_progress(starts, "Encoding"))
    return np.concatenate([engine.encode(chunk).embeddings for chunk in chunks])
