"""mien train siamese"""

from typing import Annotated

import typer

from mien.cli import options, train_labelled, train_options
from mien.cli.groups import with_groups
from mien.cli.output import say
from mien.errors import needs_extra
from mien.training.settings import LossName, LossSettings, Mining


@with_groups
def command(
    source: train_labelled.Source,
    out: train_options.Out,
    loss: Annotated[LossName, typer.Option(help="What teaches the encoder identity.")] = LossSettings.name,
    mining: Annotated[Mining, typer.Option(help="Which triplets of a batch count.")] = LossSettings.mining,
    squared: Annotated[bool, typer.Option("--squared/--plain", help="The triplet loss's distance.")] = True,
    margin: Annotated[float | None, typer.Option(min=0, help="The loss's margin; its paper's by default.")] = None,
    *,
    settings: train_labelled.SettingsOptions,
    models: options.Models = None,
    as_json: options.Json = False,
) -> None:
    """Tune the encoder on your own people, or train one from scratch, and end in a calibrated pack."""
    criterion = LossSettings(loss, margin, mining, squared)
    with needs_extra("train"):
        from mien.training.siamese import train_siamese

    train_labelled.show_outcome(train_siamese(source, out, criterion, settings, models, say), as_json)
