"""One rule for every output: a file that mien did not write as that kind of output is never replaced."""

import os
import shutil

import pytest

from mien import samples


@pytest.fixture
def commands(run, orl, tmp_path):
    """By the name of the file that each writes; the path comes last."""
    people = tmp_path / "people"
    for name in "s01", "s02", "s03":
        (people / name).mkdir(parents=True)
        for photo in orl[name][:2]:
            shutil.copy(photo, people / name)
    run("enroll", "Eileen", samples.COLLINS)
    return {f"face.{ending}": ("normalize", samples.COLLINS, "-o") for ending in ("png", "jpg", "webp")} | {
        "result.json": ("evaluate", people, "--out"),
        "report.html": ("evaluate", people, "--report"),
        "sheet.html": ("cluster", people, "--sheet"),
    }


@pytest.mark.parametrize("name", ["face.png", "face.jpg", "face.webp", "result.json", "report.html", "sheet.html"])
def test_an_output_replaces_only_its_own_kind(run, commands, tmp_path, name):
    path = tmp_path / name
    gallery = (tmp_path / "default-gallery.db").read_bytes()
    for precious in samples.HOPPER.read_bytes(), gallery, b'{"pack": "mine"}', b"<!doctype html><title>People in Rome":
        path.write_bytes(precious)
        result = run(*commands[name], path)
        assert (result.code, result.out) == (2, "") and f"{name}: already exists" in result.err
        assert path.read_bytes() == precious
    path.unlink()
    assert [run(*commands[name], path).code for _ in range(2)] == [0, 0]
    if os.name != "nt" and name != "result.json":
        assert path.stat().st_mode & 0o777 == 0o600


def test_one_kind_of_output_does_not_replace_another(run, commands, tmp_path):
    assert run(*commands["sheet.html"], tmp_path / "a.html").code == 0
    assert run(*commands["report.html"], tmp_path / "a.html").code == 2


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_annotated_copies_are_private(run, commands, tmp_path):
    run("identify", samples.COLLINS, "--annotate", tmp_path / "named")
    assert [path.stat().st_mode & 0o777 for path in (tmp_path / "named").iterdir()] == [0o600]
