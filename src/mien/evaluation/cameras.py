"""What a surveillance camera does to an aligned crop: its angle, light, motion, size and codec."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from mien.arrays import Floats, Pixels
from mien.vision.alignment import CROP_SIDE, TEMPLATE, fit_similarity

SIZE = (CROP_SIDE, CROP_SIDE)
SOFT_SIDE = 26
"""A crop with no more detail than one of this side counts as blurred."""


def on_camera(crop: Pixels, random: Generator) -> tuple[Pixels, bool]:
    """The crop under a random mix of a camera's faults, and whether those leave it blurred."""
    if random.uniform() < 0.25:
        crop = seen_from(crop, random.normal(0, 12), random.uniform(-10, 35))
    if random.uniform() < 0.6:
        crop = badly_lit(crop, random)
    streak = math.exp(random.uniform(math.log(4), math.log(26))) * (random.uniform() < 0.55)
    if streak:
        crop = in_motion(crop, streak, random.normal(0, 0.5) if random.uniform() < 0.7 else random.uniform(0, math.pi))
    side = round(math.exp(random.uniform(math.log(20), math.log(CROP_SIDE))))
    small = cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA)
    noisy = small + random.standard_normal(small.shape, np.float32) * (7 * random.uniform() ** 2)
    # WebP is a video codec's key frame: predicted blocks and a deblocking filter, as in H.264.
    codec = (".webp", cv2.IMWRITE_WEBP_QUALITY) if random.uniform() < 0.5 else (".jpg", cv2.IMWRITE_JPEG_QUALITY)
    _, file = cv2.imencode(codec[0], _pixels(noisy)[..., ::-1], [codec[1], int(random.integers(25, 95))])
    enlarged = cv2.resize(np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR_RGB)), SIZE)
    misplaced = TEMPLATE + random.normal(0, 0.8 + 0.1 * streak + 20 / side, TEMPLATE.shape).astype(np.float32)
    crop = _pixels(cv2.warpAffine(enlarged, fit_similarity(misplaced, TEMPLATE), SIZE, borderMode=cv2.BORDER_REPLICATE))
    return crop, side <= SOFT_SIDE or streak >= 2 * CROP_SIDE / SOFT_SIDE


def seen_from(crop: Pixels, aside: float, above: float) -> Pixels:
    """The face, laid on a rounded head with a nose, turned by so many degrees and aligned again."""
    yaw, pitch = math.radians(aside), math.radians(above)

    def depth(points: Floats) -> Floats:
        x, y = points[..., 0] - 56, points[..., 1] - 66
        return 34 * np.exp(-((x / 42) ** 2) - (y / 62) ** 2) + 13 * np.exp(-((x / 9) ** 2) - ((y - 4) / 13) ** 2)

    centre, squeeze, slide = np.array([56, 66]), np.cos([yaw, pitch]), np.sin([yaw, pitch])
    landmarks = (TEMPLATE - centre) * squeeze + depth(TEMPLATE)[:, None] * slide
    to_view = fit_similarity(TEMPLATE, landmarks.astype(np.float32))
    seen = np.indices((28, 28))[::-1].transpose(1, 2, 0) * 4.0 + 1.5
    seen = seen @ to_view[:, :2].T + to_view[:, 2]
    source = seen / squeeze + centre
    for _ in range(4):
        source = (source + (seen - depth(source)[..., None] * slide) / squeeze + centre) / 2
    places = cv2.resize(source.astype(np.float32), SIZE)
    return _pixels(cv2.remap(crop, places[..., 0], places[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))


def badly_lit(crop: Pixels, random: Generator) -> Pixels:
    """Dark, against the light, burnt out, under infrared, or faded like an old print."""
    light = crop.astype(np.float32) / 255
    kind = random.choice(["dark", "backlit", "glare", "infrared", "faded"], p=[0.3, 0.2, 0.17, 0.18, 0.15])
    tint = np.exp(random.normal(0, 0.12, 3)).astype(np.float32)
    exposed = light / (light[40:100, 35:77].mean() + 0.05)
    if kind == "dark":
        light = exposed ** random.uniform(1, 1.6) * random.uniform(0.07, 0.3) * tint
    elif kind == "backlit":
        veil = cv2.resize(random.uniform(0, 1, (2, 2)).astype(np.float32), SIZE)[..., None]
        light = (exposed * random.uniform(0.1, 0.3) + veil * random.uniform(0.03, 0.3)) * tint
    elif kind == "glare":
        light = exposed ** random.uniform(0.6, 1) * random.uniform(0.75, 1.05) * np.sqrt(tint)
    elif kind == "infrared":
        light = (light @ np.array([0.85, 0.15, 0], np.float32))[..., None].repeat(3, -1) ** random.uniform(0.5, 1)
    else:
        grey = light.mean(-1, keepdims=True)
        light = grey + (light - grey) * random.uniform(0, 0.6)
        light = (light * random.uniform(0.45, 0.85) + random.uniform(0.05, 0.3)) * np.sqrt(tint)
    return _pixels(light * 255)


def in_motion(crop: Pixels, length: float, angle: float) -> Pixels:
    reach = int(length / 2) + 1
    steps = np.linspace(-0.5, 0.5, 4 * reach) * length
    kernel = np.zeros((2 * reach + 1,) * 2, np.float32)
    rows, columns = (np.rint(reach + steps * part).astype(int) for part in (math.sin(angle), math.cos(angle)))
    np.add.at(kernel, (rows, columns), 1 / len(steps))
    return _pixels(cv2.filter2D(crop, -1, kernel, borderType=cv2.BORDER_REPLICATE))


def cut_off(crop: Pixels, random: Generator) -> Pixels:
    """The crop as it comes from a tight picture, or from a picture's edge: black past some of its sides."""
    half = CROP_SIDE / 2
    reach = np.where(random.uniform(size=4) < 0.6, random.uniform([32, 25, 32, 48], 60), CROP_SIDE)
    corners = (reach[[0, 2, 2, 0]] * [-1, 1, 1, -1] + 1j * reach[[1, 1, 3, 3]] * [-1, -1, 1, 1]) * np.exp(
        1j * random.normal(0, 0.15)
    )
    inside = np.zeros(SIZE, np.uint8)
    cv2.fillPoly(inside, [(np.stack([corners.real, corners.imag], -1) + half).astype(np.int32)], 1)
    return crop * inside[..., None]


def _pixels(values: np.ndarray) -> Pixels:
    return values.clip(0, 255).astype(np.uint8)
