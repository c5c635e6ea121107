"""What a user can choose when training. It needs no torch, so that `--help` works without."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Literal

from mien.errors import MienError

Report = Callable[[str], None]
LossName = Literal["triplet", "circle", "arcface", "softmax-ml2"]
Mining = Literal["semi-hard", "batch-hard", "all"]


@dataclass(frozen=True)
class LossSettings:
    name: LossName = "arcface"
    margin: float | None = None
    """The paper's by default."""
    mining: Mining = "semi-hard"
    squared: bool = True
    """Whether the triplet loss works on squared distances."""

    def __post_init__(self) -> None:
        if self.name != "triplet" and (self.mining, self.squared) != (LossSettings.mining, LossSettings.squared):
            raise MienError(f"mining and plain distance belong to the triplet loss, not to {self.name}")
        if self.margin is not None and self.name == "softmax-ml2":
            raise MienError("the softmax-ml2 loss has no margin")
        if self.margin is not None and not 0 <= self.margin < math.inf:
            raise MienError(f"the margin must be 0 or more, not {self.margin}")


@dataclass(frozen=True)
class RunSettings:
    """What every run has. Lengths and rates are for each stage; where they are None, the stage has its own."""

    steps: int | None = None
    """Train exactly so long, and keep the last weights."""
    minutes: float | None = None
    seed: int = 0
    learning_rate: float | None = None
    _: KW_ONLY
    cache: Path | None = None

    def __post_init__(self) -> None:
        if self.learning_rate is not None and not 0 < self.learning_rate < math.inf:
            raise MienError("the learning rate must be above 0")


@dataclass(frozen=True)
class Settings(RunSettings):
    """For training on labelled faces. Without `steps`, the held-out people choose the step."""

    from_scratch: bool = False
    anchor: float = 1.0
    """How strongly a fine-tuned encoder's embeddings are held near the starting one's."""
    hold_out: float = 0.2
    batch_people: int = 8
    batch_pictures: int = 4
    aligned: bool = False
    """Whether the pictures are aligned crops already."""

    def __post_init__(self) -> None:
        super().__post_init__()
        rules = {
            "give steps or minutes, not both": self.steps is None or self.minutes is None,
            "the anchor must be 0 or more": 0 <= self.anchor < math.inf,
            "the share to hold out must lie between 0 and 1": 0 < self.hold_out < 1,
            "a batch needs 2 people x 2 pictures or more": min(self.batch_people, self.batch_pictures) >= 2,
        }
        for rule, kept in rules.items():
            if not kept:
                raise MienError(rule)

    @property
    def batch(self) -> int:
        return self.batch_people * self.batch_pictures


@dataclass(frozen=True)
class CorpusSettings(RunSettings):
    """For distillation and FAN. Their pictures are a folder, a CSV, or the corpus file that a run made of one."""

    batch: int | None = None
    held_out: Path | None = None
    """Faces for validation and calibration. Without it, a tenth of the people are kept back."""
    scenes: Path | None = None
    """Whole pictures, with and without people."""
    licence: str = "not stated"
    training_data: str | None = None
    """What the manifest says the new weights were trained on; by default, the number of faces."""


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
