"""The encoder's recipe: give the teacher's embedding for an endless supply of new faces."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer

from mien.training.data.augment import mirror, nudged, scale_augmented
from mien.training.data.faces import CorpusFaces
from mien.training.harness.recipe import Recipe, Update
from mien.training.networks.blocks import channels_last, compiled, laid_out
from mien.training.networks.encoder import FaceEncoder
from mien.training.networks.frozen import Frozen
from mien.training.networks.imported import Teacher
from mien.training.recipes.agreement import agreement, embed
from mien.training.recipes.optimizers import encoder_optimizers
from mien.vision.alignment import CROP_SIDE

HINTS_UNTIL = 0.3
"""For this share of a run, the student's feature maps also learn the teacher's."""


class EncoderRecipe(Recipe):
    def __init__(
        self,
        teacher: Teacher,
        faces: CorpusFaces,
        batch: int,
        rate: float,
        student: FaceEncoder | None = None,
    ) -> None:
        super().__init__()
        self.teacher, self._teach = Frozen(teacher), teacher.with_maps
        self._faces, self._batch, self._rate = faces, batch, rate
        self._hints_until = 0 if student else HINTS_UNTIL
        blank = torch.zeros(2, 3, CROP_SIDE, CROP_SIDE)
        target, taught = teacher.with_maps(blank)
        self.student = student or FaceEncoder(target.shape[1])
        widths = {each.shape[-1]: each.shape[1] for each in taught[:-1]}
        maps = FaceEncoder().with_maps(blank)[1][:-1]
        self.hints = nn.ModuleDict(
            {str(m.shape[-1]): nn.Conv2d(m.shape[1], widths[m.shape[-1]], 1) for m in maps if m.shape[-1] in widths}
        )

    def start(self, device: torch.device) -> list[Optimizer]:
        channels_last(self)
        self._portraits = self._faces.portraits(device)
        self._held_out = self._faces.validation_pictures(device)
        self._teach, self._learn = compiled(self._teach, device), compiled(self.student.with_maps, device)
        return encoder_optimizers(self.student, self._rate, self.hints)

    def updates(self, progress: float) -> Iterator[Update]:
        sharp = self._portraits.invent(self._portraits.pick(self._batch))
        hinted = progress < self._hints_until
        with torch.no_grad():
            # Regressing on either mirror image's embedding learns their mean, which is better than each.
            targets, taught = self._teach(laid_out(mirror(sharp, 0 if hinted else 0.5)))
        targets = functional.normalize(targets.float())
        seen = sharp if hinted else nudged(sharp)
        half = self._batch // 2
        outputs, maps = self._learn(laid_out(torch.cat([seen, scale_augmented(sharp[:half])])))
        errors = (outputs.float() - torch.cat([targets, targets[:half]])).square().sum(1)
        losses = {"sharp": errors[: self._batch].mean(), "small": 0.5 * progress**0.5 * errors[self._batch :].mean()}
        if hinted:
            losses["hints"] = (1 - progress / self._hints_until) * self._hint_loss(maps, taught)
        yield Update(self.optimizers, losses)

    def validate(self, folder: Path, step: int) -> dict[str, float]:
        return agreement(self.student, self._held_out, embed(self.teacher, self._held_out))

    def _hint_loss(self, maps: list[Tensor], taught: list[Tensor]) -> Tensor:
        """The share of each taught map's variance that a 1 x 1 convolution of the student's leaves unexplained."""
        some = self._batch // 2
        wanted = {str(each.shape[-1]): each[:some].float() for each in taught[:-1]}
        own = {str(each.shape[-1]): each[:some] for each in maps[:-1]}
        losses = []
        for side, adapter in self.hints.items():
            centred = wanted[side] - wanted[side].mean((0, 2, 3), keepdim=True)
            losses.append(functional.mse_loss(adapter(own[side]).float(), centred / centred.std()))
        return torch.stack(losses).sum() / 2
