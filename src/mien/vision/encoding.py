"""From aligned crops to embeddings and qualities. Both depend on the crop alone.

The built-in encoder is FAN's two: a router glances at each crop, and sends a sharp one to Enc_H and any other to Enc_L.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from mien.arrays import Floats, Pixels, unit
from mien.errors import PictureError
from mien.packs.manifest import Pack
from mien.packs.roles import ROUTER, SHARP_ENCODER
from mien.vision.alignment import CROP_SIDE
from mien.vision.runtime import CPU, CUDA, FLOAT_ENCODER, Network, Runtime

SHARP_FROM = 0.74
"""The legibility from which Enc_H reads a face better than Enc_L does."""
FACING = (20 / 90, 75 / 90), (1, 0.7)
"""Two turns, and the share of a person that a face shows at each."""
UNCOVERED = (0, 4), (1, 0.78)
"""The same for two log-odds of being covered. Covered strangers score higher than their legibility would suggest."""
POOR_UNDER = 0.6
MIRRORED_UNDER = {"routed": 0.45, "unrouted": 0.84}
"""The legibility under which Enc_L reads the mirror image too. With a router, that is a face of about 8 px."""
BLEND = (0.65, 0.85), (0, 0.8)
"""In a pack with both encoders and no router: two qualities, and Enc_H's share of the embedding at each."""
CPU_BATCH = 4
ACCELERATOR_BATCH = 256


class Glance(NamedTuple):
    """What a router makes of N crops, each (N,)."""

    legibility: Floats
    """The cosine to expect between Enc_L's embedding and that of a clean picture of the same view."""
    turn: Floats
    """The angle between the face's direction and the camera's, as a share of a right angle."""
    covered: Floats
    blurred: Floats
    """Both are log-odds."""


class Reading(NamedTuple):
    """N crops' `Encodings`, and which of the crops are covered and blurred."""

    embeddings: Floats
    qualities: Floats
    covered: np.ndarray
    blurred: np.ndarray


class Encoder:
    """Runs an encoder of kind "mien", whose output's length is the crop's legibility, or of kind "arcface"."""

    def __init__(self, pack: Pack, runtime: Runtime) -> None:
        self._network, self._runtime = Network(pack, "encoder", runtime), runtime
        if CUDA in runtime.providers and FLOAT_ENCODER in pack.files:
            floats = Network(pack, FLOAT_ENCODER, runtime)
            self._network = floats if floats.provider == CUDA else self._network
        self._sharp = Network(pack, SHARP_ENCODER, runtime) if {SHARP_ENCODER, ROUTER} & set(pack.files) else None
        self._router = Network(pack, ROUTER, runtime, spread_from=2**31) if ROUTER in pack.files else None

    @property
    def provider(self) -> str:
        return self._network.provider

    @property
    def dimensions(self) -> int:
        return int(self._network.session.get_outputs()[0].shape[-1])

    def __call__(self, crops: Pixels) -> Reading:
        crops = _checked(crops)
        read: Callable[[Pixels], Reading] = self._routed if self._router else self._unrouted
        if len(crops) <= 1:
            return read(crops)
        size = CPU_BATCH if CUDA not in self._runtime.providers or self.provider == CPU else ACCELERATOR_BATCH
        batches = [crops[start : start + size] for start in range(0, len(crops), size)]
        spread = self._runtime.threads_per_job > 1 and len(batches) >= 2 * self._runtime.threads
        parts = self._runtime.map(read, batches) if spread else map(read, batches)
        return Reading(*map(np.concatenate, zip(*parts, strict=True)))

    def _routed(self, crops: Pixels) -> Reading:
        assert self._router and self._sharp
        glance = Glance(*self._run(self._router, crops).T)
        legibility, sharp = glance.legibility.clip(0, 1), glance.legibility >= SHARP_FROM
        if len(crops) and sharp.all():  # Enc_L is not even loaded until a face needs it.
            raw = self._run(self._sharp, crops)
        else:
            raw = np.empty((len(crops), self.dimensions), np.float32)
            raw[~sharp], legibility[~sharp] = self._soft(crops[~sharp], MIRRORED_UNDER["routed"])
            if sharp.any():
                raw[sharp] = self._run(self._sharp, crops[sharp])
        shown = np.interp(glance.turn, *FACING) * np.interp(glance.covered, *UNCOVERED)
        qualities = legibility * shown.astype(np.float32)
        covered = glance.covered > 0
        return Reading(unit(raw), qualities, covered, (glance.blurred > 0) | ((legibility < POOR_UNDER) & ~covered))

    def _unrouted(self, crops: Pixels) -> Reading:
        if self._network.spec.kind == "mien":
            embeddings, qualities = self._soft(crops, MIRRORED_UNDER["unrouted"])
        else:
            embeddings, qualities = unit(self._run(self._network, crops)), _detail(crops)
        if self._sharp:
            shares = np.interp(qualities, *BLEND).astype(np.float32)
            some = shares > 0
            pull = unit(self._run(self._sharp, _mirrored(crops[some]))) - embeddings[some]
            embeddings[some] = unit(embeddings[some] + shares[some, None] * pull)
        return Reading(embeddings, qualities, np.zeros(len(crops), bool), qualities < POOR_UNDER)

    def _soft(self, crops: Pixels, mirrored_under: float) -> tuple[Floats, Floats]:
        """Enc_L's unit embeddings, and the crops' legibility."""
        raw = self._run(self._network, crops)
        embeddings, legibility = unit(raw), _lengths(raw)
        if (faint := legibility < mirrored_under).any():
            again = self._run(self._network, _mirrored(crops[faint]))
            embeddings[faint] = unit(embeddings[faint] + unit(again))
            legibility[faint] = (legibility[faint] + _lengths(again)) / 2
        return embeddings, legibility

    @staticmethod
    def _run(network: Network, crops: Pixels) -> Floats:
        if not len(crops):
            return np.zeros((0, network.session.get_outputs()[0].shape[-1]), np.float32)
        if len(crops) > 1 and network.session.get_inputs()[0].shape[0] == 1:
            return np.concatenate([network(network.prepare(crop[None]))[0] for crop in crops])
        return network(network.prepare(crops))[0]


def _lengths(raw: Floats) -> Floats:
    return np.minimum(np.sqrt(np.vecdot(raw, raw)), np.float32(1))


def _mirrored(crops: Pixels) -> Pixels:
    return np.ascontiguousarray(crops[:, :, ::-1])


def _checked(crops: Pixels) -> Pixels:
    crops = np.asarray(crops)
    if crops.dtype != np.uint8 or crops.shape[1:] != (CROP_SIDE, CROP_SIDE, 3):
        raise PictureError(f"crops must be uint8 RGB (N, {CROP_SIDE}, {CROP_SIDE}, 3), not {crops.dtype} {crops.shape}")
    return np.ascontiguousarray(crops)


def _detail(crops: Pixels) -> Floats:
    """A stand-in for quality where the encoder gives none: fine detail against coarse, in the middle of the face."""
    shares = []
    for crop in crops:
        grey = cv2.cvtColor(crop[30:104, 26:86], cv2.COLOR_RGB2GRAY).astype(np.float32)
        fine, middle, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (1, 2, 6))
        shares.append(np.std(fine - middle) / (np.std(middle - coarse) + 1))
    return np.interp(shares, [0.1, 0.2, 0.42], [0.1, 0.55, 0.95]).astype(np.float32)
