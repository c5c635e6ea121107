"""What a user can choose when training on labelled faces. It needs no torch, so that `--help` works without."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from mien.errors import MienError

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
class Settings:
    steps: int | None = None
    """Train exactly so long and keep the last weights. Without it, the held-out people choose the step."""
    minutes: float | None = None
    seed: int = 0
    learning_rate: float | None = None
    from_scratch: bool = False
    anchor: float = 1.0
    """How strongly a fine-tuned encoder's embeddings are held near the starting one's."""
    hold_out: float = 0.2
    batch_people: int = 8
    batch_pictures: int = 4
    aligned: bool = False
    """Whether the pictures are aligned crops already."""
    cache: Path | None = None

    def __post_init__(self) -> None:
        rules = {
            "give steps or minutes, not both": self.steps is None or self.minutes is None,
            "the learning rate must be above 0": self.learning_rate is None or 0 < self.learning_rate < math.inf,
            "the anchor must be 0 or more": 0 <= self.anchor < math.inf,
            "the share to hold out must lie between 0 and 1": 0 < self.hold_out < 1,
            "a batch needs 2 people x 2 pictures or more": min(self.batch_people, self.batch_pictures) >= 2,
        }
        for rule, kept in rules.items():
            if not kept:
                raise MienError(rule)

    def identity(self) -> dict[str, object]:
        """Those that decide the weights."""
        return {name: value for name, value in asdict(self).items() if name != "cache"}
