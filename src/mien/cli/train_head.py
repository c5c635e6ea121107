"""mien train head"""

from typing import Annotated

import typer

from mien.cli import options, train_options
from mien.cli.output import say
from mien.cli.train_outcome import show_outcome
from mien.errors import needs_extra
from mien.matching.heads import HeadKind
from mien.training.settings import Settings


def command(
    source: train_options.Labelled,
    out: train_options.Out,
    kind: Annotated[HeadKind, typer.Option(help="The features of a pair: |a - b|, or chi-square.")] = "l1",
    joint: Annotated[bool, typer.Option("--joint", help="Train the encoder too; it is frozen by default.")] = False,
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
    """Train a logistic head that scores pairs in place of the cosine, and end in a calibrated pack."""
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
        from mien.training.head import train_head

    show_outcome(train_head(source, out, kind, joint, settings, models, say), as_json, f" --head {kind}")
