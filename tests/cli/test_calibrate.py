import shutil

import numpy as np
import pytest

import mien
from mien.packs.writing import files_of, write_pack


@pytest.fixture
def people(orl, tmp_path):
    for name, paths in list(orl.items())[:16]:
        (tmp_path / "people" / name).mkdir(parents=True)
        for path in paths[:2]:
            shutil.copy(path, tmp_path / "people" / name)
    return tmp_path / "people"


def test_few_people_only_tighten_and_learn_how_many_a_rate_takes(run, engine, people, orl, tmp_path):
    result = run("calibrate", people, "--out", tmp_path / "new", "--false-match-rate", "1e-6")
    assert result.code == 0
    assert "earlier calibration is kept" in result.out
    assert "1 in 1,000,000 takes about 4,473 people" in result.out
    faces = engine.encode(np.stack([engine.main_face(paths[0]).crop for paths in list(orl.values())[:8]]))
    new = mien.Engine(tmp_path / "new")
    assert np.all(new.matcher.thresholds(faces, faces) >= engine.matcher.thresholds(faces, faces) - 1e-5)
    assert new.pack.files == engine.pack.files


def test_an_uncalibrated_pack_needs_a_rate_that_the_data_supports(run, engine, people, orl, tmp_path):
    bare = write_pack(tmp_path / "bare", "", files_of(engine.pack), {}).folder
    a, b, stranger = *orl["s30"][:2], orl["s31"][0]
    assert "mien calibrate" in run("verify", a, b, "--models", bare).err

    arguments = "calibrate", people, "--models", bare, "--out", tmp_path / "new"
    refused = run(*arguments)
    assert refused.code == 2
    assert "16 people can measure down to 1 in 12" in refused.err and "448 people" in refused.err
    assert not (tmp_path / "new").exists()

    assert "cautiously" in run(*arguments, "--false-match-rate", "0.1", "--json").records[0]["notes"][0]
    lax = "--models", tmp_path / "new", "--false-match-rate", "0.01"
    assert [run("verify", a, other, *lax).code for other in (b, stranger)] == [0, 1]


def test_one_person_is_too_few_and_no_pack_is_replaced(run, people, tmp_path):
    assert "too few people" in run("calibrate", people / "s01", "--out", tmp_path / "new").err
    assert "already exists" in run("calibrate", people, "--out", people).err
