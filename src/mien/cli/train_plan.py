"""The options and the ending that `mien train distill` and `mien train fan` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mien.cli import train_options
from mien.cli.groups import Group
from mien.cli.output import emit, say, table
from mien.training.plans import Plan

if TYPE_CHECKING:
    from mien.training.workshop import Product


def _plan(
    faces: Annotated[
        Path, typer.Argument(metavar="FACES", help="A folder or CSV of sharp pictures with one main face each.")
    ],
    out: train_options.Out,
    held_out: Annotated[
        Path | None, typer.Option(help="Faces to validate and calibrate on; a tenth of the people by default.")
    ] = None,
    scenes: Annotated[Path | None, typer.Option(help="A folder of whole pictures, with and without people.")] = None,
    steps: train_options.Steps = None,
    minutes: train_options.Minutes = None,
    batch: Annotated[int | None, typer.Option(min=8, help="Pictures a step, for each process.")] = None,
    learning_rate: train_options.LearningRate = None,
    seed: train_options.Seed = Plan.seed,
    cache: train_options.Cache = None,
    licence: Annotated[str, typer.Option(help="The new weights' licence, for the manifest.")] = Plan.licence,
    training_data: Annotated[str | None, typer.Option(help="What the manifest says they trained on.")] = None,
) -> Plan:
    return Plan(**locals())


PlanOptions = Annotated[Plan, Group(_plan)]


def show_product(product: "Product | None", as_json: bool) -> None:
    if product is None:
        return
    for note in product.notes:
        say(note)
    if as_json:
        emit({"pack": str(product.pack.folder), "stages": product.figures})
        return
    rows = [(stage, name, f"{value:.4g}") for stage, each in product.figures.items() for name, value in each.items()]
    table(["Stage", "On held-out faces", "Value"], rows)
    print(f"Use it with --models {product.pack.folder}")
