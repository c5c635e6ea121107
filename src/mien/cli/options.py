"""Options that several commands share."""

from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print JSON Lines instead of text.")]
Models = Annotated[
    str | None, typer.Option("--models", envvar="MIEN_MODELS", help="A pack's name or folder; built-in by default.")
]
GalleryLocation = Annotated[
    str | None,
    typer.Option("--gallery", envvar="MIEN_GALLERY", help="A SQLite file or a postgresql:// URL; yours by default."),
]
Threads = Annotated[int | None, typer.Option("--threads", min=1, help="Cores to use; all by default.")]
FalseMatchRate = Annotated[
    float, typer.Option("--false-match-rate", help="The share of impostor pairs that may be called the same.")
]
StrangerRate = Annotated[float, typer.Option("--stranger-rate", help="The share of strangers that may get a name.")]
Threshold = Annotated[
    float | None, typer.Option("--threshold", help="A fixed similarity to reach, in place of the calibrated one.")
]
MaxDistance = Annotated[
    float | None, typer.Option("--max-distance", help="A fixed Euclidean distance (tau), in place of the calibration.")
]
Head = Annotated[str | None, typer.Option("--head", help="Score with this logistic head of the pack: l1 or chi2.")]
