import io
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

from mien import PictureError, samples
from mien.vision import decoding, pictures
from mien.vision.pictures import memory_needed, read_picture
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


@pytest.fixture(params=[False, True], ids=["strict host", "lenient host"])
def any_host(request, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", request.param)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str)
def test_a_jpeg_whose_end_is_missing(any_host, mode, options):
    data = encoded(PHOTO.convert(mode), "JPEG", **options)
    whole = read_picture(data).level()
    for trailer in b"", bytes(500), b"SEFH\xff\x02junk" * 40, b"\xff\xc4\xff\xffjunk", encoded(PHOTO.reduce(8), "JPEG"):
        assert error_of(read_picture(data[:-2] + trailer).level(), whole) == 0
    assert error_of(read_picture(data[:-100]).level(), whole) < 1
    with pytest.raises(PictureError, match="cut short"):
        read_picture(data[: len(data) // 25])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "BMP", "GIF", "PPM", "JPEG2000"])
def test_no_pixel_comes_from_an_earlier_picture(any_host, kind):
    blank = encoded(Image.new("RGB", PHOTO.size), kind, progressive=True)
    earlier = encoded(PHOTO, kind)
    for data in blank[:-2] + b"\0\0\xff\x02junk", blank[: len(blank) * 3 // 4]:
        read_picture(earlier)
        try:
            assert read_picture(data).level().max() < 3
        except PictureError as error:
            assert "damaged" in str(error)


def test_a_heic_turned_by_exif_alone():
    data = (DATA / "collins-turned.heic").read_bytes()
    at = data.index(b"irot") + 4
    assert error_of(read_picture(data[:at] + b"\0" + data[at + 1 :]).level()) < 5


def test_a_phones_200_megapixels_are_within_the_limit():
    jpeg, heic = bytearray(encoded(PHOTO, "JPEG")), bytearray((DATA / "collins.heic").read_bytes())
    at = jpeg.index(b"\xff\xc0") + 5
    jpeg[at : at + 4] = (12240).to_bytes(2) + (16320).to_bytes(2)
    at = heic.index(b"ispe") + 8
    heic[at : at + 8] = (16320).to_bytes(4) + (12240).to_bytes(4)
    assert all(0.6e9 < memory_needed(bytes(data)) < 1.5e9 for data in (jpeg, heic))


def test_raw_files_and_jpeg_xl_are_refused_by_name():
    with pytest.raises(PictureError, match="is a DNG"):
        read_picture(encoded(PHOTO, "TIFF", tiffinfo={50706: b"\1\4\0\0"}))
    with pytest.raises(PictureError, match="is JPEG XL"):
        read_picture(b"\xff\x0a" + bytes(50))


PEAK = """
import re, sys
from pathlib import Path
from mien.vision.pictures import memory_needed, read_picture

def status(key):
    return 1024 * int(re.search(key + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1])

data = Path(sys.argv[1]).read_bytes()
needed, before = memory_needed(data), status("VmRSS")
picture = read_picture(data)
for level in range(5, -1, -1):
    picture.level(level)
print(needed, status("VmHWM") - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("kind", "mode"), [("PNG", "RGBA"), ("JPEG", "RGB")])
def test_memory_stays_within_what_the_header_promised(tmp_path, kind, mode):
    image = Image.new("RGBA", (6000, 4000), (1, 2, 3, 100)).convert(mode)
    (tmp_path / "large").write_bytes(oriented(image, 6, kind, compress_level=1, progressive=True))
    needed, used = map(int, subprocess.check_output([sys.executable, "-c", PEAK, tmp_path / "large"]).split())
    assert used < needed < 11 * 6000 * 4000


def test_a_large_jpeg_converted_in_place_is_whole():
    data = encoded(PHOTO.resize((2301, 1801)), "JPEG")
    assert np.array_equal(read_picture(data).level(), np.asarray(Image.open(io.BytesIO(data))))
