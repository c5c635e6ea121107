import io
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageOps

from mien import PictureError, samples
from mien.vision import decoding, pictures
from mien.vision.pictures import read_picture
from scenes import DATA, declared_png, encoded, oriented

pytestmark = pytest.mark.filterwarnings("error")

PHOTO = Image.open(samples.COLLINS).crop((0, 0, 512, 400))
PIXELS = np.asarray(PHOTO)
GREY = np.asarray(PHOTO.convert("L"))


def error_of(pixels, expected=PIXELS):
    assert pixels.dtype == np.uint8 and pixels.flags.c_contiguous
    return np.abs(pixels.astype(int) - expected).mean()


def test_every_form_gives_the_same_pixels():
    expected = np.asarray(Image.open(samples.COLLINS))
    data = samples.COLLINS.read_bytes()
    for form in samples.COLLINS, str(samples.COLLINS), data, bytearray(data), Image.open(io.BytesIO(data)), expected:
        assert error_of(read_picture(form).level(), expected) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(kind, orientation):
    data = oriented(PHOTO.reduce(4), orientation, kind, **({} if kind == "TIFF" else {"quality": 95}))
    for form in data, Image.open(io.BytesIO(data)), ImageOps.exif_transpose(Image.open(io.BytesIO(data))):
        assert error_of(read_picture(form).level(), np.asarray(PHOTO.reduce(4))) < 5


@pytest.mark.parametrize("file", ["collins.heic", "collins-turned.heic"])
def test_heic(file):
    assert error_of(read_picture(DATA / file).level()) < 5


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        ("RGBA", "PNG"),
        ("P", "PNG"),
        ("P", "GIF"),
        ("CMYK", "JPEG"),
        ("CMYK", "TIFF"),
        ("RGB", "BMP"),
        ("RGB", "JPEG2000"),
    ],
)
def test_colour_modes(mode, kind):
    image = PHOTO.quantize() if mode == "P" else PHOTO.convert(mode)
    assert error_of(read_picture(encoded(image, kind)).level()) < 5


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (GREY, "PPM"),
        *((GREY.astype(np.uint16) * 257, kind) for kind in ("PNG", "TIFF", "PPM")),
        (GREY.astype(np.uint16) * 16, "PNG"),
        (GREY.astype(np.uint16), "PNG"),
        (GREY.astype(np.int32) * 257, "TIFF"),
        (GREY.astype(np.float32) / 255, "TIFF"),
    ],
)
def test_deep_grey_is_scaled(values, kind):
    assert error_of(read_picture(encoded(values, kind)).level(), GREY[..., None]) < 1


def test_transparent_parts_are_white():
    alpha = np.full_like(GREY, 255)
    alpha[:100] = 0
    for form in np.dstack([PIXELS, alpha]), encoded(np.dstack([PIXELS, alpha])):
        pixels = read_picture(form).level()
        assert (pixels[:100] == 255).all() and (pixels[100:] == PIXELS[100:]).all()


def test_an_unused_alpha_channel_hides_nothing():
    assert error_of(read_picture(np.dstack([PIXELS, 0 * GREY])).level()) == 0


def test_array_views_and_grey_arrays():
    assert error_of(read_picture(PIXELS[..., ::-1].copy()[..., ::-1]).level()) == 0
    assert error_of(read_picture(np.asfortranarray(PIXELS)).level()) == 0
    for grey in GREY, GREY[..., None], np.asfortranarray(GREY):
        assert error_of(read_picture(grey).level(), GREY[..., None]) == 0


def test_a_picture_copied_in_bands_is_whole():
    large = PHOTO.resize((2301, 1801))
    assert np.array_equal(read_picture(large).level(), np.asarray(large))


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (PIXELS / 255, "must be uint8.*not float64"),
        (PIXELS.transpose(2, 0, 1), r"\(height, width, 3\), not uint8 \(3, 400, 512\)"),
        (PIXELS[None], "height, width"),
        (PIXELS[:0], "no pixels"),
        (None, "not NoneType"),
        (b"", "is empty"),
        (b"some notes", "not a picture"),
        (b"\0\0\0\x18ftypisom\0\0\0\0isommp42", "not a picture"),
        (encoded(PHOTO, "EPS"), "not a picture"),
        (declared_png(60_000, 60_000), "limit of 130 megapixels"),
        (declared_png(12_000, 12_000), "limit of 130 megapixels"),
        (declared_png(1, 1_000_000), "limit of 65,500 a side"),
        ("https://example.com/a.jpg", "fetches no URL"),
        ("a\0.jpg", "not a valid path"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_say_why(image, cause):
    with pytest.raises(PictureError, match=cause):
        read_picture(image)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "BMP", "GIF", "PPM", "HEIC"])
@pytest.mark.parametrize("share", [0.002, 0.6])
def test_a_truncated_file_is_named_in_one_line(tmp_path, kind, share):
    data = (DATA / "collins.heic").read_bytes() if kind == "HEIC" else encoded(PHOTO, kind)
    path = tmp_path / "cut.jpg"
    path.write_bytes(data[: int(len(data) * share)])
    with pytest.raises(PictureError, match=r"\A\S*cut.jpg: is damaged.*\Z"):
        read_picture(path)


def test_paths_that_are_no_picture_file(tmp_path):
    with (tmp_path / "vast.jpg").open("wb") as file:
        file.truncate(decoding.MAX_BYTES + 1)
    causes = {"vast.jpg": "limit of 1,000 MB", "absent.jpg": "no such file", ".": "cannot be read"}
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe.jpg")
        causes["pipe.jpg"] = "not a regular file"
    for name, cause in causes.items():
        with pytest.raises(PictureError, match=cause):
            read_picture(tmp_path / name)


def test_broken_metadata_costs_no_picture_and_leaves_no_warning():
    files = [encoded(PHOTO, "JPEG", exif=b"Exif\0\0" + junk) for junk in (b"II*\0\x08\0\0\0\xff\xff", b"rubbish!")]
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert all(error_of(picture.level()) < 5 for picture in pool.map(read_picture, files * 10))
    assert warnings.filters == before


def test_reading_changes_nothing_in_pillow_and_loads_heic_only_when_needed():
    script = f"""
import sys
from PIL import Image, ImageFile
limit = Image.MAX_IMAGE_PIXELS
from mien.vision.pictures import read_picture
read_picture({str(samples.COLLINS)!r})
assert "pi_heif" not in sys.modules
read_picture({str(DATA / "collins.heic")!r})
assert "HEIF" not in Image.OPEN and Image.MAX_IMAGE_PIXELS == limit and not ImageFile.LOAD_TRUNCATED_IMAGES
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("size", [(1, 1), (800, 10), (3, 5)])
def test_levels_never_run_out(size):
    assert read_picture(Image.new("RGB", size, "red")).level(10).reshape(-1, 3).tolist()[0] == [255, 0, 0]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("size", [(403, 301), (402, 304)])
def test_a_reduced_jpeg_keeps_its_geometry(monkeypatch, orientation, size):
    monkeypatch.setattr(pictures, "REDUCED_FROM_PIXELS", (10_000, 20_000))
    y, x = np.mgrid[: size[1], : size[0]] + 0.5
    spot = np.uint8(250 * np.exp(-((x - 130) ** 2 + (y - 90) ** 2) / 300))
    data = oriented(Image.fromarray(spot).convert("RGB"), orientation, "JPEG", quality=100)
    picture = read_picture(data)
    assert (picture.width, picture.height, picture.cheapest_level) == (*size, 2)
    for level in 3, 2, 1, 0:
        weights = picture.level(level)[..., 1].astype(float)
        y, x = (np.indices(weights.shape) + 0.5) * 2**level
        assert [np.average(x, weights=weights), np.average(y, weights=weights)] == pytest.approx([130, 90], abs=0.1)
    assert np.array_equal(picture.level(), read_picture(Image.open(io.BytesIO(data))).level())


@pytest.mark.parametrize(("size", "level"), [((2800, 2100), 0), ((4000, 3000), 1), ((6400, 4800), 2)])
def test_large_jpegs_start_at_a_coarser_level(size, level):
    picture = read_picture(encoded(Image.new("L", size), "JPEG"))
    assert picture.cheapest_level == level
    assert picture.level(level).shape == (size[1] >> level, size[0] >> level, 3)
