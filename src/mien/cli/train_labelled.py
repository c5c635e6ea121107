"""The options and the ending that `mien train siamese` and `mien train head` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mien.cli import train_options
from mien.cli.groups import Group
from mien.cli.output import report
from mien.training.settings import Settings

if TYPE_CHECKING:
    from mien.training.job import Outcome

Source = Annotated[
    Path, typer.Argument(metavar="FOLDER", help="A folder with one folder of photos a person, or a CSV of both.")
]


def _settings(
    steps: train_options.Steps = None,
    minutes: train_options.Minutes = None,
    seed: train_options.Seed = Settings.seed,
    learning_rate: train_options.LearningRate = None,
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="Start from random weights, not the pack's encoder.")
    ] = False,
    anchor: Annotated[
        float, typer.Option(min=0, help="How strongly embeddings are held near the starting encoder's.")
    ] = Settings.anchor,
    hold_out: Annotated[
        float, typer.Option(min=0, max=1, help="The share of people kept for validation and calibration.")
    ] = Settings.hold_out,
    batch_people: Annotated[
        int, typer.Option(min=2, help="P: people in a batch, for each process.")
    ] = Settings.batch_people,
    batch_pictures: Annotated[
        int, typer.Option(min=2, help="K: pictures of each person in a batch.")
    ] = Settings.batch_pictures,
    aligned: Annotated[
        bool, typer.Option("--aligned", help="The pictures are aligned square crops: skip detection.")
    ] = False,
    cache: train_options.Cache = None,
) -> Settings:
    return Settings(**locals())


SettingsOptions = Annotated[Settings, Group(_settings)]


def show_outcome(outcome: "Outcome | None", as_json: bool, flags: str = "") -> None:
    """Of several processes, only the main one has an outcome. `flags` are what else it takes to use the pack."""
    if outcome is None:
        return
    text = (
        f"Equal error rate on {outcome.held_out_people:,} held-out people: {outcome.error_before:.2%} at the start, "
        f"{outcome.error_after:.2%} at step {outcome.step:,}. Use it with --models {outcome.pack.folder}{flags}"
    )
    report(as_json, vars(outcome) | {"pack": str(outcome.pack.folder)}, text)
