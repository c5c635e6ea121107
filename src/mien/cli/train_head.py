"""mien train head"""

from typing import Annotated

import typer

from mien.cli import options, train_labelled, train_options
from mien.cli.groups import with_groups
from mien.cli.output import say
from mien.errors import needs_extra
from mien.matching.heads import HeadKind


@with_groups
def command(
    source: train_labelled.Source,
    out: train_options.Out,
    kind: Annotated[HeadKind, typer.Option(help="The features of a pair: |a - b|, or chi-square.")] = "l1",
    joint: Annotated[bool, typer.Option("--joint", help="Train the encoder too; it is frozen by default.")] = False,
    *,
    settings: train_labelled.SettingsOptions,
    models: options.Models = None,
    as_json: options.Json = False,
) -> None:
    """Train a logistic head that scores pairs in place of the cosine, and end in a calibrated pack."""
    with needs_extra("train"):
        from mien.training.head import train_head

    train_labelled.show_outcome(train_head(source, out, kind, joint, settings, models, say), as_json, f" --head {kind}")
