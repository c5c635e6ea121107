"""mien train distill"""

from typing import Annotated

import typer

from mien.cli import options, train_options, train_plan
from mien.errors import needs_extra
from mien.packs.sources import load_pack
from mien.training.plans import Plan


def command(
    faces: train_plan.Faces,
    out: train_options.Out,
    teacher: Annotated[str, typer.Option(help="The pack to learn from.")],
    parts: Annotated[str, typer.Option(help="What to train, with commas between.")] = "detector,encoder",
    start: Annotated[str | None, typer.Option(help="A pack to go on from, in place of random weights.")] = None,
    scenes: train_plan.Scenes = None,
    held_out: train_plan.HeldOut = None,
    steps: train_options.Steps = None,
    minutes: train_options.Minutes = None,
    batch: train_plan.Batch = None,
    learning_rate: train_options.LearningRate = None,
    seed: train_options.Seed = Plan.seed,
    cache: train_options.Cache = None,
    licence: train_plan.Licence = Plan.licence,
    training_data: train_plan.TrainingData = None,
    as_json: options.Json = False,
) -> None:
    """Teach mien's own fast detector and encoder from another pack. The pictures need no labels."""
    plan = Plan(faces, out, held_out, scenes, steps, minutes, batch, learning_rate, seed, cache, licence, training_data)
    with needs_extra("train"):
        from mien.training.distill.stages import distill

    product = distill(plan, load_pack(teacher), parts.split(","), load_pack(start) if start else None)
    train_plan.show_product(product, as_json)
