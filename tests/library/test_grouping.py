import os
import shutil
from dataclasses import replace

import pytest

import mien
from mien.library import reading
from scenes import LANDSCAPE, orl_photo, scene


def summary(library):
    return {group.number: "".join(sorted(path.name[0] for path in group.photos)) for group in library.groups}


def test_photos_are_grouped_by_person_and_left_as_they_were(photos, engine):
    shutil.copy(LANDSCAPE, photos)
    before = {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in photos.rglob("*")}
    library = mien.cluster(photos, engine=engine)
    assert summary(library) == {1: "22222", 2: "3333", 3: "444"}
    assert (library.photos, library.read, library.errors) == (13, 13, ())
    assert {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in photos.rglob("*")
    } == before
    assert library.cache.stat().st_mode & 0o777 == 0o600


def test_forty_people(orl_folder, engine):
    groups = [[path.parent.name for path in group.photos] for group in mien.cluster(orl_folder, engine=engine).groups]
    pairs = [a == b for names in groups for place, a in enumerate(names) for b in names[:place]]
    assert sum(pairs) / len(pairs) > 0.98
    assert sum(pairs) / (40 * 45) > 0.9


def test_a_photo_of_two_is_in_both_groups(photos, engine):
    scene((300, 160), (orl_photo(2, 6), (20, 20)), (orl_photo(3, 6), (180, 20))).save(photos / "both.png")
    assert summary(mien.cluster(photos, engine=engine)) == {1: "22222b", 2: "3333b", 3: "444"}


def test_a_second_run_reads_only_what_changed_and_keeps_the_numbers(photos, engine):
    mien.cluster(photos, engine=engine)
    assert mien.cluster(photos, engine=engine).read == 0
    for path in photos.glob("*/3-*"):
        path.unlink()
    for photo in range(4, 8):
        orl_photo(4, photo).save(photos / f"4-{photo}.png")
    changed = photos / "2024" / "2-1.png"
    was = changed.stat()
    orl_photo(5).save(changed)
    os.utime(changed, ns=(was.st_atime_ns, was.st_mtime_ns))
    library = mien.cluster(photos, engine=engine)
    assert library.read == 5
    assert summary(library) == {3: "4444444", 1: "2222", 4: "2"}
    assert b"3-1.png" not in library.cache.read_bytes()


def test_an_interrupted_run_is_carried_on(photos, engine, monkeypatch):
    def interrupted(results, *_):
        yield from (next(results) for _ in range(5))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(reading, "with_progress", interrupted)
        mien.cluster(photos, engine=engine)
    assert mien.cluster(photos, engine=engine).read == 7


def test_other_networks_read_everything_again(photos, engine):
    mien.cluster(photos, engine=engine)
    other = mien.Engine(engine.pack)
    other.pack = replace(engine.pack, files={**engine.pack.files, "detector": engine.pack.spec("encoder")})
    library = mien.cluster(photos, engine=other)
    assert (library.read, list(summary(library))) == (12, [4, 5, 6])


def test_broken_files_are_named_and_odd_names_are_read(photos, engine):
    (photos / "cut.png").write_bytes((photos / "2024" / "2-1.png").read_bytes()[:300])
    (photos / "._2-1.png").write_bytes(b"junk")
    orl_photo(4, 4).save(photos / os.fsdecode(b"4 caf\xe9.PNG"))
    library = mien.cluster(photos, engine=engine)
    assert sorted(summary(library).values()) == ["22222", "3333", "4444"]
    (error,) = library.errors
    assert "cut.png" in str(error)


def test_enrolled_people_get_their_names(photos, engine, tmp_path):
    with mien.Gallery(tmp_path / "gallery.db", engine) as gallery:
        gallery.enroll("Ben", orl_photo(3, 6))
        gallery.enroll("Cy", orl_photo(7))
        assert [group.name for group in mien.cluster(photos, gallery).groups] == [None, "Ben", None]


def test_groups_of_one_name_become_one_unless_they_share_a_photo(photos, engine, tmp_path):
    with mien.Gallery(tmp_path / "gallery.db", engine) as gallery:
        gallery.enroll_many([("Ben", orl_photo(2)), ("Ben", orl_photo(3))], force=True)
        assert summary(mien.cluster(photos, gallery)) == {1: "222223333", 2: "444"}
        scene((300, 160), (orl_photo(2, 6), (20, 20)), (orl_photo(3, 6), (180, 20))).save(photos / "both.png")
        names = [group.name for group in mien.cluster(photos, gallery).groups]
    assert (len(names), names.count("Ben")) == (3, 1)


def test_a_library_without_faces_has_no_groups(tmp_path, engine):
    shutil.copy(LANDSCAPE, tmp_path)
    library = mien.cluster(tmp_path, engine=engine)
    assert (library.groups, library.ungrouped) == ((), ())


def test_a_folder_that_is_missing_or_empty_is_refused(tmp_path, engine):
    with pytest.raises(mien.MienError, match="no such folder"):
        mien.cluster(tmp_path / "gone", engine=engine)
    with pytest.raises(mien.MienError, match="holds no pictures"):
        mien.cluster(tmp_path, engine=engine)


def test_a_file_that_is_no_cache_is_left_alone(photos, engine, tmp_path):
    mien.Gallery(tmp_path / "gallery.db").close()
    for path in (tmp_path / "gallery.db", photos / "2024" / "2-1.png"):
        before = path.read_bytes()
        with pytest.raises(mien.MienError, match="not a library's cache"):
            mien.cluster(photos, engine=engine, cache=path)
        assert path.read_bytes() == before


def test_new_rights_links_and_names_neither_read_nor_renumber(photos, engine):
    before = summary(mien.cluster(photos, engine=engine))
    first, second = photos / "2024/2-1.png", photos / "2024/2-2.png"
    changes = [
        lambda: [path.chmod(0o700) for path in photos.rglob("*")],
        lambda: shutil.copytree(photos, photos.with_name("backup"), copy_function=os.link),
        lambda: (first.rename(photos / "held"), second.rename(first), (photos / "held").rename(second)),
        lambda: (photos / "2024").rename(photos / "holiday"),
    ]
    for change in changes:
        change()
        library = mien.cluster(photos, engine=engine)
        assert (library.read, summary(library)) == (0, before)
        assert all(path.exists() for group in library.groups for path in group.photos)


def test_a_face_that_is_enrolled_under_a_new_name_leaves_its_group(photos, engine, tmp_path):
    with mien.Gallery(tmp_path / "gallery.db", engine) as gallery:
        *others, twin = mien.cluster(photos, gallery).groups[0].photos
        gallery.enroll_many([("Ben", photo) for photo in others])
        gallery.enroll("Cy", twin, force=True)
        names = {path: group.name for group in mien.cluster(photos, gallery).groups for path in group.photos}
        assert (names[twin], names[others[0]], len(names)) == ("Cy", "Ben", 12)
        assert names == {path: gallery.identify(path)[0].name for path in names}
