import numpy as np
import pytest
from PIL import Image

from doors import Refused
from mien.samples import COLLINS, SUBJECT_10_AGAIN
from scenes import BACKGROUND, LANDSCAPE, encoded, oriented, scaled, scene

PHOTO = Image.open(COLLINS).crop((0, 0, 512, 400))
FACE = np.array([178, 62, 271, 176])
"""Where her face is in the photo."""
HEAD = PHOTO.crop((125, 10, 325, 250))
OTHER_PHOTO = scene((300, 260), (scaled(Image.open(SUBJECT_10_AGAIN), 1.5), (60, 40)))


def names(faces):
    return [face["name"] for face in faces]


def centre(face):
    return np.reshape(face["box"], (2, 2)).mean(0)


@pytest.mark.parametrize("size", [1, 6], ids=["small", "decoded at a reduced size"])
def test_each_exif_orientation(door, save, size):
    photo = PHOTO.resize((512 * size + 1, 400 * size + 1))
    for orientation in range(1, 9):
        (face,) = door.identify(save(oriented(photo, orientation), "photo.jpg"))
        assert face["name"] == "Collins"
        assert np.array(face["box"]) / size == pytest.approx(FACE, abs=12)


@pytest.mark.parametrize("degrees", [90, 180, 270, 35, -35])
def test_turned_pixels_with_no_exif(door, save, degrees):
    for photo, name in (PHOTO, "Collins"), (OTHER_PHOTO, "subject-10"):
        turned = photo.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=BACKGROUND)
        assert names(door.identify(save(turned))) == [name]


def test_a_face_that_fills_the_frame(door, save, engine):
    tight = PHOTO.crop(FACE.tolist())
    for close_up in encoded(tight.resize((2450, 3000)), "JPEG"), tight, engine.main_face(COLLINS).crop:
        assert names(door.identify(save(close_up))) == ["Collins"]


@pytest.mark.parametrize(("size", "width"), [((1920, 1080), 20), ((4000, 3000), 40)])
def test_a_small_face_in_a_large_picture(door, save, size, width):
    factor = width / (FACE[2] - FACE[0])
    picture = Image.open(LANDSCAPE).resize(size)
    picture.paste(scaled(PHOTO, factor), (1301, 707))
    (face,) = door.identify(save(encoded(picture, "JPEG", quality=90)))
    assert centre(face) == pytest.approx(centre({"box": FACE * factor}) + np.array([1301, 707]), abs=width / 3)


def test_a_quarter_of_the_brightness(door, save):
    for photo, name in (PHOTO, "Collins"), (OTHER_PHOTO, "subject-10"):
        assert names(door.identify(save(np.asarray(photo) // 4))) == [name]


@pytest.mark.parametrize("corner", [(-65, -70), (270, 150)])
def test_a_face_partly_outside_a_corner(door, save, corner):
    (face,) = door.identify(save(scene((400, 300), (HEAD, corner))))
    left, top, right, bottom = face["box"]
    assert 0 <= left < right <= 400 and 0 <= top < bottom <= 300


@pytest.mark.parametrize(
    "picture",
    [Image.new("RGB", (640, 480)), Image.open(LANDSCAPE), PHOTO.resize((800, 10)), Image.new("RGB", (1, 1))],
    ids=["black", "landscape", "strip", "one pixel"],
)
def test_no_face(door, save, picture):
    file = save(picture, "nobody.png")
    assert door.identify(file) == []
    with pytest.raises(Refused, match=r"nobody\.png: no face"):
        door.verify(file, file)
    with pytest.raises(Refused, match=r"nobody\.png: no face"):
        door.enroll("Nobody", file)
