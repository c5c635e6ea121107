"""From a file's bytes to RGB pixels as displayed, through Pillow."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import cv2
import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, UnidentifiedImageError

from mien.arrays import Pixels
from mien.errors import PictureError

MAX_BYTES = 1_000_000_000
MAX_PIXELS = 130_000_000
MAX_JPEG_PIXELS = 210_000_000
"""Phones save 200 MP as JPEG, which can be decoded at a reduced size."""
MAX_SIDE = 65_500

PILLOW_FORMATS = ("PNG", "BMP", "GIF", "PPM", "WEBP", "AVIF", "TIFF", "JPEG2000")
"""Besides JPEG and HEIC. Pillow knows dozens more; no camera writes them, and one runs Ghostscript."""

ORIENTATIONS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
"""What each EXIF orientation asks for, in this order: swap the axes, mirror left to right, mirror top to bottom."""
UPRIGHT = (False, False, False)

_IGNORE_PILLOW = ("ignore", None, Warning, re.compile(r"PIL\."), 0)


class _Jpeg(JpegImagePlugin.JpegImageFile):
    """Decodes colour straight into an array, which spares two copies made while holding the GIL."""

    padded: np.ndarray | None = None

    def load_prepare(self) -> None:
        self.decodermaxblock = 2**22
        if self.mode == "RGB":
            self.padded = np.empty((self.height, self.width, 4), np.uint8)
            self.im = Image.frombuffer("RGBX", self.size, self.padded, "raw", "RGBX", 0, 1).im
        else:
            super().load_prepare()


@contextmanager
def decoding(name: str) -> Iterator[None]:
    """Wrap calls to Pillow: its warnings about metadata and size stay unsaid, and its errors name the picture."""
    # `warnings.catch_warnings` is not safe in threads; adding and removing one entry is.
    filters: list = warnings.filters  # type: ignore[assignment]
    filters.insert(0, _IGNORE_PILLOW)
    try:
        yield
    except PictureError:
        raise
    except UnidentifiedImageError as error:
        raise PictureError(
            f"{name}: is damaged or not a picture (mien reads JPEG, HEIC, {', '.join(PILLOW_FORMATS)})"
        ) from error
    except Image.DecompressionBombError as error:
        raise PictureError(f"{name}: has more pixels than the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except MemoryError as error:
        raise PictureError(f"{name}: there is not enough memory to decode it") from error
    except Exception as error:  # Decoders raise nearly anything on a damaged file.
        reason = " ".join(str(error).split())
        raise PictureError(f"{name}: is damaged or cut short ({reason})") from error
    finally:
        with suppress(ValueError):
            filters.remove(_IGNORE_PILLOW)


def open_image(data: bytes, name: str) -> Image.Image:
    """Read the header, whatever the file is called, and check its size before any pixel is decoded."""
    if not data:
        raise PictureError(f"{name}: is empty")
    check_bytes(len(data), name)
    file = io.BytesIO(data)
    image: Image.Image
    if data.startswith(b"\xff\xd8\xff"):
        image = _Jpeg(file)
    elif _is_heic(data):
        from pi_heif import HeifImageFile

        image = HeifImageFile(file)
    else:
        image = Image.open(file, formats=PILLOW_FORMATS)
    check_size(*image.size, name, image.format)
    return image


def check_bytes(count: int, name: str) -> None:
    if count > MAX_BYTES:
        raise PictureError(f"{name}: is larger than the limit of {MAX_BYTES // 10**6:,} MB")


def check_size(width: int, height: int, name: str, kind: str | None = None) -> None:
    limit = MAX_JPEG_PIXELS if kind in ("JPEG", "MPO") else MAX_PIXELS
    if width * height > limit:
        raise PictureError(f"{name}: is {width:,} x {height:,} pixels, past the limit of {limit // 10**6} megapixels")
    if max(width, height) > MAX_SIDE:
        raise PictureError(f"{name}: is {width:,} x {height:,} pixels, past the limit of {MAX_SIDE:,} a side")
    if not width or not height:
        raise PictureError(f"{name}: has no pixels")


def displayed(image: Image.Image) -> Pixels:
    """The image's pixels as a viewer shows them."""
    image.load()  # This turns a TIFF and drops its tag, so it comes before the tag is read.
    return turned(_rgb(image), *_orientation(image))


def displayed_size(jpeg: Image.Image) -> tuple[int, int]:
    return (jpeg.height, jpeg.width) if _orientation(jpeg)[0] else jpeg.size


def displayed_reduced(jpeg: Image.Image, factor: int) -> Pixels:
    """Decode a freshly opened JPEG 2, 4 or 8 times smaller, on a grid that starts at the displayed top left."""
    width, height = displayed_size(jpeg)
    _, mirrored_x, mirrored_y = _orientation(jpeg)
    jpeg.draft(None, (jpeg.width // factor, jpeg.height // factor))
    pixels = displayed(jpeg)
    # The decoder's last row and column overhang the picture. Mirrored, they come first and push the grid along.
    x, y = mirrored_x * (-width % factor) / factor, mirrored_y * (-height % factor) / factor
    if x or y:
        shift = np.array([[1, 0, -x], [0, 1, -y]])
        return np.asarray(cv2.warpAffine(pixels, shift, pixels.shape[1::-1], borderMode=cv2.BORDER_REPLICATE))
    return pixels


def _is_heic(data: bytes) -> bool:
    if data[4:8] != b"ftyp":
        return False
    brands = data[8 : min(int.from_bytes(data[:4]), 256)]
    return b"avi" not in brands and any(brand in brands for brand in (b"hei", b"hev", b"mif1", b"msf1"))


def _orientation(image: Image.Image) -> tuple[bool, bool, bool]:
    # Broken metadata, whatever it raises, is no reason to refuse good pixels.
    with suppress(Exception):
        return ORIENTATIONS.get(image.getexif().get(ExifTags.Base.Orientation, 1), UPRIGHT)
    return UPRIGHT


def turned(pixels: Pixels, swap: bool, mirror_x: bool, mirror_y: bool) -> Pixels:
    """Apply one of `ORIENTATIONS`."""
    if swap:
        pixels = np.asarray(cv2.transpose(pixels))
    if mirror_x or mirror_y:
        pixels = np.asarray(cv2.flip(pixels, -1 if mirror_x and mirror_y else int(mirror_x)))
    return pixels


def _rgb(image: Image.Image) -> Pixels:
    if isinstance(image, _Jpeg) and image.padded is not None:
        return np.asarray(cv2.cvtColor(image.padded, cv2.COLOR_RGBA2RGB))
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        image = _on_white(image if image.mode == "RGBA" else image.convert("RGBA"))
    if image.mode == "L":
        return np.asarray(cv2.cvtColor(np.asarray(image), cv2.COLOR_GRAY2RGB))
    return _array(image if image.mode == "RGB" else image.convert("RGB"))


def _array(image: Image.Image, band_pixels: int = 1_000_000) -> Pixels:
    """Pillow holds two further copies of whatever it hands over, so a large picture goes band by band."""
    if image.width * image.height <= 4 * band_pixels:
        return np.asarray(image)
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    rows = band_pixels // image.width
    for top in range(0, image.height, rows):
        pixels[top : top + rows] = np.asarray(image.crop((0, top, image.width, min(top + rows, image.height))))
    return pixels


def _eight_bits(grey: np.ndarray) -> Pixels:
    """Scale by the depth that the values need: cameras store 10, 12 or 14 bits in 16, and floats end at 1."""
    if grey.dtype != np.uint16:
        grey = np.nan_to_num(grey.astype(np.float32), copy=False, posinf=0).clip(0)
    peak = float(grey.max())
    white = next((2**bits - 1 for bits in (1, 8, 10, 12, 14, 16) if peak <= 2**bits - 1), peak)
    return np.asarray(cv2.convertScaleAbs(grey, alpha=255 / white))


def _on_white(image: Image.Image) -> Image.Image:
    """What transparency hides stays hidden. Screen grabs leave the channel at 0 all over, and mean nothing by it."""
    alpha = image.getchannel("A")
    if alpha.getextrema() in ((0, 0), (255, 255)):
        return image
    ground = Image.new("RGB", image.size, "white")
    ground.paste(image, mask=alpha)
    return ground
