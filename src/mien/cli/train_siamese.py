"""mien train siamese"""

from typing import Annotated

import typer

from mien.cli import options, train_options
from mien.cli.output import say
from mien.cli.train_outcome import show_outcome
from mien.errors import needs_extra
from mien.training.settings import LossName, LossSettings, Mining, Settings


def command(
    source: train_options.Labelled,
    out: train_options.Out,
    loss: Annotated[LossName, typer.Option(help="What teaches the encoder identity.")] = LossSettings.name,
    mining: Annotated[Mining, typer.Option(help="Which triplets of a batch count.")] = LossSettings.mining,
    squared: Annotated[bool, typer.Option("--squared/--plain", help="The triplet loss's distance.")] = True,
    margin: Annotated[float | None, typer.Option(min=0, help="The loss's margin; its paper's by default.")] = None,
    steps: train_options.Steps = None,
    minutes: train_options.Minutes = None,
    from_scratch: train_options.FromScratch = False,
    learning_rate: train_options.LearningRate = None,
    anchor: train_options.Anchor = Settings.anchor,
    hold_out: train_options.HoldOut = Settings.hold_out,
    batch_people: train_options.BatchPeople = Settings.batch_people,
    batch_pictures: train_options.BatchPictures = Settings.batch_pictures,
    seed: train_options.Seed = Settings.seed,
    aligned: train_options.Aligned = False,
    cache: train_options.Cache = None,
    models: options.Models = None,
    as_json: options.Json = False,
) -> None:
    """Tune the encoder on your own people, or train one from scratch, and end in a calibrated pack."""
    criterion = LossSettings(loss, margin, mining, squared)
    settings = Settings(
        steps,
        minutes,
        seed,
        learning_rate,
        from_scratch,
        anchor,
        hold_out,
        batch_people,
        batch_pictures,
        aligned,
        cache,
    )
    with needs_extra("train"):
        from mien.training.siamese import train_siamese

    show_outcome(train_siamese(source, out, criterion, settings, models, say), as_json)
