"""What a user can choose for `mien train distill` and `fan`. It needs no torch, so `--help` works without."""

from dataclasses import dataclass
from pathlib import Path

from mien.training.settings import LossName


@dataclass(frozen=True)
class Plan:
    """Lengths, batches and rates are for each stage of a run. Where they are None, the stage has its own."""

    faces: Path
    """A folder or CSV of pictures with one main face each, or the corpus file that an earlier run made of one."""
    out: Path
    held_out: Path | None = None
    """The same, for validation and calibration. Without it, a tenth of the people in `faces` are kept back."""
    scenes: Path | None = None
    """Whole pictures, with and without people."""
    steps: int | None = None
    minutes: float | None = None
    batch: int | None = None
    learning_rate: float | None = None
    seed: int = 0
    cache: Path | None = None
    licence: str = "not stated"
    training_data: str | None = None


@dataclass(frozen=True)
class FanChoices:
    stages: tuple[str, ...] = ()
    """Any of "1.1", "1.2" and "2". By default stage 2, after stage 1.2 if the starting pack has no decoder."""
    camera: Path | None = None
    """A camera's own crops, a folder a person, for unpaired adaptation."""
    loss: LossName = "softmax-ml2"
    """Stage 1.1's."""
    gan: bool = True
    enc_dec: bool = True
    fixed_side: int | None = None
