"""Poor copies of good pictures, to measure and calibrate on.

The small ones come from Pillow's and OpenCV's own filters and codecs. Training imitates those in torch, and a figure
measured on that imitation would flatter it.
"""

import io

import cv2
import numpy as np
from PIL import Image

from mien.arrays import Pixels
from mien.evaluation.cameras import cut_off, on_camera
from mien.evaluation.covers import covered
from mien.vision.alignment import CROP_SIDE, TEMPLATE, fit_similarity

CAMERA_BLUR = 0.6
CAMERA_JPEG_QUALITY = 60


def resized(pixels: Pixels, scale: float) -> Pixels:
    """Pillow's bicubic filter, which is antialiased."""
    height, width = (max(1, round(side * scale)) for side in pixels.shape[:2])
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BICUBIC))


def shrunk(crop: Pixels, side: int) -> Pixels:
    """An aligned crop, shrunk to `side` pixels and enlarged again."""
    return resized(resized(crop, side / CROP_SIDE), CROP_SIDE / side)


def blurred(pixels: Pixels, sigma: float) -> Pixels:
    return np.asarray(cv2.GaussianBlur(pixels, (0, 0), sigma), np.uint8)


def compressed(pixels: Pixels, quality: int) -> Pixels:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def filmed(pixels: Pixels, scale: float) -> Pixels:
    """A whole picture as a camera further away would give it: smaller, a little soft, and a JPEG."""
    return compressed(blurred(resized(pixels, scale), CAMERA_BLUR), CAMERA_JPEG_QUALITY)


def surrounded(crop: Pixels, random: np.random.Generator) -> Pixels:
    """Fill the black margin of a crop that was cut from a tight picture with soft, made-up surroundings.

    Once the face itself is unreadable, an encoder goes by what is around it, and real faces have no black margin.
    """
    inside = cv2.erode(np.asarray(crop.any(-1), np.float32), np.ones((3, 3)))[..., None]
    continued = cv2.blur(crop * inside, (45, 45)) / (cv2.blur(inside, (45, 45))[..., None] + 1e-3)
    shades = random.uniform(0, 255) + random.normal(0, 50, (4, 4, 1)) + random.normal(0, 15, (4, 4, 3))
    backdrop = cv2.resize(shades, (CROP_SIDE, CROP_SIDE), interpolation=cv2.INTER_CUBIC)
    filling = continued + random.uniform() * (backdrop - continued)
    return np.where(inside, crop, filling.clip(0, 255)).astype(np.uint8)


def spoiled(crop: Pixels, random: np.random.Generator) -> Pixels:
    """An aligned crop with a random mix of what cameras do to faces, from slight to ruinous."""
    if random.uniform() < 0.8:
        crop = surrounded(crop, random)
    side = round(np.exp(random.uniform(np.log(5), np.log(56))))
    kind = random.choice(["shrunk", "blurred", "filmed", "on camera", "covered"], p=[0.2, 0.14, 0.3, 0.18, 0.18])
    if kind == "covered":
        crop = covered(crop, TEMPLATE, random)
        return cut_off(crop, random) if random.uniform() < 0.4 else crop
    if kind == "on camera":
        return on_camera(crop, random)[0]
    if kind == "blurred":
        return blurred(crop, 60 / side)
    if kind == "shrunk":
        return shrunk(crop, side)
    side = max(side, 10)
    small = blurred(resized(crop, side / CROP_SIDE), random.uniform(0.2, 0.9)) * random.uniform(0.3, 1.1)
    noisy = small + random.normal(0, random.uniform(0, 6), small.shape)
    saved = compressed(noisy.clip(0, 255).astype(np.uint8), int(random.integers(30, 95)))
    # A detector places a small face's landmarks to within about half a pixel.
    misplaced = TEMPLATE + random.normal(0, 0.5 * CROP_SIDE / side, TEMPLATE.shape).astype(np.float32)
    enlarged = cv2.resize(saved, (CROP_SIDE, CROP_SIDE))
    warp = fit_similarity(misplaced, TEMPLATE)
    return np.asarray(cv2.warpAffine(enlarged, warp, (CROP_SIDE,) * 2, borderMode=cv2.BORDER_REPLICATE), np.uint8)
