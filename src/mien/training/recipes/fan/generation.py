"""Stage 1.2: with Enc_H frozen, Enc_Z and Dec learn to split a picture into identity f and the rest, z."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Adam, Optimizer

from mien.training.data.augment import jitter, mirror, random_sides, shrink
from mien.training.data.faces import CorpusFaces
from mien.training.harness.recipe import Recipe, Update
from mien.training.networks.blocks import channels_last, compiled, laid_out
from mien.training.networks.fan import STYLE_DIMENSIONS, Discriminator, Generator, Vignette
from mien.training.networks.frozen import Frozen
from mien.training.recipes.agreement import embed
from mien.training.recipes.fan import losses as terms
from mien.training.recipes.fan.grids import COLUMNS, save_grid
from mien.training.recipes.optimizers import muon_and_adamw

WEIGHTS = {"dec": 10, "frontal": 4, "symmetry": 5, "id": 0.3, "id_normalised": 1.0, "z": 3, "gan": 0.3, "texture": 0.6}
STYLE_NOISE = 0.2
"""Noise on z limits what it can carry, so that Dec takes the person from f."""
PSEUDO_PEOPLE = 256


class Generation(Recipe):
    """Reconstruction alone gives z = 0 no meaning. So Dec(f, 0) is also held to frontal pictures, by a pixel loss and
    by a Dis that has seen only those as real, while L_id makes it keep the identity of a face in any pose.
    """

    def __init__(
        self, enc_h: nn.Module, generator: Generator, faces: CorpusFaces, batch: int, rate: float, gan: bool = True
    ) -> None:
        super().__init__()
        self.enc_h = Frozen(enc_h)
        self.enc_z, self.dec = generator.enc_z, generator.dec
        self.dis = Discriminator() if gan else None
        people = len(set(faces.train.names))
        self._labelled = 2 * people <= len(faces.train.names)
        self.fc = nn.Linear(STYLE_DIMENSIONS, people if self._labelled else PSEUDO_PEOPLE)
        self.vignette = Vignette()
        self._faces, self._batch, self._rate = faces, batch, rate

    def start(self, device: torch.device) -> list[Optimizer]:
        channels_last(self)
        self._portraits = self._faces.portraits(device, with_scenes=not self._labelled)
        self._held_out = self._faces.validation_pictures(device)
        with torch.no_grad():
            self._anchors = embed(self.enc_h, self._portraits.real(self._portraits.pick_frontal(PSEUDO_PEOPLE)))
        self._encode, self._decode = compiled(self.enc_h.forward, device), compiled(self.dec.forward, device)
        self._generator_optimizers = muon_and_adamw([self.enc_z, self.dec], self._rate, momentum=0.8)
        self._fc_optimizer = Adam(self.fc.parameters(), 1e-2)
        self._dis_optimizers = [Adam(self.dis.parameters(), 6e-4, (0.5, 0.99))] if self.dis else []
        return [*self._generator_optimizers, self._fc_optimizer, *self._dis_optimizers]

    def updates(self, progress: float) -> Iterator[Update]:
        count, portraits = self._batch, self._portraits
        chosen = portraits.pick(count)
        real = portraits.real(torch.cat([chosen, portraits.pick_frontal(count // 2)]))
        # New faces have no picture to match, but they widen the identities that Dec(f, 0) can draw.
        x_h = torch.cat([real, portraits.invent(portraits.pick(count // 2))])
        with torch.no_grad():
            f = functional.normalize(self._encode(laid_out(x_h)).float())
        x_any, x_frontal = self.vignette(real).split(count)
        identities = portraits.labels[chosen] if self._labelled else (f[:count] @ self._anchors.T).argmax(1)

        z = self.enc_z(x_h[:count]).float()
        styles = torch.cat([z + STYLE_NOISE * torch.randn_like(z), z.new_zeros(len(f), STYLE_DIMENSIONS)])
        drawn = self._decode(torch.cat([f[:count], f]), styles).float()
        rebuilt, normalised = drawn[:count], drawn[count:]
        seen = functional.normalize(self._encode(laid_out(_disturbed(drawn))).float())
        losses = {
            "dec": terms.picture_loss(rebuilt, x_any),
            "frontal": terms.picture_loss(normalised[count : len(real)], x_frontal),
            "symmetry": terms.symmetry_loss(normalised),
            "id": terms.feature_loss(seen[:count], f[:count]),
            "id_normalised": terms.feature_loss(seen[count:], f),
            "z": terms.confusion_loss(self.fc(z)),
        }
        if self.dis:
            logits, drawn_maps = self.dis.with_maps(laid_out(drawn[: count + len(real)]))
            real_logits, real_maps = self.dis.with_maps(laid_out(self.vignette(real)))
            losses["gan"] = self._gan_loss(logits, real=True)
            losses["texture"] = terms.texture_loss([m[:count] for m in drawn_maps], [m[:count] for m in real_maps])
        yield Update(self._generator_optimizers, {name: WEIGHTS[name] * loss for name, loss in losses.items()})

        yield Update([self._fc_optimizer], {"fc": functional.cross_entropy(self.fc(z.detach()), identities)})
        if self.dis:
            logits = self.dis(laid_out(drawn[: count + len(real)].detach()))
            dis = self._gan_loss(real_logits, real=True) + self._gan_loss(logits, real=False)
            yield Update(self._dis_optimizers, {"dis": dis})

    def validate(self, folder: Path, step: int) -> dict[str, float]:
        x_h = self._held_out[:256]
        f, z = embed(self.enc_h, x_h), self.enc_z(x_h)
        rebuilt, normalised, swapped = (self.dec(f, style) for style in (z, torch.zeros_like(z), z.roll(1, 0)))
        save_grid([row[:COLUMNS] for row in (x_h, rebuilt, normalised, swapped)], folder, step)
        kept = (embed(self.enc_h, normalised) * f).sum(1).mean()
        return {"identity_kept": kept.item(), "dec": terms.picture_loss(rebuilt, self.vignette(x_h)).item()}

    def _gan_loss(self, logits: Tensor, real: bool) -> Tensor:
        """The GAN loss on a batch of faces in any pose followed by frontal ones, each before its own plane of Dis."""
        return terms.gan_loss(logits[: self._batch, 0], real) + terms.gan_loss(logits[self._batch :, 1], real)


def _disturbed(pictures: Tensor) -> Tensor:
    """Enc_H sees Dec's work mirrored, shifted and softened, so that L_id is met by a face and not by a fine pattern."""
    return shrink(jitter(mirror(pictures)), random_sides(len(pictures), 32, 112, pictures.device))
