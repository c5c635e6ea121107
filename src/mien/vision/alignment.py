"""Cutting a face out of a picture so that its eyes, nose and mouth land on fixed places."""

import math

import cv2
import numpy as np

from mien.arrays import Floats, Pixels
from mien.vision.pictures import Picture

CROP_SIDE = 112
TEMPLATE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]], np.float32
)
MIRRORED_ORDER = [1, 0, 2, 4, 3]
"""The landmarks' order after a left-right flip."""
_CENTRED_TEMPLATE = (TEMPLATE - TEMPLATE.mean(0)).view(np.complex64)[:, 0]
_TEMPLATE_WEIGHTS = _CENTRED_TEMPLATE.conj() / np.linalg.norm(_CENTRED_TEMPLATE) ** 2


def fit_similarity(source: Floats, target: Floats) -> Floats:
    """The least-squares turn, scale and shift from `source` (..., P, 2) to `target`, as matrices (..., 2, 3)."""
    # As complex numbers the map is z -> a * z + b, so the fit is a linear regression.
    z, w = (np.ascontiguousarray(points, np.float32).view(np.complex64)[..., 0] for points in (source, target))
    z_mean, w_mean = (points.sum(-1, keepdims=True) / points.shape[-1] for points in (z, w))
    centred = z - z_mean
    spread = (centred.real**2 + centred.imag**2).sum(-1, keepdims=True)
    a = (centred.conj() * (w - w_mean)).sum(-1, keepdims=True) / (spread + np.float32(1e-9))
    columns = np.concatenate([a, a * np.complex64(1j), w_mean - a * z_mean], -1)
    return np.stack([columns.real, columns.imag], -2)


def turn_and_scale(landmarks: Floats) -> np.ndarray:
    """The turn and scale that `fit_similarity(TEMPLATE, landmarks)` finds, as complex numbers (N,), at less cost."""
    return np.ascontiguousarray(landmarks, np.float32).view(np.complex64)[..., 0] @ _TEMPLATE_WEIGHTS


def transform(matrices: Floats, points: Floats) -> Floats:
    """Apply matrices (..., 2, 3) to points (..., P, 2)."""
    return points @ matrices[..., :2].swapaxes(-1, -2) + matrices[..., None, :, 2]


def turn_of(landmarks: Floats) -> Floats:
    """How far each face (N, 5, 2) looks aside: the nose's distance from the eyes' midline, in eye distances."""
    left, right, nose = landmarks[:, 0], landmarks[:, 1], landmarks[:, 2]
    across = right - left
    return np.abs(((nose - (left + right) / 2) * across).sum(1)) / (across**2).sum(1).clip(1e-6)


def cut(picture: Picture, windows: Floats, side: int, *, finest_level: int = 0) -> Pixels:
    """Cut (N, side, side, 3) crops. Each of `windows` (N, 2, 3) maps a crop's pixels to the picture's.

    A large face is read from a halved level, so that it does not alias. What lies outside is black.
    """
    crops = np.empty((len(windows), side, side, 3), np.uint8)
    for crop, ((a, b, x), (c, d, y)) in zip(crops, windows.tolist(), strict=True):
        level = max(finest_level, int(math.log2(max(math.hypot(a, c), 1))))
        k = 0.5**level
        shift = (k - 1) / 2
        matrix = np.array([[a * k, b * k, x * k + shift], [c * k, d * k, y * k + shift]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cv2.warpAffine(picture.level(level), matrix, (side, side), crop, flags, cv2.BORDER_CONSTANT)
    return crops


def align(picture: Picture, landmarks: Floats) -> Pixels:
    """The aligned crops (N, 112, 112, 3) of the faces whose landmarks (N, 5, 2) are given."""
    to_crop = fit_similarity(landmarks, TEMPLATE).astype(np.float64)
    windows = np.array([cv2.invertAffineTransform(matrix) for matrix in to_crop], np.float32)
    return cut(picture, windows, CROP_SIDE)
