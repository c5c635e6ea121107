import shutil

import numpy as np
import pytest
from PIL import Image

import mien
from doors import Refused
from mien.samples import COLLINS, HOPPER, SUBJECT_10, SUBJECT_10_AGAIN
from scenes import DATA, declared_png, encoded

PHOTO = Image.open(COLLINS).crop((100, 0, 356, 256))
PIXELS = np.asarray(PHOTO)
DEEP = np.asarray(PHOTO.convert("L")).astype(np.uint16) * 257


def test_each_format_and_mode(door, save):
    files = {
        "grey.jpg": encoded(PHOTO.convert("L"), "JPEG"),
        "rgba.png": encoded(PHOTO.convert("RGBA")),
        "palette.png": encoded(PHOTO.quantize()),
        "cmyk.jpg": encoded(PHOTO.convert("CMYK"), "JPEG"),
        "deep.png": encoded(DEEP),
        "deep.tif": encoded(DEEP, "TIFF"),
        "grey.pgm": encoded(PHOTO.convert("L"), "PPM"),
        "photo.bmp": encoded(PHOTO, "BMP"),
        "progressive.jpg": encoded(PHOTO, "JPEG", progressive=True),
        "photo.webp": encoded(PHOTO, "WEBP"),
        "photo.avif": encoded(PHOTO, "AVIF", speed=10),
        "photo.heic": (DATA / "collins.heic").read_bytes(),
        "turned.heic": (DATA / "collins-turned.heic").read_bytes(),
    }
    found = {name: [face["name"] for face in door.identify(save(data, name))] for name, data in files.items()}
    assert found == {name: ["Collins"] for name in files}


@pytest.mark.parametrize(
    ("name", "kind"), [("PHOTO.JPG", "JPEG"), ("webp.jpg", "WEBP"), ("Sánchez/김 민수.jpg", "JPEG")]
)
def test_the_files_name_makes_no_difference(door, save, name, kind):
    data = encoded(PHOTO, kind)
    (odd,), (plain,) = (door.identify(save(data, each)) for each in (name, f"plain.{kind.lower()}"))
    assert (odd["name"], odd["box"], odd["similarity"]) == ("Collins", plain["box"], plain["similarity"])


def test_an_array_is_as_its_plain_copy(engine):
    grey = np.asarray(PHOTO.convert("L"))
    assert not PIXELS.flags.writeable
    for array, plain in [
        (PIXELS[..., ::-1].copy()[..., ::-1], PIXELS.copy()),
        (PIXELS, PIXELS.copy()),
        (grey, np.dstack([grey] * 3)),
    ]:
        assert np.array_equal(engine.main_face(array).embedding, engine.main_face(plain).embedding)


@pytest.mark.parametrize("array", [PIXELS / 255, PIXELS.astype(np.float32), PIXELS.transpose(2, 0, 1)])
def test_a_wrong_array_is_told_what_is_wanted(engine, array):
    with pytest.raises(mien.PictureError, match=r"uint8 RGB.*\(height, width, 3\)"):
        engine.verify(array, array)


def test_path_bytes_image_and_array_give_one_embedding(engine):
    forms = COLLINS, COLLINS.read_bytes(), Image.open(COLLINS), np.asarray(Image.open(COLLINS))
    first, *others = (engine.main_face(form).embedding for form in forms)
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (COLLINS.read_bytes()[:20_000], "cut short"),
        (b"notes", "not a picture"),
        (declared_png(50_000, 50_000), "limit of"),
    ],
    ids=["truncated", "text", "bomb"],
)
def test_a_bad_file_is_named(door, save, data, cause):
    with pytest.raises(Refused, match=rf"bad\.jpg: .*{cause}"):
        door.identify(save(data, "bad.jpg"))


def test_an_untidy_folder(run, save):
    save(SUBJECT_10.read_bytes(), "Ada/good.JPG")
    save(HOPPER.read_bytes(), "Hopper/good.jpg")
    folder = save(SUBJECT_10_AGAIN.read_bytes()[:900], "Ada/cut.jpg").parents[1]
    for junk in "Ada/notes.txt", ".DS_Store", "Ada/._good.JPG", "__MACOSX/Ada/good.jpg":
        save(b"junk", junk)
    for command in ("enroll", "--from"), ("identify",):
        result = run(*command, folder, "--json")
        assert [record.get("name") for record in result.records] == [None, "Ada", "Hopper"]
        assert result.code == 2 and result.err.count("\n") == 1 and "cut.jpg" in result.err


def test_a_name_list_as_a_spreadsheet_saves_it(run, tmp_path):
    for photo in SUBJECT_10, HOPPER:
        shutil.copy(photo, tmp_path)
    text = "\ufeffName;Photo\r\n\r\nSánchez, José;subject-10.jpg\r\n;\r\nHopper;hopper.jpg\r\n"
    (tmp_path / "staff.csv").write_bytes(text.encode())
    result = run("enroll", "--from", tmp_path / "staff.csv", "--json")
    assert result.code == 0 and [record["name"] for record in result.records] == ["Sánchez, José", "Hopper"]
