"""Options that the `mien train` commands share."""

from pathlib import Path
from typing import Annotated

import typer

Out = Annotated[Path, typer.Option("--out", help="The new pack's folder. The run's checkpoint and logs go to OUT.run.")]
Steps = Annotated[int | None, typer.Option("--steps", min=1, help="Train this many steps, and export the last one.")]
Minutes = Annotated[float | None, typer.Option("--minutes", min=0, help="Train for at most this long.")]
Seed = Annotated[int, typer.Option("--seed", min=0, max=2**32 - 1, help="The same seed and data give the same pack.")]
LearningRate = Annotated[float | None, typer.Option("--learning-rate", "--lr", min=0, help="The peak learning rate.")]
Labelled = Annotated[
    Path, typer.Argument(metavar="FOLDER", help="A folder with one folder of photos a person, or a CSV of both.")
]
Aligned = Annotated[bool, typer.Option("--aligned", help="The pictures are aligned square crops: skip detection.")]
Cache = Annotated[
    Path | None, typer.Option("--cache", help="Where aligned crops are kept; aligned-faces beside the pack by default.")
]
HoldOut = Annotated[
    float, typer.Option("--hold-out", min=0, max=1, help="The share of people kept for validation and calibration.")
]
BatchPeople = Annotated[int, typer.Option("--batch-people", min=2, help="P: people in a batch, for each process.")]
BatchPictures = Annotated[int, typer.Option("--batch-pictures", min=2, help="K: pictures of each person in a batch.")]
FromScratch = Annotated[bool, typer.Option("--from-scratch", help="Start from random weights, not the pack's encoder.")]
Anchor = Annotated[
    float, typer.Option("--anchor", min=0, help="How strongly embeddings are held near the starting encoder's.")
]
