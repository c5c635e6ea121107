import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest

from doors import Refused
from mien.gallery.names import MAX_NAME_LENGTH
from mien.samples import HOPPER
from scenes import orl_photo

NAMES = ["O'Neil", "=1+1", "<b>x</b>", "../x", '"; DROP TABLE people; --', "[bold]x[/bold]", "김 민수"]


def test_names_are_only_text(door, save):
    photos = {name: save(orl_photo(person)) for person, name in enumerate(NAMES, 20)}
    for name, photo in photos.items():
        door.enroll(name, photo)
    assert set(door.names()) == {*NAMES, "Collins", "subject-10"}
    for name, photo in photos.items():
        assert [face["name"] for face in door.identify(photo)] == [name]
        door.forget(name)
    assert door.names() == ["Collins", "subject-10"]


def test_names_are_printed_as_typed_and_never_become_paths(run, save, tmp_path):
    photos = [save(orl_photo(person)) for person in range(20, 20 + len(NAMES))]
    for name, photo in zip(NAMES, photos, strict=True):
        run("enroll", name, photo)
    for result in run("people"), run("identify", *photos, "--annotate", tmp_path / "out"):
        assert all(name in result.out for name in NAMES)
    assert set((tmp_path / "out").iterdir()) == {tmp_path / "out" / f"{photo.stem}-faces.jpg" for photo in photos}


def test_one_jose(door, save):
    decomposed = unicodedata.normalize("NFD", "José")
    door.enroll("José", save(orl_photo(22, 1)))
    door.enroll(decomposed, save(orl_photo(22, 2)))
    assert door.names() == ["Collins", "José", "subject-10"]
    door.forget(decomposed)
    assert "José" not in door.names()


def test_the_limit_on_a_names_length(door):
    with pytest.raises(Refused, match=f"limit of {MAX_NAME_LENGTH}"):
        door.enroll("x" * (MAX_NAME_LENGTH + 1), HOPPER)
    door.enroll("x" * MAX_NAME_LENGTH, HOPPER)


def test_the_next_query_knows_what_another_process_did(door):
    def name_after(*command):
        subprocess.run([sys.executable, "-m", "mien", *command], check=True, capture_output=True)
        return door.identify(HOPPER)[0]["name"]

    assert door.identify(HOPPER)[0]["name"] is None
    assert name_after("enroll", "Hopper", HOPPER) == "Hopper"
    assert name_after("forget", "Hopper") is None


def test_no_byte_of_a_removed_person_remains(door, gallery):
    def stored():
        path = Path(gallery.location)
        return b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*"))

    door.enroll("Grace Hopper", HOPPER)
    (face_id,) = gallery.person("Grace Hopper").face_ids
    blobs = gallery.picture(face_id), gallery.stored_face(face_id)[1].embeddings.tobytes()
    pieces = [b"Grace Hopper", *(blob[at : at + 24] for blob in blobs for at in range(100, len(blob) - 100, 200))]
    before = stored()
    assert sum(piece in before for piece in pieces) > len(pieces) / 2
    door.forget("Grace Hopper")
    after = stored()
    assert not any(piece in after for piece in [*pieces, b"grace hopper"])
