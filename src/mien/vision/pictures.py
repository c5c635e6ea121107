"""Reading pictures: every input form is checked here, once, and becomes RGB uint8 as displayed."""

import os
import stat
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mien.arrays import Pixels
from mien.errors import PictureError
from mien.vision.decoding import (
    check_bytes,
    check_size,
    decode,
    decode_reduced,
    decoding,
    displayed,
    displayed_size,
    open_image,
    peak_bytes,
)

ImageLike = str | os.PathLike[str] | bytes | Image.Image | np.ndarray

REDUCED_FROM_PIXELS = (6_000_000, 24_000_000)
"""The sizes from which a JPEG is first decoded at level 1, and at level 2."""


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
            self._levels[n] = self._make_level(n)
        return self._levels[n]

    def _make_level(self, n: int) -> Pixels:
        finer = self.level(n - 1)
        if min(finer.shape[:2]) == 1:
            finer = np.pad(finer, ((0, 1), (0, 1), (0, 0)), mode="edge")
        return np.asarray(cv2.resize(finer, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))


class _LargeJpeg(Picture):
    """Most faces in a large photo need no fine level, and JPEG can skip the work of making one."""

    def __init__(self, data: bytes, header: Image.Image, first_level: int, name: str) -> None:
        super().__init__(decode_reduced(header, data, 2**first_level), name)
        self.width, self.height = displayed_size(open_image(data, name))
        self._levels = {first_level: self._levels[0]}
        self._data = data

    def _make_level(self, n: int) -> Pixels:
        if n > self.cheapest_level:
            return super()._make_level(n)
        with decoding(self.name):
            return decode_reduced(open_image(self._data, self.name), self._data, 2**n)


def read_picture(image: ImageLike | Picture, name: str | None = None) -> Picture:
    """Read a path, a file's bytes, a PIL image or an RGB array. `name` is what error messages call it."""
    if isinstance(image, Picture):
        return image
    if isinstance(image, str | os.PathLike):
        name = name or os.fspath(image)
        return _from_bytes(_read_file(Path(image), name), name)
    if isinstance(image, np.ndarray):
        return _from_array(image, name or "the array")
    if isinstance(image, bytes | bytearray | memoryview):
        return _from_bytes(bytes(image), name or "the picture")
    if isinstance(image, Image.Image):
        name = name or str(getattr(image, "filename", "")) or "the picture"
        check_size(*image.size, name, image.format)
        with decoding(name):
            return Picture(displayed(image), name)
    raise PictureError(f"a picture must be a path, bytes, a PIL image or an RGB array, not {type(image).__name__}")


def memory_needed(data: bytes, name: str = "the picture") -> int:
    """From a file's header alone, the most bytes that reading it and making all its levels take, besides `data`."""
    with decoding(name):
        return peak_bytes(open_image(data, name), data)


def _read_file(path: Path, name: str) -> bytes:
    try:
        status = path.stat()
        # Reading a pipe or a device might never end. A folder names its own fault when opened.
        if not stat.S_ISREG(status.st_mode) and not stat.S_ISDIR(status.st_mode):
            raise PictureError(f"{name}: is not a regular file")
        check_bytes(status.st_size, name)
        with path.open("rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError as error:
        hint = " (mien reads files, and fetches no URL)" if "://" in name else ""
        raise PictureError(f"{name}: no such file{hint}") from error
    except OSError as error:
        raise PictureError(f"{name[:300]}: cannot be read ({error.strerror})") from error
    except ValueError as error:
        raise PictureError(f"{name[:300]!r}: is not a valid path") from error


def _from_bytes(data: bytes, name: str) -> Picture:
    with decoding(name):
        image = open_image(data, name)
        first_level = sum(image.width * image.height >= pixels for pixels in REDUCED_FROM_PIXELS)
        # A lossless JPEG has no draft.
        if first_level and image.format == "JPEG" and open_image(data, name).draft(None, None):
            return _LargeJpeg(data, image, first_level, name)
        return Picture(decode(image, data), name)


def _from_array(array: np.ndarray, name: str) -> Picture:
    channels = array.shape[2] if array.ndim == 3 else 1
    if array.dtype != np.uint8 or array.ndim not in (2, 3) or channels not in (1, 3, 4):
        raise PictureError(
            f"{name}: must be uint8 RGB, 0 to 255, of shape (height, width, 3), not {array.dtype} {array.shape}"
        )
    check_size(array.shape[1], array.shape[0], name)
    if channels == 3:
        return Picture(np.ascontiguousarray(array), name)
    return read_picture(Image.fromarray(array if channels == 4 else array.reshape(array.shape[:2])), name)
