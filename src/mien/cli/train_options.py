"""Options that all the `mien train` commands share."""

from pathlib import Path
from typing import Annotated

import typer

Out = Annotated[Path, typer.Option("--out", help="The new pack's folder. The run's checkpoint and logs go to OUT.run.")]
Steps = Annotated[int | None, typer.Option("--steps", min=1, help="Train this many steps, and export the last one.")]
Minutes = Annotated[float | None, typer.Option("--minutes", min=0, help="Train for at most this long.")]
Seed = Annotated[int, typer.Option("--seed", min=0, max=2**32 - 1, help="The same seed and data give the same pack.")]
LearningRate = Annotated[float | None, typer.Option("--learning-rate", "--lr", min=0, help="The peak learning rate.")]
Cache = Annotated[
    Path | None, typer.Option("--cache", help="Where aligned crops are kept; aligned-faces beside the pack by default.")
]
