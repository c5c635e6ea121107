"""From aligned crops to embeddings and qualities."""

import cv2
import numpy as np

from mien.arrays import Floats, Pixels, unit
from mien.errors import PictureError
from mien.packs.manifest import Pack
from mien.results import Encodings
from mien.vision.alignment import CROP_SIDE
from mien.vision.runtime import CPU, CUDA, FLOAT_ENCODER, Network, Runtime

SOFT_QUALITY = 0.84
CPU_BATCH = 4
ACCELERATOR_BATCH = 256


class Encoder:
    """Runs an encoder of kind "mien", whose output's length is the face's quality, or of kind "arcface"."""

    def __init__(self, pack: Pack, runtime: Runtime) -> None:
        self._network, self._runtime = Network(pack, "encoder", runtime), runtime
        if CUDA in runtime.providers and FLOAT_ENCODER in pack.files:
            floats = Network(pack, FLOAT_ENCODER, runtime)
            self._network = floats if floats.provider == CUDA else self._network

    @property
    def provider(self) -> str:
        return self._network.provider

    @property
    def dimensions(self) -> int:
        return int(self._network.session.get_outputs()[0].shape[-1])

    def __call__(self, crops: Pixels, careful: bool = False, first: int | None = None) -> Encodings:
        """Of the `first` faces (all by default), the soft ones are averaged with their mirror images.

        If `careful`, the sharp ones are too.
        """
        crops = _checked(crops)
        if self._network.spec.kind != "mien" or not len(crops):
            return self._once(crops)
        if careful:
            again = np.arange(len(crops[:first]))
            both = self._once(np.concatenate([crops, _mirrored(crops[:first])]))
            (embeddings, qualities), mirrored = both.take(slice(len(crops))), both.take(slice(len(crops), None))
        else:
            embeddings, qualities = self._once(crops)
            (again,) = np.nonzero(qualities[:first] < SOFT_QUALITY)
            if not len(again):
                return Encodings(embeddings, qualities)
            mirrored = self._once(_mirrored(crops[again]))
        embeddings[again] = unit(embeddings[again] + mirrored.embeddings)
        qualities[again] = (qualities[again] + mirrored.qualities) / 2
        return Encodings(embeddings, qualities)

    def _once(self, crops: Pixels) -> Encodings:
        if not len(crops):
            return Encodings(np.zeros((0, self.dimensions), np.float32), np.zeros(0, np.float32))
        if len(crops) == 1 or (len(crops) <= CPU_BATCH and self._network.spec.kind == "mien"):
            return self._encode(crops)
        fixed = self._network.session.get_inputs()[0].shape[0] == 1
        size = 1 if fixed else CPU_BATCH if self.provider == CPU else ACCELERATOR_BATCH
        batches = [crops[start : start + size] for start in range(0, len(crops), size)]
        spread = self._runtime.threads_per_job > 1 and len(batches) >= 2 * self._runtime.threads
        parts = self._runtime.map(self._encode, batches) if spread else map(self._encode, batches)
        return Encodings.joined(parts)

    def _encode(self, crops: Pixels) -> Encodings:
        raw = self._network(self._network.prepare(crops))[0]
        embeddings = unit(raw)
        if self._network.spec.kind == "mien":
            return Encodings(embeddings, np.minimum(np.vecdot(raw, embeddings), np.float32(1)))
        return Encodings(embeddings, _detail(crops))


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
