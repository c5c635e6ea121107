"""From aligned crops to embeddings and qualities."""

import cv2
import numpy as np

from mien.arrays import Floats, Pixels, unit
from mien.errors import PictureError
from mien.packs.manifest import Pack
from mien.packs.roles import SHARP_ENCODER
from mien.results import Encodings
from mien.vision.alignment import CROP_SIDE
from mien.vision.runtime import CPU, CUDA, FLOAT_ENCODER, Network, Runtime

SOFT_QUALITY = 0.84
FINE_WEIGHTS = (0.65, 0.85), (0, 0.8)
"""Qualities, and the fine encoder's share of the embedding at each."""
CPU_BATCH = 4
ACCELERATOR_BATCH = 256


class Encoder:
    """Runs an encoder of kind "mien", whose output's length is the face's quality, or of kind "arcface"."""

    def __init__(self, pack: Pack, runtime: Runtime) -> None:
        self._network, self._runtime = Network(pack, "encoder", runtime), runtime
        if CUDA in runtime.providers and FLOAT_ENCODER in pack.files:
            floats = Network(pack, FLOAT_ENCODER, runtime)
            self._network = floats if floats.provider == CUDA else self._network
        self._fine = Network(pack, SHARP_ENCODER, runtime) if SHARP_ENCODER in pack.files else None

    @property
    def provider(self) -> str:
        return self._network.provider

    @property
    def dimensions(self) -> int:
        return int(self._network.session.get_outputs()[0].shape[-1])

    def __call__(self, crops: Pixels) -> Encodings:
        crops = _checked(crops)
        raw = self._run(self._network, crops)
        embeddings = unit(raw)
        if self._network.spec.kind != "mien":
            return self._blended(Encodings(embeddings, _detail(crops)), crops)
        qualities = _lengths(raw)
        (soft,) = np.nonzero(qualities < SOFT_QUALITY)
        if len(soft):
            again = self._run(self._network, _mirrored(crops[soft]))
            embeddings[soft] = unit(embeddings[soft] + unit(again))
            qualities[soft] = (qualities[soft] + _lengths(again)) / 2
        return self._blended(Encodings(embeddings, qualities), crops)

    def _blended(self, rough: Encodings, crops: Pixels) -> Encodings:
        """Add the fine encoder's view of each mirror image. It knows only sharp faces, so quality sets its weight."""
        weights = np.interp(rough.qualities, *FINE_WEIGHTS).astype(np.float32)
        (rows,) = np.nonzero(weights)
        if self._fine is None or not len(rows):
            return rough
        embeddings = rough.embeddings.copy()
        fine = unit(self._run(self._fine, _mirrored(_checked(crops)[rows])))
        embeddings[rows] = unit(embeddings[rows] + weights[rows, None] * (fine - embeddings[rows]))
        return Encodings(embeddings, rough.qualities)

    def _run(self, network: Network, crops: Pixels) -> Floats:
        def once(batch: Pixels) -> Floats:
            return network(network.prepare(batch))[0]

        if len(crops) <= 1:
            return once(crops) if len(crops) else np.zeros((0, self.dimensions), np.float32)
        fixed = network.session.get_inputs()[0].shape[0] == 1
        size = 1 if fixed else CPU_BATCH if network.provider == CPU else ACCELERATOR_BATCH
        batches = [crops[start : start + size] for start in range(0, len(crops), size)]
        spread = self._runtime.threads_per_job > 1 and len(batches) >= 2 * self._runtime.threads
        return np.concatenate(list(self._runtime.map(once, batches) if spread else map(once, batches)))


def _lengths(raw: Floats) -> Floats:
    return np.minimum(np.sqrt(np.vecdot(raw, raw)), np.float32(1))


def _mirrored(crops: Pixels) -> Pixels:
    return np.asarray(cv2.flip(crops.reshape(-1, CROP_SIDE, 3), 1), np.uint8).reshape(crops.shape)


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
