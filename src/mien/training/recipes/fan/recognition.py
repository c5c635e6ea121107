"""Stage 1.1: Enc_H learns identity from labels, on sharp and shrunken pictures."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch.optim import Adam, Optimizer

from mien.training.data.augment import chance, jitter, random_sides, relight, shrink
from mien.training.data.faces import CorpusFaces
from mien.training.harness.recipe import Recipe, Update
from mien.training.networks.blocks import channels_last
from mien.training.networks.encoder import FaceEncoder
from mien.training.recipes.agreement import agreement, embed
from mien.training.recipes.losses import make_loss
from mien.training.recipes.optimizers import encoder_optimizers
from mien.training.settings import LossName

PICTURES_A_PERSON = 4
SHRUNK_SHARE = 0.3


class Recognition(Recipe):
    """A person with one picture is still a class: that picture mirrored, relit and shifted."""

    def __init__(self, faces: CorpusFaces, loss: LossName, batch: int, rate: float) -> None:
        super().__init__()
        self.enc_h = FaceEncoder()
        self.loss = make_loss(loss, len(set(faces.train.names)))
        self._faces, self._batch, self._rate = faces, batch, rate

    def start(self, device: torch.device) -> list[Optimizer]:
        self._portraits = self._faces.portraits(device, with_scenes=False)
        self._held_out = self._faces.validation_pictures(device)
        own = Adam([{"params": list(self.loss.parameters())}], self.loss.own_rate(self._rate))
        return [*encoder_optimizers(channels_last(self.enc_h), self._rate), own]

    def updates(self, progress: float) -> Iterator[Update]:
        portraits = self._portraits
        people = torch.randperm(len(portraits.names), device=portraits.device)[: self._batch // PICTURES_A_PERSON]
        labels = people.repeat_interleave(PICTURES_A_PERSON)
        x = relight(jitter(portraits.real(portraits.pick_of(labels))))
        x = torch.where(chance(x, SHRUNK_SHARE), shrink(x, random_sides(len(x), 14, 56, x.device)), x)
        yield Update(self.optimizers, {"identity": self.loss(self.enc_h(x), labels)})

    def validate(self, folder: Path, step: int) -> dict[str, float]:
        return agreement(self.enc_h, self._held_out, embed(self.enc_h, self._held_out.flip(-1)))
