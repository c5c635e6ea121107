"""Options that several commands share."""

from dataclasses import fields
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from mien.cli.groups import Group
from mien.matching.decisions import Policy

Json = Annotated[bool, typer.Option("--json", help="Print JSON Lines instead of text.")]
Models = Annotated[
    str | None, typer.Option("--models", envvar="MIEN_MODELS", help="A pack's name or folder; built-in by default.")
]
GalleryLocation = Annotated[
    str | None,
    typer.Option("--gallery", envvar="MIEN_GALLERY", help="A SQLite file or a postgresql:// URL; yours by default."),
]
Threads = Annotated[int | None, typer.Option("--threads", min=1, help="Cores to use; all by default.")]
FaceIndex = Annotated[
    int | None,
    typer.Option("--face", min=0, help="Which face is meant, counted from 0 by size; the largest by default."),
]


def _policy(
    false_match_rate: Annotated[
        float, typer.Option(help="The share of impostor pairs that may be called the same.")
    ] = Policy.false_match_rate,
    stranger_rate: Annotated[
        float, typer.Option(help="The share of strangers that may get a name.")
    ] = Policy.stranger_rate,
    threshold: Annotated[
        float | None, typer.Option(help="A fixed similarity to reach, in place of the calibrated one.")
    ] = None,
    max_distance: Annotated[
        float | None, typer.Option(help="A fixed Euclidean distance (tau), in place of the calibration.")
    ] = None,
    head: Annotated[str | None, typer.Option(help="Score with this logistic head of the pack: l1 or chi2.")] = None,
) -> Policy:
    return Policy(**locals())


def policy(*only: str) -> Group:
    """The options that make a `Policy`: all, or those named."""
    return Group(_policy, [field.name for field in fields(Policy) if only and field.name not in only])


class ListByDefault(TyperGroup):
    """A group that runs `list` where no subcommand is named, and takes options on either side of the name."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for place, word in enumerate(args):
            if word in self.commands and args[place - 1 : place] not in (["--gallery"], ["--models"]):
                return super().parse_args(ctx, [word, *args[:place], *args[place + 1 :]])
        # A first word that is no option is a mistyped subcommand, which Typer explains best.
        as_typed = args and (args[0] == "--help" or not args[0].startswith("-"))
        return super().parse_args(ctx, args if as_typed else ["list", *args])
