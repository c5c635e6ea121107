"""mien train distill"""

from pathlib import Path
from typing import Annotated

import typer

from mien.cli import options, train_plan
from mien.cli.groups import with_groups
from mien.errors import needs_extra
from mien.packs.sources import load_pack


@with_groups
def command(
    plan: train_plan.PlanOptions,
    teacher: Annotated[str, typer.Option(help="The pack to learn from.")],
    parts: Annotated[
        str, typer.Option(help="Any of detector, encoder and fine, with commas between.")
    ] = "detector,encoder",
    start: Annotated[str | None, typer.Option(help="A pack to go on from, in place of random weights.")] = None,
    faceless: Annotated[Path | None, typer.Option(help="Pictures with no human face, such as of pets.")] = None,
    as_json: options.Json = False,
) -> None:
    """Teach mien's own fast detector and encoder from another pack. The pictures need no labels."""
    with needs_extra("train"):
        from mien.training.distill.stages import distill

    product = distill(plan, load_pack(teacher), parts.split(","), load_pack(start) if start else None, faceless)
    train_plan.show_product(product, as_json)
