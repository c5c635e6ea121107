"""What a user can choose when training on labelled faces. It needs no torch, so that `--help` works without."""

from typing import Literal

LossName = Literal["triplet", "circle", "arcface", "softmax-ml2"]
Mining = Literal["semi-hard", "batch-hard", "all"]
