"""A run's faces, split by people. Tuning holds aligned crops; distillation and FAN warp faces, and hold a corpus."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch

from mien.arrays import Pixels
from mien.engine import Engine
from mien.packs.manifest import Pack
from mien.training.data.augment import varied
from mien.training.data.corpus import PORTRAITS, SCENES, Corpus, load_corpus, portraits_in
from mien.training.data.people import People, hold_out, load_people
from mien.training.data.portraits import Portraits
from mien.training.data.views import camera_views
from mien.training.networks.blocks import to_floats, to_pixels
from mien.training.settings import CorpusSettings, Report, Settings
from mien.vision.alignment import TEMPLATE

RANGE_SAMPLES = 128
MOST_VALIDATED = 1000
CORPUS_HOLD_OUT = 0.1
ONE_SPACE = 0.4


@dataclass(frozen=True)
class LabelledFaces:
    trained: People
    held_people: People

    @classmethod
    def load(cls, source: Path, settings: Settings, detector: Pack, cache: Path, report: Report) -> Self:
        people = load_people(source, None if settings.aligned else Engine(detector), cache, report)
        return cls(*people.split(settings.hold_out, settings.seed))

    @property
    def description(self) -> str:
        """For the manifest, which may be shared, and so names nobody."""
        return f"{self.trained.pictures:,} pictures of {len(self.trained):,} people"

    def fingerprint(self) -> str:
        return self.trained.fingerprint()

    def range_samples(self) -> Pixels:
        """Crops that set an encoder's int8 ranges. Most are varied, to suit more than the user's camera."""
        crops, _ = self.trained.batch(RANGE_SAMPLES // 4, 2, torch.device("cpu"))
        return torch.cat([crops, to_pixels(varied(crops, len(crops) // 2))]).numpy()


@dataclass(frozen=True)
class CorpusFaces:
    train: Corpus
    held_out: Corpus
    scenes: Corpus | None = None

    @classmethod
    def load(cls, source: Path, settings: CorpusSettings, detector: Pack, cache: Path, report: Report) -> Self:
        engine = Engine(detector)
        scenes = load_corpus(settings.scenes, SCENES, engine, cache, report) if settings.scenes else None
        everyone = load_corpus(source, PORTRAITS, engine, cache, report)
        if settings.held_out:
            return cls(everyone, load_corpus(settings.held_out, PORTRAITS, engine, cache, report), scenes)
        people = np.unique(everyone.names).tolist()
        found = f"{source}: has faces of {len(people)} people"
        held = np.isin(everyone.names, hold_out(people, CORPUS_HOLD_OUT, settings.seed, found))
        return cls(everyone.take_portraits(~held), everyone.take_portraits(held), scenes)

    @property
    def description(self) -> str:
        return f"{len(self.train.names):,} model-labelled faces"

    def fingerprint(self) -> str:
        return self.train.fingerprint()

    def portraits(self, device: torch.device, with_scenes: bool = True) -> Portraits:
        return Portraits(self.train, device, portraits_in(self.scenes) if self.scenes and with_scenes else None)

    def validation_pictures(self, device: torch.device) -> torch.Tensor:
        return to_floats(torch.from_numpy(self.held_people.crops[:MOST_VALIDATED]).to(device))

    @cached_property
    def held_people(self) -> People:
        portraits = Portraits(self.held_out, torch.device("cpu"))
        crops = [to_pixels(portraits.real(batch)).numpy() for batch in torch.arange(portraits.count).split(256)]
        return People.of(np.concatenate(crops), self.held_out.names.tolist())

    @property
    def sharp_samples(self) -> Pixels:
        return self.held_people.crops[:RANGE_SAMPLES]

    def range_samples(self) -> Pixels:
        sharp = to_floats(torch.from_numpy(self.sharp_samples))
        views, _ = camera_views(sharp, np.tile(TEMPLATE, (len(sharp), 1, 1)))
        return np.concatenate([self.sharp_samples, to_pixels(views).numpy()])

    def in_one_space(self, one: Pack, other: Pack) -> bool:
        """Whether two packs' embeddings of these faces can be compared, or mixed."""
        ours, theirs = (Engine(pack).embed(self.sharp_samples[:16]) for pack in (one, other))
        return ours.shape == theirs.shape and bool(np.vecdot(ours, theirs).mean() >= ONE_SPACE)
