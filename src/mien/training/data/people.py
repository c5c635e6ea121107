"""Labelled faces for training: aligned crops by person, split by people and drawn in P x K batches."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mien.arrays import Pixels
from mien.engine import Engine
from mien.evaluation.calibrating import FEWEST_PEOPLE as FEWEST_TO_CALIBRATE
from mien.files import labelled_pictures
from mien.packs.manifest import sha256
from mien.training.data.aligned import align_photos
from mien.training.errors import TrainingError
from mien.training.settings import Report

Rows = NDArray[np.intp]
Person = TypeVar("Person")

FEWEST_PEOPLE = 2
"""On each side of a split: a pair of one person's pictures needs someone else to be told from."""


@dataclass(frozen=True, eq=False)
class People:
    """Person i is `names[i]`, has label i, and owns `crops[rows[i]]`. Subsets share `crops`, which may be on disk."""

    crops: Pixels
    names: tuple[str, ...]
    rows: tuple[Rows, ...]

    @classmethod
    def of(cls, crops: Pixels, names: Iterable[str]) -> Self:
        """Group crops (N, 112, 112, 3) by the name that goes with each."""
        rows = defaultdict(list)
        for row, name in enumerate(names):
            rows[name].append(row)
        ordered = tuple(sorted(rows))
        return cls(crops, ordered, tuple(np.array(rows[name], np.intp) for name in ordered))

    def __len__(self) -> int:
        return len(self.names)

    @property
    def pictures(self) -> int:
        return sum(map(len, self.rows))

    def labelled(self) -> tuple[Rows, Rows]:
        """Every picture's row in `crops`, and its label."""
        return np.concatenate(self.rows), np.repeat(np.arange(len(self)), [len(own) for own in self.rows])

    def only(self, labels: Iterable[int], pictures: int | None = None) -> Self:
        """These people, labelled anew from 0, with at most so many pictures each, evenly spread over their own."""
        labels = list(labels)
        rows = [self.rows[label] for label in labels]
        if pictures is not None:
            rows = [own[np.linspace(0, len(own) - 1, min(pictures, len(own)), dtype=np.intp)] for own in rows]
        return replace(self, names=tuple(self.names[label] for label in labels), rows=tuple(rows))

    def split(self, share: float, seed: int) -> tuple[Self, Self]:
        """People to train on, and others held out: `share` of those who have two pictures or more.

        Whoever has one picture teaches little and is held out too, at the end, to serve as a stranger.
        """
        several = [label for label, own in enumerate(self.rows) if len(own) > 1]
        single = [label for label, own in enumerate(self.rows) if len(own) == 1]
        found = f"{len(several)} of the {len(self)} people have more than one usable picture"
        held = hold_out(several, share, seed, f"there is only one person, {self.names[0]}" if len(self) == 1 else found)
        return self.only(sorted(set(several) - set(held))), self.only(held + single)

    def draw(self, people: int, pictures: int) -> tuple[Tensor, Tensor]:
        """The rows and labels of P people x K pictures, person by person, drawn with torch's generator.

        A picture repeats only where its person has fewer than K.
        """
        labels = torch.randperm(len(self))[:people]
        owned = [self.rows[label] for label in labels.tolist()]
        rows = np.concatenate([np.resize(own[torch.randperm(len(own)).numpy()], pictures) for own in owned])
        return torch.from_numpy(rows), labels.repeat_interleave(pictures)

    def batch(self, people: int, pictures: int, device: torch.device) -> tuple[Tensor, Tensor]:
        """The crops, uint8 (P K, 112, 112, 3), and the labels of one `draw`."""
        rows, labels = self.draw(people, pictures)
        crops = torch.from_numpy(self.crops[rows.numpy()])
        return crops.to(device, non_blocking=True), labels.to(device, non_blocking=True)

    def fingerprint(self) -> str:
        """Changes when any crop does, or who it belongs to."""
        digest = hashlib.sha256()
        for own in self.rows:
            digest.update(hashlib.sha256(self.crops[own].data).digest())
        return digest.hexdigest()[:16]


def hold_out(people: Sequence[Person], share: float, seed: int, found: str) -> list[Person]:
    """A random `share` of `people`. A small set gives up to half, so that calibration has enough.

    `found` says what there is, for the error where they are too few.
    """
    if len(people) < 2 * FEWEST_PEOPLE:
        raise TrainingError(
            f"{found}; training needs {2 * FEWEST_PEOPLE} people or more, of whom {FEWEST_PEOPLE} are held out"
        )
    fewest = min(FEWEST_TO_CALIBRATE, len(people) // 2)
    count = min(max(round(share * len(people)), fewest), len(people) - FEWEST_PEOPLE)
    return [people[index] for index in np.random.default_rng(seed).permutation(len(people))[:count]]


def load_people(source: Path, engine: Engine | None, cache: Path, report: Report) -> People:
    """Read a folder with one folder a person, or a CSV. Without an `engine`, the pictures are aligned crops already.

    Crops are kept under `cache` for the next run. Each picture that is left out is named to `report`.
    """
    pairs = labelled_pictures(source)
    folder = cache / sha256(os.fsencode(source.resolve()))[:16]
    aligned = align_photos([photo for _, photo in pairs], engine, folder)
    for problem in filter(None, aligned.problems):
        report(f"left out: {problem}")
    names = [name for (name, _), problem in zip(pairs, aligned.problems, strict=True) if problem is None]
    if not names:
        raise TrainingError(f"{source}: none of its {len(pairs)} pictures has a usable face")
    return People.of(aligned.crops, names)
