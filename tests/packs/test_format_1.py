"""A pack as the first release wrote it. Later versions must open it and read it alike, so never regenerate it."""

import shutil

import numpy as np
import pytest

import mien
from scenes import DATA

PACK = DATA / "pack-format-1"
CROPS = np.random.RandomState(0).randint(0, 256, (2, 112, 112, 3)).astype(np.uint8)


def test_it_gives_the_embeddings_and_thresholds_that_it_always_gave():
    engine = mien.Engine(PACK, policy=mien.Policy(false_match_rate=0.01))
    a, b = (engine.encode(crop[None])._replace(qualities=np.float32([0.9])) for crop in CROPS)
    assert a.embeddings[0, :4] == pytest.approx([0.0640, 0.0519, -0.3559, -0.2943], abs=1e-3)
    (verdict,) = engine.matcher.judge(a, b)
    assert verdict.decision == "different"
    assert (verdict.similarity, verdict.threshold) == pytest.approx((-0.3409, 0.4283), abs=1e-3)


@pytest.mark.parametrize("file", ["encoder.onnx", "population.npy"])
@pytest.mark.parametrize(
    "harm", [lambda path: path.unlink(), lambda path: path.write_bytes(b"x")], ids=["lost", "changed"]
)
def test_a_damaged_file_is_named(tmp_path, run, file, harm):
    copy = shutil.copytree(PACK, tmp_path / "pack")
    harm(copy / file)
    result = run("models", "check", copy)
    assert result.code == 2 and f"{file}: the pack is damaged" in result.err


def test_a_pack_named_by_a_relative_path_outlives_a_change_of_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(PACK.parent)
    engine = mien.Engine(PACK.name)
    monkeypatch.chdir(tmp_path)
    assert len(engine.embed(CROPS)) == 2
