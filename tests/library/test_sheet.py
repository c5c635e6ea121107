import base64
import io
import re

import pytest
from PIL import Image

import mien
from mien.library import sheet, write_sheet
from scenes import orl_photo


def test_the_sheet_shows_every_face_and_keeps_names_as_text(photos, engine, tmp_path):
    orl_photo(7).save(photos / '"><script>.png')
    with mien.Gallery(tmp_path / "gallery.db", engine) as gallery:
        gallery.enroll("<b>x</b>", orl_photo(2))
        write_sheet(mien.cluster(photos, gallery), tmp_path / "sheet.html")
    page = (tmp_path / "sheet.html").read_text(encoding="utf-8")
    pictures = [Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall(r'base64,([^"]*)', page)]
    assert [picture.size for picture in pictures] == [(80, 80)] * 13
    assert "Group 1: &lt;b&gt;x&lt;/b&gt;" in page
    assert "<script" not in page
    assert (tmp_path / "sheet.html").stat().st_mode & 0o777 == 0o600


def test_a_sheet_never_takes_a_photos_place(photos, engine):
    library = mien.cluster(photos, engine=engine)
    with pytest.raises(mien.MienError, match=r"must end in \.html"):
        write_sheet(library, library.groups[0].photos[0])


@pytest.mark.parametrize("most_groups", [1, 500])
def test_every_photo_can_be_reached(photos, engine, tmp_path, monkeypatch, most_groups):
    monkeypatch.setattr(sheet, "FACES_PER_GROUP", 2)
    monkeypatch.setattr(sheet, "MAX_GROUPS", most_groups)
    write_sheet(mien.cluster(photos, engine=engine), tmp_path / "sheet.html")
    links = re.findall(r'href="([^"]*)', (tmp_path / "sheet.html").read_text(encoding="utf-8"))
    assert sorted(links) == sorted(path.as_uri() for path in photos.rglob("*.png"))
