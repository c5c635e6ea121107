"""What distillation and FAN do around the loop: load the corpora, run stages in turn, and end in a calibrated pack."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from mien.arrays import Pixels
from mien.engine import Engine
from mien.errors import MienError
from mien.evaluation.calibrating import write_calibrated_pack
from mien.packs.manifest import Pack
from mien.packs.roles import SHARP_ENCODER, roles_on
from mien.packs.writing import check_free, files_of
from mien.training.augment import scale_augmented
from mien.training.corpus import PORTRAITS, SCENES, Corpus, load_corpus, portraits_in
from mien.training.export import Provenance, encoder_files, fine_encoder_file
from mien.training.loop import Schedule, is_main_process, run_folder, train
from mien.training.networks.blocks import to_floats, to_pixels
from mien.training.networks.encoder import FaceEncoder
from mien.training.networks.fine import FineEncoder
from mien.training.plans import Plan
from mien.training.portraits import Portraits, TrainingFaces
from mien.training.recipe import AnyRecipe

MOST_HELD_OUT = 1000
RANGE_SAMPLES = 128
ONE_SPACE = 0.4


@dataclass(frozen=True)
class Defaults:
    """A stage's length, batch and peak learning rate, where the plan gives none."""

    steps: int
    batch: int
    rate: float


@dataclass(frozen=True)
class Product:
    pack: Pack
    figures: dict[str, dict[str, float]]
    """Each stage's last validation."""
    notes: list[str]


class Workshop:
    """`files` is the new pack as it stands. It starts as `parent`'s; `labeller`'s detector labels the pictures."""

    def __init__(self, plan: Plan, parent: Pack, labeller: Pack) -> None:
        check_free(plan.out)
        self.plan, self.files = plan, files_of(parent)
        self._parent: Pack | None = parent
        self._engine = Engine(labeller)
        self.cache = plan.cache or run_folder(plan.out).with_name("aligned-faces")
        self._figures: dict[str, dict[str, float]] = {}
        self.scenes = None if plan.scenes is None else load_corpus(plan.scenes, SCENES, self._engine, self.cache)
        everyone = self.portraits(plan.faces)
        trained, held_out = (everyone, self.portraits(plan.held_out)) if plan.held_out else _split(everyone, plan)
        self._calibration_faces = held_out
        few = held_out.take_portraits(np.arange(min(len(held_out.names), MOST_HELD_OUT)))
        self.faces = TrainingFaces(trained, few, self.scenes and portraits_in(self.scenes))
        starts = {role: new.spec.sha256[:16] for role, new in self.files.items() if role in ("detector", "encoder")}
        self.identity: dict[str, object] = {"data": trained.fingerprint(), "starting pack": starts}
        """What a checkpoint must share with this run to be resumed. A recipe's own choices are added to it."""
        self.provenance = Provenance(plan.training_data or f"{len(trained.names):,} model-labelled faces", plan.licence)

    def portraits(self, source: Path) -> Corpus:
        return load_corpus(source, PORTRAITS, self._engine, self.cache)

    def run(self, stage: str, defaults: Defaults, make_recipe: Callable[[int, float], AnyRecipe]) -> AnyRecipe:
        """Train one stage, or resume it. `make_recipe` takes the batch and the learning rate."""
        plan = self.plan
        steps = plan.steps or (None if plan.minutes else defaults.steps)
        schedule = Schedule(steps, plan.minutes, max(steps // 10, 50) if steps else 1000, seed=plan.seed)
        batch, rate = plan.batch or defaults.batch, plan.learning_rate or defaults.rate
        folder = run_folder(plan.out) / stage
        identity = self.identity | {"batch": batch, "learning rate": rate}
        recipe, self._figures[stage] = train(lambda: make_recipe(batch, rate), schedule, folder, identity)
        return recipe

    @cached_property
    def crops(self) -> Pixels:
        """The held-out faces, aligned."""
        portraits = Portraits(self._calibration_faces, torch.device("cpu"))
        batches = torch.arange(portraits.count).split(256)
        return np.concatenate([to_pixels(portraits.real(batch)).numpy() for batch in batches])

    def share_a_space(self, one: Pack, other: Pack) -> bool:
        """Whether two packs' embeddings can be compared, or mixed."""
        ours, theirs = (Engine(pack).embed(self.crops[:16]) for pack in (one, other))
        return ours.shape == theirs.shape and bool(np.vecdot(ours, theirs).mean() >= ONE_SPACE)

    def drop(self, roles: Iterable[str]) -> None:
        for role in list(roles):
            self.files.pop(role, None)

    def replace_encoder(self, encoder: FaceEncoder, kind: str, same_space: bool) -> None:
        """Whatever was fitted to the old encoder goes with it; some parts can stay if the embedding space does."""
        torch.manual_seed(self.plan.seed)
        sharp = self.crops[:RANGE_SAMPLES]
        samples = np.concatenate([sharp, to_pixels(scale_augmented(to_floats(torch.from_numpy(sharp)))).numpy()])
        kept = roles_on("detector", "space") if same_space else roles_on("detector")
        self.drop(role for role in self.files if role not in kept)
        self.files |= encoder_files(encoder, samples, self.provenance, kind)
        self._parent = self._parent if same_space else None

    def add_fine_encoder(self, encoder: FineEncoder) -> None:
        self.files[SHARP_ENCODER] = fine_encoder_file(encoder, self.crops[:RANGE_SAMPLES], self.provenance)

    def finish(self, description: str) -> Product | None:
        """Of several processes, only the main one writes the pack and gets the product."""
        if not is_main_process():
            return None
        people = self._calibration_faces.names.tolist()
        pack, notes = write_calibrated_pack(self.plan.out, description, self.files, self.crops, people, self._parent)
        return Product(pack, self._figures, notes)


def _split(everyone: Corpus, plan: Plan) -> tuple[Corpus, Corpus]:
    people = np.random.default_rng(plan.seed).permutation(np.unique(everyone.names))
    if len(people) < 4:
        raise MienError(f"{plan.faces}: has faces of {len(people)} people; training and validation need 4 or more")
    held = np.isin(everyone.names, people[: max(2, len(people) // 10)])
    return everyone.take_portraits(~held), everyone.take_portraits(held)
