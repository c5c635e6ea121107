"""mien train"""

import typer

from mien.cli import train_distill, train_fan, train_head, train_siamese

app = typer.Typer(no_args_is_help=True, help="Train networks. Each recipe ends in a pack that --models loads.")
app.command("siamese")(train_siamese.command)
app.command("head")(train_head.command)
app.command("fan")(train_fan.command)
app.command("distill")(train_distill.command)
