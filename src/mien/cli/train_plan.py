"""The options and the ending that `mien train distill` and `mien train fan` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mien.cli.output import emit, say, table

if TYPE_CHECKING:
    from mien.training.workshop import Product

Faces = Annotated[
    Path, typer.Argument(metavar="FACES", help="A folder or CSV of sharp pictures with one main face each.")
]
HeldOut = Annotated[
    Path | None,
    typer.Option("--held-out", help="Faces to validate and calibrate on; a tenth of the people by default."),
]
Scenes = Annotated[Path | None, typer.Option("--scenes", help="A folder of whole pictures, with and without people.")]
Batch = Annotated[int | None, typer.Option("--batch", min=8, help="Pictures a step, for each process.")]
Licence = Annotated[str, typer.Option("--licence", help="The new weights' licence, for the manifest.")]
TrainingData = Annotated[str | None, typer.Option("--training-data", help="What the manifest says they trained on.")]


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
