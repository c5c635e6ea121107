import pytest

import mien
from mien.library import enroll_group
from scenes import orl_photo


@pytest.fixture
def gallery(engine, tmp_path):
    with mien.Gallery(tmp_path / "gallery.db", engine) as people:
        yield people


def test_a_number_means_the_group_last_shown_though_the_folder_has_changed(photos, gallery):
    mien.cluster(photos, gallery)
    for photo in range(1, 8):
        orl_photo(7, photo).save(photos / f"7-{photo}.png")
    assert len(enroll_group(photos, 1, "Ben", gallery)) == 3
    assert gallery.identify(orl_photo(2, 9))[0].name == "Ben"
    assert {group.number: group.name for group in mien.cluster(photos, gallery).groups if group.name} == {1: "Ben"}


def test_a_photo_that_now_shows_someone_else_is_not_enrolled(photos, gallery):
    mien.cluster(photos, gallery)
    for path in photos.glob("*/2-*"):
        orl_photo(7).save(path)
    with pytest.raises(mien.MienError, match="changed or gone"):
        enroll_group(photos, 1, "Ben", gallery)
    assert gallery.people() == []


def test_a_group_that_has_another_name_is_refused_whole(photos, gallery):
    mien.cluster(photos, gallery)
    gallery.enroll("Ben", orl_photo(2, 6))
    with pytest.raises(mien.GalleryError, match=r"group 1.*already enrolled as 'Ben'"):
        enroll_group(photos, 1, "Cy", gallery)
    assert [person.name for person in gallery.people()] == ["Ben"]


def test_a_number_that_was_never_shown_is_refused(photos, gallery):
    with pytest.raises(mien.MienError, match="not been grouped yet"):
        enroll_group(photos, 1, "Ben", gallery)
    mien.cluster(photos, gallery)
    with pytest.raises(mien.MienError, match="no group 9"):
        enroll_group(photos, 9, "Ben", gallery)
