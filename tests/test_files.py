import os
import sys
import unicodedata

import pytest

from mien import MienError
from mien.files import labelled_pictures, picture_files, write_atomically, write_new


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


def test_folders_give_their_pictures_in_order_and_once(tmp_path):
    wanted = make(tmp_path, "a.JPG", "b/c.heic", "d.png")
    make(tmp_path, ".DS_Store", "._a.jpg", "notes.txt", "Thumbs.db", "__MACOSX/a.jpg", "b/@eaDir/c.jpg", ".git/e.png")
    assert picture_files([tmp_path, wanted[0]]) == wanted


def test_files_that_are_named_stay_whatever_they_are(tmp_path):
    named = [*make(tmp_path, "scan"), tmp_path / "absent.jpg"]
    assert picture_files(named) == named


@pytest.mark.skipif(os.name == "nt", reason="links need special rights on Windows")
def test_links_are_followed_but_not_in_circles(tmp_path):
    make(tmp_path, "elsewhere/a.jpg", "photos/b.jpg")
    (tmp_path / "photos/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "photos/again").symlink_to(tmp_path / "photos")
    (tmp_path / "photos/loop").symlink_to("loop")
    assert [path.name for path in picture_files(tmp_path / "photos")] == ["b.jpg", "a.jpg"]


def test_names_come_from_subfolders_or_from_files(tmp_path):
    paths = make(tmp_path, "Ada/1.jpg", "Ada/old/2.jpg", "J. Smith.png", unicodedata.normalize("NFD", "José/1.jpg"))
    assert labelled_pictures(tmp_path) == list(zip(["Ada", "Ada", "J. Smith", "José"], paths, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "Ada,photos/é.jpg\n",
        "photos\\é.jpg;Ada\n",
        "Staff\n\nID,Photo,Full name\n1,photos/e\u0301.jpg,Ada\n",
        "Wer,Bild\nAda,photos/é.jpg\n",
    ],
)
def test_a_list_names_pictures_from_its_own_folder(tmp_path, text):
    (photo,) = make(tmp_path, "photos/é.jpg")
    (tmp_path / "list.csv").write_text(text, encoding="utf-8")
    ((name, path),) = labelled_pictures(tmp_path / "list.csv")
    assert name == "Ada" and path.samefile(photo)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no pictures"),
        ("name,path\n,a.jpg\n", "line 2: has no name"),
        ("name,path\nAda\n", "line 2: has no picture"),
        ("Ada,King,a.jpg\n", "cannot tell which columns"),
    ],
)
def test_an_unclear_list_is_refused(tmp_path, text, cause):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(MienError, match=cause):
        labelled_pictures(tmp_path / "list.csv")


def test_a_new_file_replaces_none(tmp_path):
    paths = [write_new(tmp_path / "out/a.jpg", data) for data in (b"1", b"2")]
    assert [(path.name, path.read_bytes()) for path in paths] == [("a.jpg", b"1"), ("a-2.jpg", b"2")]


def test_a_failed_write_leaves_nothing(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(MienError, match="taken: cannot be written"):
        write_atomically(tmp_path / "taken", b"1")
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_a_private_file_is_its_owners_alone(tmp_path):
    write_atomically(tmp_path / "a", b"1", private=True)
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.name == "nt", reason="links need special rights on Windows")
def test_a_file_that_links_lead_to_counts_once_under_its_real_path(tmp_path):
    wanted = make(tmp_path, *(f"{folder}/photo.jpg" for folder in "bcdefghi"))
    for photo in wanted:
        (photo.parent / "alias.jpg").symlink_to(photo)
        for other in wanted:
            (photo.parent / other.parent.name).symlink_to(other.parent)
    (tmp_path / "a").symlink_to(tmp_path / "b")
    assert picture_files([tmp_path, tmp_path / "a/photo.jpg"]) == wanted


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no path this long")
def test_a_tree_deeper_than_pythons_stack(tmp_path):
    photo = write_new(tmp_path.joinpath(*"d" * 1100, "a.jpg"), b"1")
    try:
        assert picture_files(tmp_path) == [photo]
    finally:
        photo.unlink()
        os.removedirs(photo.parent)


def test_one_line_counts_the_raw_files_and_videos_passed_over(tmp_path, caplog):
    photo, *_ = make(tmp_path, "a.jpg", "a.xmp", "a.DNG", "b/b.dng", "c.jxl", "d.mov")
    assert picture_files(tmp_path) == [photo]
    assert [line.rpartition(": ")[2] for line in caplog.messages] == ["2 .dng, 1 .jxl, 1 .mov"]
