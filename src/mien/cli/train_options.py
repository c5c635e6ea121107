"""The options that the `mien train` commands share, gathered into their settings."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mien.cli.groups import Group
from mien.training.settings import CorpusSettings, Settings

People = Annotated[
    Path, Argument(metavar="FOLDER", help="A folder with one folder of photos a person, or a CSV of both.")
]
Faces = Annotated[Path, Argument(metavar="FACES", help="A folder or CSV of sharp pictures with one main face each.")]
Out = Annotated[Path, Option("--out", help="The new pack's folder. The run's checkpoints and logs go to OUT.run.")]
Steps = Annotated[int | None, Option("--steps", min=1, help="Train this many steps, and export the last one.")]
Minutes = Annotated[float | None, Option("--minutes", min=0, help="Train for at most this long.")]
Seed = Annotated[int, Option("--seed", min=0, max=2**32 - 1, help="The same seed and data give the same pack.")]
LearningRate = Annotated[float | None, Option("--learning-rate", "--lr", min=0, help="The peak learning rate.")]
Cache = Annotated[
    Path | None, Option("--cache", help="Where aligned crops are kept; aligned-faces beside the pack by default.")
]


def _labelled_settings(
    steps: Steps = None,
    minutes: Minutes = None,
    seed: Seed = Settings.seed,
    learning_rate: LearningRate = None,
    from_scratch: Annotated[
        bool, Option("--from-scratch", help="Start from random weights, not the pack's encoder.")
    ] = False,
    anchor: Annotated[
        float, Option(min=0, help="How strongly embeddings are held near the starting encoder's.")
    ] = Settings.anchor,
    hold_out: Annotated[
        float, Option(min=0, max=1, help="The share of people kept for validation and calibration.")
    ] = Settings.hold_out,
    batch_people: Annotated[int, Option(min=2, help="P: people in a batch, for each process.")] = Settings.batch_people,
    batch_pictures: Annotated[
        int, Option(min=2, help="K: pictures of each person in a batch.")
    ] = Settings.batch_pictures,
    aligned: Annotated[
        bool, Option("--aligned", help="The pictures are aligned square crops: skip detection.")
    ] = False,
    cache: Cache = None,
) -> Settings:
    return Settings(**locals())


def _corpus_settings(
    held_out: Annotated[
        Path | None, Option(help="Faces to validate and calibrate on; a tenth of the people by default.")
    ] = None,
    scenes: Annotated[Path | None, Option(help="A folder of whole pictures, with and without people.")] = None,
    steps: Steps = None,
    minutes: Minutes = None,
    batch: Annotated[int | None, Option(min=8, help="Pictures a step, for each process.")] = None,
    learning_rate: LearningRate = None,
    seed: Seed = Settings.seed,
    cache: Cache = None,
    licence: Annotated[str, Option(help="The new weights' licence, for the manifest.")] = CorpusSettings.licence,
    training_data: Annotated[str | None, Option(help="What the manifest says they trained on.")] = None,
) -> CorpusSettings:
    return CorpusSettings(**locals())


LabelledOptions = Annotated[Settings, Group(_labelled_settings)]
CorpusOptions = Annotated[CorpusSettings, Group(_corpus_settings)]
