"""`mien train siamese` and `head`: labelled photos in, a pack with a new encoder or a head for pairs out."""

import os
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from mien.arrays import Floats, Pixels
from mien.engine import Engine
from mien.errors import MienError
from mien.matching.heads import HeadKind, head_role
from mien.packs.manifest import Pack
from mien.packs.sources import load_pack
from mien.progress import with_progress
from mien.training.data.faces import LabelledFaces
from mien.training.harness.run import Outcome, Run, Stage
from mien.training.networks.export import Provenance
from mien.training.recipes.head import HEAD_RATE, FrozenHead, JointHead
from mien.training.recipes.losses import make_loss
from mien.training.recipes.separation import AnyLabelledRecipe
from mien.training.recipes.siamese import Siamese
from mien.training.settings import LossSettings, Report, Settings

Models = str | os.PathLike[str] | Pack | None

TUNING_RATE, SCRATCH_RATE = 5e-4, 1e-3
TUNING_PASSES, SCRATCH_PASSES = 8, 60
FEWEST_STEPS, MOST_STEPS = 150, 100_000
ENCODE_AT_ONCE = 256
STAGE = "labelled"


def train_siamese(
    source: Path, out: Path, loss: LossSettings, settings: Settings, models: Models = None, report: Report = print
) -> Outcome | None:
    """From a folder of people, or a CSV, to a calibrated pack at `out`. Only the main process gets the outcome."""
    parent = load_pack(models)
    run = Run(out, parent, settings, partial(LabelledFaces.load, source, settings, parent), report)
    run.identity |= asdict(loss)

    def make(rate: float) -> Siamese:
        return Siamese(run.faces, settings, parent, make_loss(people=len(run.faces.trained), **asdict(loss)), rate)

    _take_encoder(run, train_on_people(run, settings, make))
    origin = "trained from scratch" if settings.from_scratch else f"tuned from '{parent.name}'"
    return run.finish(f"An encoder {origin} with the {loss.name} loss")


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
    parent = load_pack(models)
    run = Run(out, parent, settings, partial(LabelledFaces.load, source, settings, parent), report)
    run.identity["head"] = kind
    if joint:
        recipe = train_on_people(run, settings, partial(JointHead, run.faces, settings, parent, kind))
        _take_encoder(run, recipe)
        head = recipe.criterion.head()
    else:
        make = partial(FrozenHead, run.faces, settings, kind, _embeddings(Engine(parent), run.faces.trained.crops))
        head = train_on_people(run, settings, make, HEAD_RATE).criterion.head()
    encoder = run.files["encoder"].spec
    provenance = Provenance(run.faces.description, encoder.licence)
    run.files[head_role(kind)] = provenance.file(f"head-{kind}.json", head.to_bytes(encoder.sha256), kind)
    origin = "from scratch" if settings.from_scratch else f"on '{parent.name}'"
    return run.finish(f"A logistic head ({kind}) trained {origin}{', together with the encoder' if joint else ''}")


def train_on_people(
    run: Run[LabelledFaces], settings: Settings, make: Callable[[float], AnyLabelledRecipe], rate: float | None = None
) -> AnyLabelledRecipe:
    """The one stage of a run on labelled faces: some passes over them, unless validation stops it sooner."""
    passes, encoder_rate = (SCRATCH_PASSES, SCRATCH_RATE) if settings.from_scratch else (TUNING_PASSES, TUNING_RATE)
    steps = min(max(passes * (run.faces.trained.pictures // settings.batch), FEWEST_STEPS), MOST_STEPS)
    run.identity |= asdict(settings) | {"cache": None}
    stage = Stage(STAGE, steps, settings.batch, rate or encoder_rate, warm_up=0.05, stops_early=True)
    recipe = run.train(stage, lambda _, rate: make(rate))
    figures = run.figures[STAGE]
    figures |= {"eer_before": recipe.error_before, "trained_people": len(run.faces.trained)}
    figures["held_out_people"] = len(run.faces.held_people)
    if figures["eer"] > recipe.error_before:
        run.report("warning: on the held-out people, the result is worse than what it started from")
    return recipe


def _take_encoder(run: Run[LabelledFaces], recipe: Siamese) -> None:
    if not recipe.original:
        run.replace_encoder(recipe.fused_encoder(), "arcface", same_space=False)
    elif run.figures[STAGE]["step"] == 0:
        run.report("no step did better on the held-out people, so the pack keeps the starting encoder")
    else:
        start = run.parent.spec("encoder")
        run.provenance = Provenance(f"{start.training_data}; then tuned on {run.faces.description}", start.licence)
        run.replace_encoder(recipe.encoder, start.kind, same_space=True)


def _embeddings(engine: Engine, crops: Pixels) -> Floats:
    starts = with_progress(range(0, len(crops), ENCODE_AT_ONCE), "Encoding")
    return np.concatenate([engine.encode(crops[start : start + ENCODE_AT_ONCE]).embeddings for start in starts])
