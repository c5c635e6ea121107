import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np
import pytest

import mien
from galleries import made_up
from mien import samples
from mien.gallery.errors import StoreError, UnavailableError
from mien.store.codes import to_codes
from mien.store.sqlite import file_uri

FORMAT_1 = Path(__file__).with_name("format-1.db")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and signals")


@pytest.fixture
def location(tmp_path):
    return tmp_path / "home" / "what? #1 100%.db"


def test_the_default_place(tmp_path, monkeypatch):
    with mien.Gallery() as gallery:
        assert gallery.location == os.environ["MIEN_GALLERY"]
    monkeypatch.delenv("MIEN_GALLERY")
    monkeypatch.setattr("platformdirs.user_data_path", lambda name, **_: tmp_path / name)
    with mien.Gallery() as gallery:
        assert gallery.location == str(tmp_path / "mien" / "gallery.db")


def test_managing_people_loads_no_model(location, monkeypatch):
    monkeypatch.setenv("MIEN_MODELS", "no-such-pack")
    with mien.Gallery(location) as gallery:
        gallery.add_person("Ada")
        gallery.rename("Ada", "Augusta")
        assert gallery.export(location.with_name("out")).people == 1
        assert gallery.remove("Augusta") == 0


@posix
def test_files_are_private(gallery, location):
    gallery.export(location.with_name("export"))
    with gallery._store.writing():
        gallery.add_person("Ada")
        assert [path.stat().st_mode & 0o777 for path in location.parent.iterdir()] == [0o600] * 3


def test_no_byte_of_an_erased_person_remains(gallery, location, face):
    """Rows are moved about as a table grows and shrinks, so this takes many people, erased in a random order."""
    chance = random.Random(1)
    flat = np.zeros_like(face.crop)
    people = {
        f"<{i:04}>{'x' * chance.randrange(190)}": replace(
            made_up(face, i), **({"crop": flat + i % 256} if i % 8 else {})
        )
        for i in range(1500)
    }
    gallery.enroll_many(people.items(), force=True, trust_name=True)
    pictures = {person.name: gallery.picture(person.face_ids[0]) for person in gallery.people()[::8]}
    erased = chance.sample(sorted(people), 1000)
    with gallery._store.writing():
        for name in erased[:200]:
            gallery.rename(name, f"{name[:6]} renamed")
            gallery.remove(f"{name[:6]} renamed")
        for name in erased[200:]:
            gallery.remove(name)

    assert list(location.parent.iterdir()) == [location]
    data = location.read_bytes()
    assert set(re.findall(rb"<\d{4}>", data)) <= {name[:6].encode() for name in people.keys() - erased}
    for name in pictures:
        embedding, png = people[name].embedding.tobytes(), pictures[name]
        codes = to_codes(people[name].embedding).tobytes()
        pieces = embedding[:16], embedding[-16:], codes[:16], codes[-16:], png[60:76], png[-60:-44]
        traces = [piece in data for piece in pieces]
        assert any(traces) == (name not in erased)


def test_a_backup_put_back_under_an_open_gallery(gallery, location, faces):
    gallery.enroll("Ada", faces[0][0])
    backup = location.read_bytes()
    gallery.remove("Ada")
    gallery.enroll("Bob", faces[1][0])
    assert gallery.match([faces[1][1]])[0].name == "Bob"
    location.write_bytes(backup)
    assert [match.name for match in gallery.match([faces[0][1], faces[1][1]])] == ["Ada", None]


@posix
@pytest.mark.parametrize("put", [shutil.move, shutil.copyfile, shutil.copy2])
def test_an_open_gallery_follows_a_file_of_the_same_size_and_counts_that_is_put_in_its_place(
    gallery, location, engine, faces, put
):
    gallery.enroll("Ada", faces[0][0])
    with mien.Gallery(location.with_name("other"), engine) as other:
        other.enroll("Bob", replace(faces[1][0], crop=faces[0][0].crop))
    assert gallery.match([faces[0][1]])[0].name == "Ada"
    put(other.location, location)
    assert [match.name for match in gallery.match([faces[0][1], faces[1][1]])] == [None, "Bob"]
    gallery.enroll("Cy", faces[2][0])
    with mien.Gallery(location) as elsewhere:
        elsewhere.remove("Bob")
        assert [person.name for person in elsewhere.people()] == ["Cy"]
    assert [match.name for match in gallery.match([faces[1][1], faces[2][1]])] == [None, "Cy"]


@posix
@pytest.mark.parametrize("copied", [None, 0, 50, 20_480])
def test_a_file_that_is_gone_or_half_copied_is_unavailable_until_it_is_whole(gallery, location, copied):
    backup = FORMAT_1.read_bytes()
    location.unlink() if copied is None else location.write_bytes(backup[:copied])
    for call in gallery.people, lambda: gallery.add_person("Ada"):
        with pytest.raises(UnavailableError, match="while the gallery was open"):
            call()
    assert not location.exists() if copied is None else location.read_bytes() == backup[:copied]
    location.write_bytes(backup)
    assert gallery.identify(samples.HOPPER)[0].name == "Grace"


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (PureWindowsPath(r"\\nas\share\g.db"), "file:////nas/share/g.db"),
        (PureWindowsPath(r"C:\my faces\g#1.db"), "file:///C:/my%20faces/g%231.db"),
        (PurePosixPath("/é?.db"), "file:///%C3%A9%3F.db"),
    ],
)
def test_sqlite_takes_the_uri_of_any_path(path, uri):
    assert file_uri(path) == f"{uri}?mode=rw"
    with pytest.raises(sqlite3.OperationalError, match="unable to open"):  # And not "invalid uri authority".
        sqlite3.connect(file_uri(path), uri=True)


@pytest.mark.parametrize("content", [b"x", b"name,photo\n" * 200, samples.HOPPER.read_bytes(), None], ids=range(4))
def test_a_foreign_file_is_named_and_left_alone(tmp_path, content):
    path = tmp_path / "foreign"
    if content is None:
        with closing(sqlite3.connect(path)) as other:
            other.execute("CREATE TABLE people (name)")
    else:
        path.write_bytes(content)
    before = path.read_bytes()
    with pytest.raises(StoreError, match="foreign: this file is not a mien gallery"):
        mien.Gallery(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("typed", ["mysql://me:secret@db/x", "postgresql:/me:secret@db", "host=db password=secret", ""])
def test_a_mistyped_url_does_not_become_a_file(tmp_path, monkeypatch, typed):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StoreError, match="starts with postgresql://") as refusal:
        mien.Gallery(typed)
    assert "secret" not in str(refusal.value)
    assert not list(tmp_path.iterdir())


def test_a_folder_is_not_a_gallery(tmp_path):
    with pytest.raises(StoreError, match="is a folder"):
        mien.Gallery(tmp_path)


def test_a_truncated_gallery_is_called_damaged(tmp_path):
    (tmp_path / "cut.db").write_bytes(FORMAT_1.read_bytes()[:20_000])
    with pytest.raises(StoreError, match="damaged"):
        mien.Gallery(tmp_path / "cut.db")


def test_a_damaged_picture_names_its_person(gallery, location, face, other_engine):
    gallery.enroll("Ada", face)
    gallery._store._run("UPDATE mien_faces SET crop = x'00'")
    with mien.Gallery(location, other_engine) as other, pytest.raises(StoreError, match="picture of 'Ada' is damaged"):
        other.load()


def test_a_full_disk_loses_nothing(gallery, faces):
    gallery.enroll("Ada", faces[0][0])
    gallery._store._run("PRAGMA max_page_count = 1")
    with pytest.raises(StoreError, match="the disk is full"):
        gallery.enroll("Bob", faces[1][0])
    assert [person.name for person in gallery.people()] == ["Ada"]
    gallery._store._run("PRAGMA max_page_count = 100000")
    gallery.enroll("Cy", faces[2][0])
    assert [match.name for match in gallery.match([each[1] for each in faces[:3]])] == ["Ada", None, "Cy"]


@posix
def test_a_read_only_folder_can_be_read_and_says_why_not_written():
    script = """if True:
        import os, mien
        with mien.Gallery("g.db") as gallery:
            os.chmod(".", 0o555)
            if os.geteuid() == 0:  # Root may write anywhere.
                os.seteuid(65534)
            print(len(gallery.people()))
            for call, argument in (gallery.remove, "Grace"), (mien.Gallery, "new.db"), (mien.Gallery, "old.db"):
                try:
                    call(argument)
                except mien.GalleryError as error:
                    print(error)
    """
    with tempfile.TemporaryDirectory() as folder:  # Unlike tmp_path, it is within any user's reach.
        for name in "g.db", "old.db":
            shutil.copyfile(FORMAT_1, Path(folder, name))
        done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True, check=True)
    count, removal, creation, upgrade = done.stdout.splitlines()
    assert count == "2"
    assert "read-only" in removal
    assert creation == "new.db: cannot keep a gallery there (Permission denied)"
    assert "older format 1" in upgrade and "mien people import" in upgrade


@posix
def test_kills_lose_nothing(tmp_path):
    script = Path(__file__).parents[2] / "benchmarks" / "kills.py"
    command = [sys.executable, script, "--kills", "5", "--people", "12", "--out", tmp_path / "kills.json"]
    subprocess.run(command, check=True)
    assert '"faults": []' in (tmp_path / "kills.json").read_text()
