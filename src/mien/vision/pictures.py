"""Reading pictures: every input form is checked here, once, and becomes RGB uint8 as displayed."""

import io
import os
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from mien.arrays import Pixels
from mien.errors import PictureError

ImageLike = str | os.PathLike[str] | bytes | Image.Image | np.ndarray


class Picture:
    """A picture and its halvings. Level n is 2**n times smaller; each is made once, when first asked for."""

    def __init__(self, pixels: Pixels, name: str) -> None:
        self.name = name
        self.height, self.width = pixels.shape[:2]
        self._levels = {0: pixels}

    @property
    def cheapest_level(self) -> int:
        """The finest level that can be had without decoding the file again."""
        return min(self._levels)

    def level(self, n: int = 0) -> Pixels:
        """Pixel (i, j) of the result covers the square from (i, j) * 2**n to (i + 1, j + 1) * 2**n."""
        if n not in self._levels:
            finer = self.level(n - 1)
            if min(finer.shape[:2]) == 1:
                finer = np.pad(finer, ((0, 1), (0, 1), (0, 0)), mode="edge")
            self._levels[n] = np.asarray(cv2.resize(finer, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        return self._levels[n]


def read_picture(image: ImageLike | Picture, name: str | None = None) -> Picture:
    """Read a path, a file's bytes, a PIL image or an RGB array. `name` is what error messages call it."""
    if isinstance(image, Picture):
        return image
    if isinstance(image, np.ndarray):
        return Picture(np.ascontiguousarray(image), name or "the array")
    name = name or (os.fspath(image) if isinstance(image, str | os.PathLike) else "the picture")
    try:
        if not isinstance(image, Image.Image):
            image = Image.open(io.BytesIO(image if isinstance(image, bytes) else Path(image).read_bytes()))
        return Picture(np.asarray(ImageOps.exif_transpose(image).convert("RGB")), name)
    except OSError as error:
        raise PictureError(f"{name}: {error}") from error
