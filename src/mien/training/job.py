"""What training on labelled faces does around the loop: from photos to people, and on to a calibrated pack."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mien.engine import Engine
from mien.evaluation.calibrating import write_calibrated_pack
from mien.packs.manifest import Pack
from mien.packs.sources import load_pack
from mien.packs.writing import NewFile, check_free
from mien.training.loop import Schedule, is_main_process, run_folder, train
from mien.training.people import People, load_people
from mien.training.recipe import AnyRecipe
from mien.training.settings import Settings

Models = str | os.PathLike[str] | Pack | None
Report = Callable[[str], None]

TUNING_PASSES, SCRATCH_PASSES = 8, 60
FEWEST_STEPS, MOST_STEPS = 150, 100_000
VALIDATIONS = 12
PATIENCE = 4
CALIBRATION_PEOPLE, CALIBRATION_PICTURES = 5_000, 10_000


@dataclass(frozen=True)
class Outcome:
    """A finished run. The error rates are equal error rates on held-out people."""

    pack: Pack
    step: int
    """The step whose weights the pack holds."""
    seconds: float
    error_before: float
    """Under the starting encoder's cosine."""
    error_after: float
    trained_people: int
    held_out_people: int


@dataclass(frozen=True)
class Job:
    out: Path
    settings: Settings
    parent: Pack
    trained: People
    held: People
    report: Report

    @property
    def training_data(self) -> str:
        """For the manifest, which may be shared, and so names nobody."""
        return f"{self.trained.pictures:,} pictures of {len(self.trained):,} people"

    def identity(self) -> dict[str, object]:
        start = None if self.settings.from_scratch else self.parent.spec("encoder").sha256[:16]
        return self.settings.identity() | {"data": self.trained.fingerprint(), "starting encoder": start}

    def run(self, make_recipe: Callable[[], AnyRecipe]) -> tuple[AnyRecipe, dict[str, float]]:
        """Train for the steps asked for or else, unless validation stops it sooner, for some passes over the data."""
        settings = self.settings
        passes = SCRATCH_PASSES if settings.from_scratch else TUNING_PASSES
        batches = self.trained.pictures // (settings.batch_people * settings.batch_pictures)
        steps = settings.steps or min(max(passes * batches, FEWEST_STEPS), MOST_STEPS)
        patience = None if settings.steps else PATIENCE
        every = max(steps // VALIDATIONS, 25)
        schedule = Schedule(steps, settings.minutes, every, patience, warm_up=0.05, seed=settings.seed)
        return train(make_recipe, schedule, run_folder(self.out))

    def finish(
        self, description: str, files: Mapping[str, NewFile], before: float, figures: Mapping[str, float]
    ) -> Outcome:
        """Calibrate on the held-out people and write the pack."""
        people = min(len(self.held), CALIBRATION_PEOPLE)
        rows, labels = self.held.only(range(people), CALIBRATION_PICTURES // people).labelled()
        self.report(f"calibrating on {len(rows):,} pictures of {people:,} held-out people")
        parent = None if self.settings.from_scratch else self.parent
        crops = np.asarray(self.held.crops[rows])
        pack, notes = write_calibrated_pack(self.out, description, files, crops, labels.tolist(), parent)
        for note in notes:
            self.report(note)
        if figures["eer"] > before:
            self.report("warning: on the held-out people, the result is worse than what it started from")
        step, seconds = int(figures["step"]), figures["seconds"]
        return Outcome(pack, step, seconds, before, figures["eer"], len(self.trained), len(self.held))


def open_job(source: Path, out: Path, settings: Settings, models: Models, report: Report) -> Job:
    """Align the photos and hold people out. Of several processes, only the main one reports."""
    check_free(out)
    parent = load_pack(models)
    report = report if is_main_process() else lambda _: None
    cache = settings.cache or run_folder(out).with_name("aligned-faces")
    people = load_people(source, None if settings.aligned else Engine(parent), cache, report)
    job = Job(out, settings, parent, *people.split(settings.hold_out, settings.seed), report)
    report(f"training on {job.training_data}, with {len(job.held):,} more held out; the aligned faces are in {cache}")
    return job
