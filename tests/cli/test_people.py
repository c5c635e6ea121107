import signal
import subprocess
import sys

import pytest

import mien
from mien.samples import COLLINS, HOPPER, SUBJECT_10


@pytest.fixture(autouse=True)
def three_people(private_folders, engine):
    with mien.Gallery(engine=engine) as gallery:
        gallery.enroll_many([("a", COLLINS), ("b", HOPPER), ("list", SUBJECT_10)])


def people(run, *options):
    return {record["name"]: record["faces"] for record in run("people", "--json", *options).records}


def test_listing(run):
    assert run("people").out == run("people", "list").out == "name  faces\n----  -----\na     1\nb     1\nlist  1\n"


def test_renaming_never_merges(run):
    assert run("people", "rename", "list", "c").code == 0
    assert run("people", "rename", "a", "b").code == 2
    assert people(run) == {"a": 1, "b": 1, "c": 1}


def test_merging_needs_both_people(run):
    assert run("people", "merge", "a", "typo").code == 2
    assert run("people", "merge", "a", "b", "--json").records == [{"name": "b", "faces": 2, "id": 2}]
    assert people(run) == {"b": 2, "list": 1}


def test_export_and_import_with_the_option_on_either_side(run, tmp_path):
    backup, other = tmp_path / "backup.db", tmp_path / "other.db"
    assert run("people", "export", backup).code == 0
    assert run("people", "export", backup).code == 2
    assert run("people", "--gallery", other, "import", backup, "--json").records == [{"people": 3, "faces": 3}]
    assert run("people", "import", backup, "--gallery", other, "--json").records == [{"people": 0, "faces": 0}]
    assert people(run, "--gallery", other) == people(run)


def test_forgetting(run):
    assert run("forget", "a", "--json").records == [{"name": "a", "faces_erased": 1}]
    assert run("forget", "a").code == 2
    assert people(run) == {"b": 1, "list": 1}


def test_single_faces_are_listed_moved_and_erased(run, tmp_path):
    assert run("people", "move", 1, "b").code == 0
    assert run("people", "faces", "b").out == "1\n2\n"
    saved = run("people", "faces", "b", "--save", tmp_path / "b", "--json").records
    assert saved == [{"name": "b", "face_id": i, "file": str(tmp_path / "b" / f"{i}.png")} for i in (1, 2)]
    with mien.Gallery() as gallery:
        assert (tmp_path / "b" / "2.png").read_bytes() == gallery.picture(2)
    assert run("forget", "--face", 1, "--json").records == [{"name": "b", "faces_erased": 1}]
    for muddled in ["forget"], ["forget", "--face", 1], ["forget", "b", "--face", 3], ["people", "move", 1, "c"]:
        assert run(*muddled).code == 2
    assert people(run) == {"a": 0, "b": 1, "list": 1}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_sigterm_in_an_export_leaves_nothing(tmp_path):
    script = """if True:
        import signal, sys
        from mien import cli
        from mien.store.store import Store
        add_face = Store.add_face
        Store.add_face = lambda *arguments: add_face(*arguments) == 2 and signal.raise_signal(signal.SIGTERM)
        cli.main(sys.argv[1:])
    """
    (folder := tmp_path / "out").mkdir()
    done = subprocess.run([sys.executable, "-c", script, "people", "export", folder / "backup"], check=False)
    assert done.returncode == 128 + signal.SIGTERM
    assert list(folder.iterdir()) == []
