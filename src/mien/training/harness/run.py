"""The one way from faces to a pack: check the output, load the faces, train stages, replace files, calibrate, write."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import torch

from mien.evaluation.calibrating import write_calibrated_pack
from mien.packs.manifest import Pack, sha256
from mien.packs.roles import ROUTER, ROUTER_WEIGHTS, roles_on
from mien.packs.writing import check_free, files_of
from mien.training.data.faces import CorpusFaces, LabelledFaces
from mien.training.harness.loop import Schedule, train
from mien.training.harness.processes import Processes
from mien.training.harness.recipe import AnyRecipe
from mien.training.networks.export import Provenance, encoder_files
from mien.training.networks.router import RoutedEncoder, TrainableEncoder
from mien.training.settings import CorpusSettings, Report, Settings

VALIDATIONS = 12
PATIENCE = 4
CALIBRATION_PEOPLE, CALIBRATION_PICTURES = 5_000, 10_000

Faces = TypeVar("Faces", bound=LabelledFaces | CorpusFaces)


@dataclass(frozen=True)
class Stage:
    """One turn of the loop, with the length, batch and peak learning rate that it has unless the settings give one."""

    name: str
    steps: int
    batch: int
    rate: float
    warm_up: float = Schedule.warm_up
    stops_early: bool = False
    """Whether the held-out score chooses the step, where the settings give none."""


@dataclass(frozen=True)
class Outcome:
    pack: Pack
    stages: dict[str, dict[str, float]]
    """Each stage's figures on held-out faces, with its "step" and "seconds"."""


class Run(Generic[Faces]):
    """Makes the pack `out` from `parent`. Of several processes, only the main one reports and writes the pack."""

    def __init__(
        self,
        out: Path,
        parent: Pack,
        settings: Settings | CorpusSettings,
        load_faces: Callable[[Path, Report], Faces],
        report: Report = print,
    ) -> None:
        """`load_faces` takes the cache's folder and where to report the pictures that it leaves out."""
        check_free(out)
        self.out, self.parent, self.settings = out, parent, settings
        self.report: Report = report if Processes().is_main else lambda _: None
        self.folder = Path(f"{out.resolve()}.run")
        self.cache = settings.cache or self.folder.with_name("aligned-faces")
        self.faces = faces = load_faces(self.cache, self.report)
        self.report(f"training on {faces.description}; the faces are kept in {self.cache}")
        self.files = files_of(parent)
        """The new pack as it stands."""
        self.provenance = Provenance(faces.description)
        if isinstance(settings, CorpusSettings):
            self.provenance = Provenance(settings.training_data or faces.description, settings.licence)
        start = sha256("".join(sorted(spec.sha256 for spec in parent.files.values())).encode())[:16]
        self.identity: dict[str, object] = {"data": faces.fingerprint(), "starting pack": start}
        """What a checkpoint must share with this run to be resumed. A command adds its own choices."""
        self.figures: dict[str, dict[str, float]] = {}
        self._in_parents_space = True

    def train(self, stage: Stage, make_recipe: Callable[[int, float], AnyRecipe]) -> AnyRecipe:
        """Train one stage, or resume it. `make_recipe` takes the batch and the learning rate."""
        settings = self.settings
        steps = settings.steps or (None if settings.minutes and not stage.stops_early else stage.steps)
        validate_every = max(steps // VALIDATIONS, 25) if steps else 1000
        patience = PATIENCE if stage.stops_early and not settings.steps else None
        schedule = Schedule(steps, settings.minutes, validate_every, patience, stage.warm_up, settings.seed)
        batch, rate = settings.batch or stage.batch, settings.learning_rate or stage.rate
        identity = self.identity | {"batch": batch, "learning rate": rate}
        folder = self.folder / stage.name
        recipe, self.figures[stage.name] = train(lambda: make_recipe(batch, rate), schedule, folder, identity)
        return recipe

    def replace_encoder(self, encoder: TrainableEncoder, kind: str, same_space: bool, keep: Iterable[str] = ()) -> None:
        """Whatever was fitted to the old encoder goes with it; some files can stay if the embedding space does."""
        kept = (*roles_on("detector", "space"), *keep) if same_space else roles_on("detector")
        if isinstance(encoder, RoutedEncoder):
            kept += ROUTER, ROUTER_WEIGHTS
        self.files = {role: new for role, new in self.files.items() if role in kept}
        torch.manual_seed(self.settings.seed)
        self.files |= encoder_files(encoder, self.faces.range_samples(), self.provenance, kind)
        self._in_parents_space &= same_space

    def finish(self, description: str) -> Outcome | None:
        """Calibrate on the held-out people and write the pack."""
        if not Processes().is_main:
            return None
        held = self.faces.held_people
        people = min(len(held), CALIBRATION_PEOPLE)
        rows, labels = held.only(range(people), CALIBRATION_PICTURES // people).labelled()
        self.report(f"calibrating on {len(rows):,} pictures of {people:,} held-out people")
        crops, parent = np.asarray(held.crops[rows]), self.parent if self._in_parents_space else None
        pack, notes = write_calibrated_pack(self.out, description, self.files, crops, labels.tolist(), parent)
        for note in notes:
            self.report(note)
        return Outcome(pack, self.figures)
