import shutil

import numpy as np
import pytest

import mien
from mien import samples
from mien.packs.manifest import Preprocessing
from mien.packs.sources import BUILTIN, load_pack
from networks import arcface_network


def test_the_environment_chooses_only_where_the_caller_does_not(tmp_path, monkeypatch):
    copy = shutil.copytree(BUILTIN, tmp_path / "copy")
    monkeypatch.setenv("MIEN_MODELS", str(copy))
    assert load_pack().folder == load_pack(copy / "pack.json").folder == copy
    assert load_pack("builtin").folder == BUILTIN


@pytest.mark.parametrize("batch", ["N", 1])
def test_a_bare_encoder_runs_behind_the_builtin_detector(tmp_path, batch):
    (tmp_path / "mine.onnx").write_bytes(arcface_network(batch=batch))
    (tmp_path / "landmarks.onnx").write_bytes(arcface_network(side=192))
    assert load_pack(tmp_path) == load_pack(tmp_path / "mine.onnx")
    faces = mien.Engine(tmp_path).detect(samples.GROUP)
    assert len(faces) >= 4
    assert faces[0].embedding.shape == (16,) and np.linalg.norm(faces[0].embedding) == pytest.approx(1)


def test_a_bare_encoder_decides_only_with_a_threshold(tmp_path):
    (tmp_path / "mine.onnx").write_bytes(arcface_network())
    with pytest.raises(mien.PackError, match="mien calibrate"):
        mien.Engine(tmp_path).verify(samples.COLLINS, samples.COLLINS)
    engine = mien.Engine(tmp_path, policy=mien.Policy(threshold=0.99))
    assert engine.verify(samples.COLLINS, samples.COLLINS).decision == "same"


@pytest.mark.parametrize(
    ("first_node", "expected"), [("conv", Preprocessing()), ("_minusscalar0", Preprocessing("rgb", 0, 1))]
)
def test_pixels_are_scaled_once(tmp_path, first_node, expected):
    (tmp_path / "mine.onnx").write_bytes(arcface_network(first_node=first_node))
    assert load_pack(tmp_path).spec("encoder").preprocessing == expected


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "neither pack.json nor an .onnx"),
        ({"a.onnx": b"rubbish"}, "a.onnx: not a usable ONNX network"),
        ({"a.onnx": arcface_network(side=160)}, r"\(N, 3, 112, 112\)"),
        ({"a.onnx": arcface_network(), "b.onnx": arcface_network()}, r"several encoders \(a.onnx, b.onnx\)"),
        ({"pack.json": b"{"}, "not a readable pack manifest"),
        ({"pack.json": b'{"format": 99}'}, "newer mien"),
    ],
    ids=["empty", "damaged", "wrong input", "two", "damaged manifest", "newer"],
)
def test_a_folder_that_is_no_pack_says_why(tmp_path, files, cause):
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    with pytest.raises(mien.PackError, match=cause):
        load_pack(tmp_path)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(mien.PackError, match=r"sfcae: .*builtin, sface, auraface"):
        load_pack("sfcae")
