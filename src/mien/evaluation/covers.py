"""Masks, sunglasses, caps and hands, drawn on a face by its five landmarks."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from mien.arrays import Floats, Pixels

MASK_COLOURS = ((165, 200, 230), (120, 175, 215), (235, 235, 238), (215, 215, 225), (25, 25, 28), (65, 68, 75))
SUBPIXELS = 4
"""OpenCV draws at whole numbers, which count in steps of 2 ** -SUBPIXELS."""


class _Sketch:
    """Draws in a face's own frame: x + iy, with 0 between the eyes and 1j between the corners of the mouth."""

    def __init__(self, pixels: Pixels, landmarks: Floats, random: Generator) -> None:
        self.pixels, self.random = pixels.astype(np.float32), random
        points = landmarks[:, 0] + 1j * landmarks[:, 1]
        self._origin = points[:2].mean()
        self._unit = (points[3:].mean() - self._origin) / 1j + 1e-3
        self.landmarks = (points - self._origin) / self._unit
        rows, columns = np.indices(pixels.shape[:2], np.float32)
        self.places = ((columns + 1j * rows - self._origin) / self._unit).astype(np.complex64)
        self.turn = float(np.clip(1 - abs(self.landmarks[1] - self.landmarks[0]) / 0.87, 0, 1))
        self.side = float(np.sign(self.landmarks[2].real) or 1)
        self.light = float(np.clip(self.pixels[abs(self.places - 0.4j) < 0.5].sum() / self._area() / 130, 0.3, 1.05))

    def _area(self) -> int:
        return 3 * max(1, int(np.count_nonzero(abs(self.places - 0.4j) < 0.5)))

    def edge(self, side: int) -> float:
        """Where the head ends, to the left (-1) or the right (1). A turned head reaches further behind its nose."""
        return side * (0.95 + (-0.85 if side == self.side else 0.75) * self.turn)

    def cloth(self, colour: np.ndarray, folds: float) -> np.ndarray:
        """A colour under uneven light."""
        shades = self.random.normal(0, 0.12, (4, 4)).astype(np.float32)
        shade = 1 + cv2.resize(shades, self.pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        sag = self.places.imag + self.random.uniform(-0.1, 0.3) * (self.places.real - self.landmarks[2].real) ** 2
        shade += folds * (sag * self.random.uniform(2.5, 6) % 1 - 0.5)
        return shade[..., None] * (colour.astype(np.float32) * self.light + 8)

    def paint(self, outline: np.ndarray, paint: Floats | float, opacity: float = 1, width: float = 0) -> None:
        """Fill an outline or, given a `width`, draw a line along it."""
        points = (np.asarray(outline) * self._unit + self._origin) * 2**SUBPIXELS
        corners = [np.stack([points.real, points.imag], -1).astype(np.int32)]
        cover = np.zeros(self.pixels.shape[:2], np.uint8)
        if width:
            cv2.polylines(cover, corners, False, 255, max(1, round(width * abs(self._unit))), cv2.LINE_AA, SUBPIXELS)
        else:
            cv2.fillPoly(cover, corners, 255, cv2.LINE_AA, SUBPIXELS)
        share = cv2.GaussianBlur(cover, (3, 3), 0.7)[..., None] * np.float32(opacity / 255)
        self.pixels += share * (paint - self.pixels)


def _rounded(corners: list[complex]) -> np.ndarray:
    """Chaikin's corner cutting, twice."""
    points = np.array(corners)
    for _ in range(2):
        step = np.roll(points, -1) - points
        points = np.stack([points + step / 4, points + step * 3 / 4], 1).ravel()
    return points


def _oval(centre: complex, across: float, down: float, squareness: float = 1) -> np.ndarray:
    turns = np.exp(1j * np.linspace(0, 2 * np.pi, 24))
    x, y = (np.sign(part) * abs(part) ** (1 / squareness) for part in (turns.real, turns.imag))
    return centre + across * x + 1j * down * y


def _mask(face: _Sketch) -> None:
    random, nose = face.random, face.landmarks[2]
    colour = np.array(MASK_COLOURS[random.integers(6)]) if random.uniform() < 0.75 else random.uniform(10, 240, 3)
    cloth = face.cloth(colour + random.normal(0, 7, 3), random.uniform(0, 0.3) * (random.uniform() < 0.6))
    top = nose * random.uniform(0.05, 0.55) if random.uniform() < 0.9 else nose + 0.15j
    cheek, chin = top.imag + random.uniform(0.05, 0.35), random.uniform(1.65, 2.1)
    left, right = (face.edge(side) * random.uniform(0.88, 1.12) for side in (-1, 1))
    left, right = min(left, nose.real - 0.25), max(right, nose.real + 0.25)
    upper = [left + 1j * cheek] * 2 + [top - 0.3 + 0.12j, top - 0.05j, top + 0.3 + 0.12j] + [right + 1j * cheek] * 2
    lower = [right * 0.95 + 1.2j, right * 0.45 + 1j * chin, left * 0.45 + 1j * chin, left * 0.95 + 1.2j]
    for end in (left, right):
        if face.turn < 0.3 or end * face.side < 0:
            face.paint(np.array([end + 1j * cheek, end * 1.25 + 0.1j]), cloth, width=random.uniform(0.02, 0.08))
    face.paint(_rounded(upper + lower), cloth)
    if random.uniform() < 0.25:
        for _ in range(random.integers(1, 7)):
            centre = complex(random.uniform(left, right) * 0.65, random.uniform(0.7, 1.4))
            face.paint(_oval(centre, *random.uniform(0.03, 0.2, 2)), face.cloth(random.uniform(0, 255, 3), 0))


def _sunglasses(face: _Sketch) -> None:
    random, eyes = face.random, face.landmarks[:2]
    across, down = random.uniform(0.3, 0.43) * (1 - 0.5 * face.turn), random.uniform(0.2, 0.36)
    glass = face.cloth(random.uniform(0, 45) + random.uniform(0, 20 if random.uniform() < 0.85 else 150, 3), 0.3)
    frame, width = random.choice([15, 15, 60, 180]) * face.light, random.uniform(0.02, 0.08)
    opacity, squareness = random.uniform(0.82, 1), random.uniform(1, 2)
    face.paint(np.array([face.edge(-1), *eyes, face.edge(1)]) - 0.08j, frame, width=width)
    for eye in eyes:
        lens = _oval(eye + 0.04j, across, down, squareness)
        face.paint(lens, glass, opacity)
        face.paint(lens, frame, width=width)


def _cap(face: _Sketch) -> None:
    random = face.random
    left, right, brim = face.edge(-1) - 0.3, face.edge(1) + 0.3, random.uniform(-0.45, -0.05)
    face.pixels *= (
        np.clip(1 - random.uniform(0, 0.7) * (1 - (face.places.imag - brim) / 0.7), 0.3, 1)[..., None]
        ** (abs(face.places.real - (left + right) / 2) < (right - left) / 2)[..., None]
    )
    sides = brim + random.uniform(-0.2, 0.25)
    corners = [left + 1j * sides] * 2 + [1j * brim] + [right + 1j * sides] * 2 + [right * 0.8 - 1.8j, left * 0.8 - 1.8j]
    face.paint(_rounded(corners), face.cloth(random.uniform(0, 200) * random.uniform(0.5, 1, 3), 0))


def _hand(face: _Sketch) -> None:
    """Fingers, or something held up, over a part of the face."""
    random = face.random
    skin = face.pixels[abs(face.places - 0.5j) < 0.5].sum(0) * 3 / face._area() / face.light
    paint = face.cloth(skin if random.uniform() < 0.5 else random.uniform(0, 230, 3), 0.15)
    tip, heading = complex(random.normal(0, 0.35), random.uniform(0.4, 1)), np.exp(1j * random.uniform(0, np.pi))
    for finger in range(-2, 2):
        start = tip + (0.21j * finger + random.uniform(0, 0.2)) * heading
        face.paint(np.array([start, start + 2 * heading]), paint * random.uniform(0.85, 1.05), width=0.23)


COVERS: dict[str, Callable[[_Sketch], None]] = {"mask": _mask, "sunglasses": _sunglasses, "cap": _cap, "hand": _hand}


def covered(pixels: Pixels, landmarks: Floats, random: Generator, *covers: str) -> Pixels:
    """The picture with these of `COVERS` on its face. By default it gets a random one, most often a mask."""
    if not covers:
        covers = (str(random.choice(["mask", "sunglasses", "hand"], p=[0.68, 0.22, 0.1])),)
        covers += tuple(extra for extra, share in (("sunglasses", 0.05), ("cap", 0.2)) if random.uniform() < share)
    face = _Sketch(pixels, landmarks, random)
    for name in covers:
        COVERS[name](face)
    return face.pixels.clip(0, 255).astype(np.uint8)
