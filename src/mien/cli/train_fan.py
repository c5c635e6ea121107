"""mien train fan"""

from pathlib import Path
from typing import Annotated

import typer

from mien.cli import options, train_plan
from mien.cli.groups import with_groups
from mien.errors import needs_extra
from mien.packs.sources import load_pack
from mien.training.plans import FanChoices
from mien.training.settings import LossName


@with_groups
def command(
    plan: train_plan.PlanOptions,
    camera: Annotated[Path | None, typer.Option(help="Your camera's crops of the same people, a folder each.")] = None,
    stages: Annotated[str, typer.Option(help="Any of 1.1,1.2,2. By default 2, after 1.2 if there is no Dec.")] = "",
    models: options.Models = None,
    enc_h: Annotated[str | None, typer.Option(help="The pack whose encoder is Enc_H; --models by default.")] = None,
    loss: Annotated[LossName, typer.Option(help="Stage 1.1's loss.")] = FanChoices.loss,
    gan: Annotated[bool, typer.Option(help="Train Dis against Dec in stage 1.2.")] = FanChoices.gan,
    enc_dec: Annotated[bool, typer.Option(help="Use L_enc_dec in stage 2.")] = FanChoices.enc_dec,
    fixed_side: Annotated[int | None, typer.Option(min=4, max=112, help="Shrink to this side, not at random.")] = None,
    as_json: options.Json = False,
) -> None:
    """Adapt the encoder to small faces, or to your own camera, and train the networks that normalise faces."""
    choices = FanChoices(tuple(stages.split(",")) if stages else (), camera, loss, gan, enc_dec, fixed_side)
    with needs_extra("train"):
        from mien.training.fan.stages import train_fan

    train_plan.show_product(train_fan(plan, load_pack(models), choices, load_pack(enc_h) if enc_h else None), as_json)
