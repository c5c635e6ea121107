"""From a file's bytes to RGB pixels as displayed, through Pillow."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from mien.arrays import Pixels
from mien.errors import PictureError
from mien.vision.jpeg import BAND_PIXELS, coefficient_bytes, decode_jpeg, open_jpeg

MAX_BYTES = 1_000_000_000
MAX_PIXELS = 130_000_000
MAX_PHONE_PIXELS = 210_000_000
"""For JPEG and HEIC, in which phones save 200 MP."""
MAX_SIDE = 65_500

PILLOW_FORMATS = ("PNG", "BMP", "GIF", "PPM", "WEBP", "AVIF", "TIFF", "JPEG2000")
"""Besides JPEG and HEIC. Pillow knows dozens more; no camera writes them, and one runs Ghostscript."""

PEAK_BYTES = {"WEBP": 20, "AVIF": 24, "JPEG2000": 32}
"""The most that decoding takes for each pixel, in the formats whose libraries hold whole copies of the picture."""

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


class _Heic(ImageFile.ImageFile):
    """A header. pi-heif's own class copies the pixels, drops EXIF's orientation, and may hide a failure."""

    format = "HEIF"

    def _open(self) -> None:
        from pi_heif import open_heif

        file = open_heif(self.fp)
        self.picture = file[file.primary_index]
        self._size, self._mode, self.info = self.picture.size, self.picture.mode, dict(self.picture.info)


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
    image: Image.Image
    if data.startswith(b"\xff\xd8\xff"):
        image = open_jpeg(data)
    elif _is_heic(data):
        image = _Heic(io.BytesIO(data))
    elif data.startswith((b"\xff\x0a", b"\0\0\0\x0cJXL ")):
        raise PictureError(f"{name}: is JPEG XL, which mien does not read; convert it to JPEG")
    else:
        image = Image.open(io.BytesIO(data), formats=PILLOW_FORMATS)
    # Most raw files are TIFFs that start with a thumbnail.
    tags = getattr(image, "tag_v2", {})
    if ExifTags.Base.DNGVersion in tags or tags.get(ExifTags.Base.NewSubfileType) == 1:
        raise PictureError(f"{name}: is a DNG or another camera raw file, which mien does not read; convert it to JPEG")
    check_size(*image.size, name, image.format)
    return image


def peak_bytes(header: Image.Image, data: bytes) -> int:
    """The most memory that `decode` and the picture's halvings take at once."""
    pixels, tag = header.width * header.height, ExifTags.Base
    # Pillow's image takes 4 bytes a pixel, the result 3, and the halvings of a large JPEG 1 while it is decoded again.
    each: float = 7
    if isinstance(header, JpegImageFile):
        converting = 7 if header.mode == "CMYK" else 4 if _orientation(header) == UPRIGHT else 6
        each = max(converting, 4 + coefficient_bytes(header, data)) + 1
    elif isinstance(header, _Heic):
        plain = header.mode == "RGB" and header.info["bit_depth"] == 8 and header.info.get("chroma") == 420
        each = 7 if plain else 20
    elif tags := getattr(header, "tag_v2", None):
        strip = header.width * min(tags.get(tag.RowsPerStrip, header.height), header.height)
        block = max(strip, tags.get(tag.TileWidth, 0) * tags.get(tag.TileLength, 0))
        depth = max(4, tags.get(tag.SamplesPerPixel, 1) * max(tags.get(tag.BitsPerSample, [8])) / 8)
        each = 8 + depth * block / pixels
    elif getattr(header, "custom_mimetype", None) == "image/apng":
        each = 15
    # Some decoders copy the file, and a band is held in several forms.
    return int(pixels * PEAK_BYTES.get(header.format or "", each)) + 2 * len(data) + 48 * min(pixels, BAND_PIXELS)


def check_bytes(count: int, name: str) -> None:
    if count > MAX_BYTES:
        raise PictureError(f"{name}: is larger than the limit of {MAX_BYTES // 10**6:,} MB")


def check_size(width: int, height: int, name: str, kind: str | None = None) -> None:
    limit = MAX_PHONE_PIXELS if kind in ("JPEG", "MPO", "HEIF") else MAX_PIXELS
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


def decode(header: Image.Image, data: bytes) -> Pixels:
    """`displayed` for what `open_image` returned, which is used up so that its memory is free for the next step."""
    if isinstance(header, JpegImageFile):
        stored, orientation = decode_jpeg(header, data), _orientation(header)
    elif isinstance(header, _Heic):
        # A copy, because a view does not keep libheif's memory alive.
        stored = np.array(header.picture) if header.mode == "RGB" else header.picture.to_pillow()
        # libheif has applied the container's own turn or mirroring, which EXIF then only repeats.
        orientation = UPRIGHT if re.search(rb"\0\0\0\x09(irot[\1-\3]|imir)", data) else _orientation(header)
        del header.picture
    else:
        header.load()
        stored, orientation = header, _orientation(header)
    if isinstance(stored, Image.Image):
        with closing(stored) as image:
            stored = _rgb(image)
    return turned(stored, *orientation)


def displayed_size(jpeg: Image.Image) -> tuple[int, int]:
    return (jpeg.height, jpeg.width) if _orientation(jpeg)[0] else jpeg.size


def decode_reduced(jpeg: Image.Image, data: bytes, factor: int) -> Pixels:
    """Decode a freshly opened JPEG 2, 4 or 8 times smaller, on a grid that starts at the displayed top left."""
    width, height = displayed_size(jpeg)
    _, mirrored_x, mirrored_y = _orientation(jpeg)
    jpeg.draft(None, (jpeg.width // factor, jpeg.height // factor))
    pixels = decode(jpeg, data)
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
        pixels = np.asarray(cv2.flip(pixels, -1 if mirror_x and mirror_y else int(mirror_x), pixels if swap else None))
    return pixels


def _rgb(image: Image.Image) -> Pixels:
    white = _white_level(image) if image.mode.startswith(("I", "F")) else None
    hides = white is None and _hides_pixels(image)

    def convert(band: Image.Image) -> Pixels:
        if white is not None:
            band = Image.fromarray(cv2.convertScaleAbs(_deep_grey(band), alpha=255 / white))
        elif hides:
            band, drawn = Image.new("RGB", band.size, "white"), band.convert("RGBA")
            band.paste(drawn, mask=drawn)
        if band.mode == "L":
            return np.asarray(cv2.cvtColor(np.asarray(band), cv2.COLOR_GRAY2RGB))
        return np.asarray(band if band.mode == "RGB" else band.convert("RGB"))

    if image.width * image.height <= BAND_PIXELS:
        return convert(image)
    pixels, top = np.zeros((image.height, image.width, 3), np.uint8), 0
    for band in _bands(image):
        pixels[top : top + band.height] = convert(band)
        top += band.height
    return pixels


def _bands(image: Image.Image) -> Iterator[Image.Image]:
    rows = BAND_PIXELS // image.width
    for top in range(0, image.height, rows):
        yield image.crop((0, top, image.width, min(top + rows, image.height)))


def _deep_grey(image: Image.Image) -> np.ndarray:
    grey = np.asarray(image)
    return grey if grey.dtype == np.uint16 else np.nan_to_num(grey.astype(np.float32), copy=False, posinf=0).clip(0)


def _white_level(image: Image.Image) -> float:
    """By the depth that the values need: cameras store 10, 12 or 14 bits in 16, and floats end at 1."""
    peak = max(float(_deep_grey(band).max()) for band in _bands(image))
    return next((2**bits - 1 for bits in (1, 8, 10, 12, 14, 16) if peak <= 2**bits - 1), peak)


def _hides_pixels(image: Image.Image) -> bool:
    """What transparency hides stays hidden. Screen grabs leave the channel at 0 all over, and mean nothing by it."""
    if not image.has_transparency_data:
        return False
    return {band.convert("RGBA").getchannel("A").getextrema() for band in _bands(image)} not in ({(0, 0)}, {(255, 255)})
