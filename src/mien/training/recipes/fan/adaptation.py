"""Stage 2: with all else frozen, Enc_L learns to give a small picture the features of the sharp one."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer

from mien.training.data.augment import jitter, mirror, non_faces, nudged, relight, scale_augmented, shrink
from mien.training.data.corpus import Corpus
from mien.training.data.faces import CorpusFaces
from mien.training.data.portraits import Portraits
from mien.training.harness.recipe import Recipe, Update
from mien.training.networks.blocks import channels_last, compiled, laid_out
from mien.training.networks.fan import Generator, Vignette
from mien.training.networks.frozen import Frozen
from mien.training.networks.router import TrainableEncoder
from mien.training.recipes.agreement import agreement, embed
from mien.training.recipes.fan.grids import COLUMNS, save_grid
from mien.training.recipes.fan.losses import feature_loss, picture_loss
from mien.training.recipes.optimizers import encoder_optimizers

WEIGHTS = {"enc": 0.7, "enc_sharp": 1.0, "enc_dec": 1.0, "non_face": 0.03}
MOST_DECODED = 32
LEAST_BATCH_FOR_NORMS = 128


@dataclass(frozen=True)
class Pairing:
    """Where the small pictures x_l come from."""

    camera: Corpus | None = None
    """Real frames, named as the sharp pictures are: unpaired data. They make up half of x_l."""
    fixed_side: int | None = None
    """Shrink to this one side, in place of random scale augmentation."""


class Adaptation(Recipe):
    """Enc_L also sees each x_h as it is. In a routed encoder, each picture adapts the network that reads it.

    Without a `generator` there is no L_enc_dec. With `unit_targets`, Enc_H's lengths carry no meaning and are dropped.
    """

    def __init__(
        self,
        enc_h: nn.Module,
        enc_l: TrainableEncoder,
        generator: Generator | None,
        faces: CorpusFaces,
        pairing: Pairing,
        batch: int,
        rate: float,
        unit_targets: bool,
    ) -> None:
        super().__init__()
        self.enc_h, self.enc_l = Frozen(enc_h), enc_l
        self.enc_z = Frozen(generator.enc_z) if generator else None
        self.dec = Frozen(generator.dec) if generator else None
        self.vignette = Vignette()
        self._faces, self._pairing, self._batch, self._rate = faces, pairing, batch, rate
        self._unit_targets = unit_targets

    def start(self, device: torch.device) -> list[Optimizer]:
        channels_last(self)
        self._portraits = self._faces.portraits(device)
        self._held_out = self._faces.validation_pictures(device)
        if camera := self._pairing.camera:
            self._camera = Portraits(camera, device)
            self._sharp_label = torch.from_numpy(np.searchsorted(self._portraits.names, self._camera.names)).to(device)
        self._encode, self._learn = compiled(self.enc_h.forward, device), compiled(self.enc_l.forward, device)
        return encoder_optimizers(self.enc_l, self._rate)

    def updates(self, progress: float) -> Iterator[Update]:
        # Small batches of one camera's pictures would drag batch norm's statistics away from everyone else's faces.
        if self._batch < LEAST_BATCH_FOR_NORMS:
            self.enc_l.eval()
        x_h, x_l = self._pairs()
        with torch.no_grad():
            f_h = self._targets(self._encode(laid_out(mirror(x_h))))
        pictures = torch.cat([nudged(x_h), x_l, non_faces(x_h[: max(2, self._batch // 32)])])
        f_sharp, f_l, f_none = self._learn(laid_out(pictures)).float().tensor_split([len(x_h), 2 * len(x_h)])
        losses = {
            "enc": feature_loss(f_l, f_h),
            "enc_sharp": feature_loss(f_sharp, f_h),
            "non_face": feature_loss(f_none, torch.zeros_like(f_none)),
        }
        if self.dec and self.enc_z:
            some = slice(None, None, max(4, self._batch // MOST_DECODED))
            drawn = self.dec(functional.normalize(f_l[some]), self.enc_z(x_h[some]))
            losses["enc_dec"] = picture_loss(drawn, self.vignette(x_h[some]))
        yield Update(self.optimizers, {name: WEIGHTS[name] * loss for name, loss in losses.items()})

    def validate(self, folder: Path, step: int) -> dict[str, float]:
        if self.dec and self.enc_z:
            x_h = self._held_out[:COLUMNS]
            x_l, no_style = shrink(x_h, 14), torch.zeros_like(self.enc_z(x_h))
            drawn = [self.dec(embed(encoder, x_l), no_style) for encoder in (self.enc_h, self.enc_l)]
            save_grid([x_h, x_l, *drawn], folder, step)
        return agreement(self.enc_l, self._held_out, embed(self.enc_h, self._held_out))

    def _targets(self, features: Tensor) -> Tensor:
        return functional.normalize(features.float()) if self._unit_targets else features.float()

    def _pairs(self) -> tuple[Tensor, Tensor]:
        portraits, side = self._portraits, self._pairing.fixed_side
        unpaired = self._batch // 2 if self._pairing.camera else 0
        x_h = portraits.invent(portraits.pick(self._batch - unpaired))
        x_l = shrink(x_h, side) if side else scale_augmented(x_h)
        if not unpaired:
            return x_h, x_l
        frames = self._camera.pick(unpaired)
        others = portraits.real(portraits.pick_of(self._sharp_label[self._camera.labels[frames]]))
        return torch.cat([x_h, others]), torch.cat([x_l, relight(jitter(self._camera.real(frames), 0.5), 0.5)])
