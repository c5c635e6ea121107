import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mien
from mien.samples import HOPPER, SUBJECT_10, SUBJECT_10_AGAIN
from mien.vision.drawing import COLOURS
from scenes import LANDSCAPE


@pytest.fixture(autouse=True)
def ada(private_folders, engine):
    with mien.Gallery(engine=engine) as gallery:
        gallery.enroll("[red]Ada", SUBJECT_10)


def test_a_row_a_face(run):
    result = run("identify", SUBJECT_10_AGAIN, HOPPER)
    _, _, known, stranger = result.out.splitlines()
    assert result.code == 0 and "[red]Ada" in known and "not recognised" in stranger
    assert "Named 1 of 2 faces in 2 pictures" in result.err


def test_a_line_of_json_a_face(run):
    records = run("identify", SUBJECT_10_AGAIN, HOPPER, "--json").records
    assert [(record["file"], record["face"], record["name"], record["decision"]) for record in records] == [
        (str(SUBJECT_10_AGAIN), 0, "[red]Ada", "same"),
        (str(HOPPER), 0, None, "different"),
    ]


@pytest.mark.parametrize(
    ("files", "code"), [([LANDSCAPE, HOPPER], 0), ([LANDSCAPE], 2), ([Path("absent.jpg"), HOPPER], 2)]
)
def test_exit_2_means_an_unreadable_file_or_no_face_at_all(run, files, code):
    result = run("identify", *files, "--json")
    assert result.code == code and files[0].name in result.err
    assert ["error" in record for record in result.records] == [True, False][: len(files)]


def test_a_missing_gallery_or_an_empty_folder_is_an_error(run, tmp_path):
    assert run("identify", HOPPER, "--gallery", tmp_path / "typo.db").code == 2
    assert not (tmp_path / "typo.db").exists()
    assert "holds no pictures" in run("identify", tmp_path).err


def test_annotating_replaces_nothing_even_among_the_originals(run, tmp_path):
    folder = tmp_path / "photos"
    (folder / "old").mkdir(parents=True)
    originals = [shutil.copy(HOPPER, folder / name) for name in ("a.jpg", "a.png", "a-faces.jpg", "old/a.jpg")]
    records = run("identify", folder, "--annotate", folder, "--json").records
    copies = {Path(record["annotated"]) for record in records}
    assert len(copies) == 4 and folder / "old/a-faces.jpg" in copies
    assert all(original.read_bytes() == HOPPER.read_bytes() for original in originals)
    left, top, _, bottom = map(round, records[0]["box"])
    edge = np.asarray(Image.open(records[0]["annotated"]), int)[(top + bottom) // 2, left - 2]
    assert np.abs(edge - COLOURS["different"]).max() < 60


def test_ctrl_c_still_shows_what_was_found(run, monkeypatch):
    def interrupted(gallery, files):
        yield gallery.identify(files[0])
        raise KeyboardInterrupt

    monkeypatch.setattr(mien.Gallery, "identify_many", interrupted)
    result = run("identify", SUBJECT_10_AGAIN, HOPPER)
    assert result.code == 130 and "Ada" in result.out
