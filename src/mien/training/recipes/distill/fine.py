"""The fine encoder's recipe: each block learns to make one of the teacher's feature maps from the one before.

Every place in a map is an example, so a few tens of thousands of faces do, and with them a CPU.
"""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim import Optimizer

from mien.errors import MienError
from mien.training.data.augment import full_precision, scale_augmented
from mien.training.data.faces import CorpusFaces
from mien.training.harness.recipe import Recipe, Update
from mien.training.networks.blocks import channels_last, laid_out
from mien.training.networks.fine import FIRST_SIDE, FineEncoder, Shape
from mien.training.networks.frozen import Frozen
from mien.training.networks.imported import Teacher
from mien.training.recipes.agreement import embed
from mien.training.recipes.optimizers import muon_and_adamw
from mien.vision.alignment import CROP_SIDE

MEASURED_FACES = 64
VALIDATED_FACES = 256
RIDGE = 1e-3


@torch.no_grad()
def taught_shapes(teacher: Teacher) -> tuple[list[Shape], int]:
    """The teacher's feature maps that a fine encoder can learn, and the size of its embedding."""
    target, maps = teacher.eval().with_maps(torch.zeros(1, 3, CROP_SIDE, CROP_SIDE))
    shapes = [(each.shape[1], each.shape[-1]) for each in maps if each.shape[-1] <= FIRST_SIDE]
    if len(shapes) < 3 or shapes[0][1] != FIRST_SIDE or shapes[-1][1] != shapes[-2][1]:
        raise MienError(f"the fine encoder needs a teacher with residual blocks from {FIRST_SIDE} px down")
    return shapes, target.shape[1]


class FineRecipe(Recipe):
    """The last layer sees one example a face, too few for gradients, and is fitted by least squares."""

    centres: Tensor
    spreads: Tensor
    moments: Tensor

    def __init__(self, teacher: Teacher, faces: CorpusFaces, batch: int, rate: float) -> None:
        super().__init__()
        self.teacher, self._teach = Frozen(teacher), teacher.with_maps
        self._faces, self._batch, self._rate = faces, batch, rate
        self._shapes, dimensions = taught_shapes(teacher)
        self.student = FineEncoder(self._shapes, dimensions)
        inputs = self.student.project.in_features + 1
        self.register_buffer("centres", torch.zeros(len(self._shapes), max(self._shapes)[0], 1, 1))
        self.register_buffer("spreads", torch.ones(len(self._shapes)))
        self.register_buffer("moments", torch.zeros(inputs, inputs + dimensions))

    def start(self, device: torch.device) -> list[Optimizer]:
        channels_last(self)
        self._portraits = self._faces.portraits(device)
        self._held_out = self._faces.validation_pictures(device)[:VALIDATED_FACES]
        for index, each in enumerate(self._taught(self._held_out[:MEASURED_FACES])[1]):
            centre = each.mean((0, 2, 3), keepdim=True)[0]
            self.centres[index, : len(centre)], self.spreads[index] = centre, (each - centre).std()
        return muon_and_adamw([self.student.blocks], self._rate, momentum=0.9, rest_share=1)

    def updates(self, progress: float) -> Iterator[Update]:
        faces = self._portraits.invent(self._portraits.pick(self._batch))
        soft = self._batch // 4
        x = laid_out(torch.cat([scale_augmented(faces[:soft], 24, 64), faces[soft:]]) if soft > 1 else faces)
        targets, maps = self._taught(x)
        errors = []
        for index, (block, taught) in enumerate(zip(self.student.blocks, maps, strict=True)):
            # One scale serves a whole stage, so that its residual sums still hold.
            scale = self.spreads[[shape == self._shapes[index] for shape in self._shapes]].mean()
            wanted = ((taught - self.centres[index, : taught.shape[1]]) / scale).to(taught.dtype)
            made = block(x)
            errors.append((made - wanted).square().mean() * (scale / self.spreads[index]) ** 2)
            x = wanted
        self._remember(progress * made.detach().flatten(1), progress * targets, progress)
        yield Update(
            self.optimizers, {"first": errors[0], "middle": torch.stack(errors[1:-1]).sum(), "last": errors[-1]}
        )

    def validate(self, folder: Path, step: int) -> dict[str, float]:
        self._fit_projection()
        cosines = functional.cosine_similarity(embed(self.student, self._held_out), embed(self.teacher, self._held_out))
        return {"cosine112": cosines.mean().item()}

    @torch.no_grad()
    def _taught(self, pictures: Tensor) -> tuple[Tensor, list[Tensor]]:
        targets, maps = self._teach(pictures)
        return targets, maps[-len(self._shapes) :]

    @full_precision
    def _remember(self, features: Tensor, targets: Tensor, weight: float) -> Tensor:
        inputs = functional.pad(features.float(), (0, 1), value=weight)
        return self.moments.addmm_(inputs.T, torch.cat([inputs, targets.float()], 1))

    def _fit_projection(self) -> None:
        own, wanted = self.moments.double().tensor_split([len(self.moments)], 1)
        ridge = (RIDGE * own.diagonal().mean() + 1e-9) * torch.eye(len(own), device=own.device)
        solution = torch.linalg.solve(own + ridge, wanted)
        self.student.project.weight.copy_(solution[:-1].T)
        self.student.project.bias.copy_(solution[-1])
