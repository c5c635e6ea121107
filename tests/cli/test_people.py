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
    assert run("people", "merge", "a", "b", "--json").records == [{"name": "b", "faces": 2}]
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
