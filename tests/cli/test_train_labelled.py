"""`mien train siamese` and `mien train head`, from photos to a pack that the other commands load."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import mien
from mien.training.harness.checkpoints import CHECKPOINT

QUICK = ("--steps", 2, "--batch-people", 2, "--batch-pictures", 2)


@pytest.fixture
def folder_of(tmp_path, orl):
    def make(people, pictures):
        folder = tmp_path / "people"
        folder.mkdir()
        for name in list(orl)[:people]:
            (folder / name).mkdir()
            for photo in orl[name][:pictures]:
                shutil.copy(photo, folder / name)
        return folder

    return make


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def check_decisions(run, orl, *choice):
    """People whom training never saw are verified and identified, and a stranger is not."""
    known, again, stranger = orl["s30"][0], orl["s30"][1], orl["s34"][0]
    assert run("verify", known, again, *choice).code == 0
    assert run("verify", known, stranger, *choice).code == 1
    assert run("enroll", "Ada", known, *choice[:2]).code == 0
    assert [record["name"] for record in run("identify", again, stranger, "--json", *choice).records] == ["Ada", None]


def test_tuning_passes_over_a_corrupt_picture_and_ends_in_a_pack_for_every_command(
    run, folder_of, tmp_path, orl, engine
):
    people, out = folder_of(10, 2), tmp_path / "tuned"
    (people / "s01" / "broken.jpg").write_bytes(b"not a picture")
    result = run("train", "siamese", people, "--out", out, "--json", *QUICK)
    assert result.code == 0, result.err
    assert "left out" in result.err
    assert "broken.jpg" in result.err
    [record] = result.records
    assert (record["step"], record["trained_people"], record["held_out_people"]) == (2, 5, 5)

    tuned = mien.Engine(out)
    replaced = {role for role, spec in engine.pack.files.items() if tuned.pack.spec(role).sha256 != spec.sha256}
    assert replaced == {"encoder", "encoder_float", "encoder_weights", "fine_encoder"}
    assert "s01" not in (out / "pack.json").read_text()
    before, after = engine.main_face(orl["s30"][0]), tuned.main_face(orl["s30"][0])
    assert before.embedding @ after.embedding > 0.95
    assert after.quality == pytest.approx(before.quality, abs=0.05)
    check_decisions(run, orl, "--models", out)


def test_from_scratch_keeps_only_the_detector(run, folder_of, tmp_path, orl):
    arguments = "--from-scratch", "--loss", "triplet", "--mining", "batch-hard", "--plain"
    assert run("train", "siamese", folder_of(10, 2), "--out", tmp_path / "new", *arguments, *QUICK).code == 0
    engine = mien.Engine(tmp_path / "new")
    assert engine.pack.spec("encoder").kind == "arcface"
    assert "decoder" not in engine.pack.files
    assert np.linalg.norm(engine.main_face(orl["s30"][0]).embedding) == pytest.approx(1, abs=1e-4)
    assert engine.verify(orl["s30"][0], orl["s34"][0]).decision != "same"


@pytest.mark.parametrize(("kind", "how"), [("l1", ()), ("chi2", ("--joint", *QUICK))], ids=["frozen", "joint"])
def test_a_head_serves_verify_and_identify_without_torch(run, folder_of, tmp_path, orl, engine, kind, how):
    out = tmp_path / "headed"
    result = run("train", "head", folder_of(10, 2), "--kind", kind, "--out", out, *how)
    assert result.code == 0, result.err
    assert f"--head {kind}" in result.out
    assert (mien.Engine(out).pack.spec("encoder") == engine.pack.spec("encoder")) == (not how)
    check_decisions(run, orl, "--models", out, "--head", kind)

    script = "import sys; sys.modules['torch'] = None; from mien.cli import main; main()"
    arguments = "verify", *orl["s30"][:2], "--models", out, "--head", kind, "--json"
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, check=True)
    assert 0.5 < json.loads(done.stdout)["similarity"] <= 1


@pytest.mark.parametrize("recipe", ["siamese", "head"])
@pytest.mark.parametrize(
    ("people", "pictures", "message"),
    [(6, 1, "0 of the 6 people have more than one usable picture"), (1, 4, "only one person"), (0, 0, "no pictures")],
)
def test_too_little_data_is_explained(run, folder_of, tmp_path, recipe, people, pictures, message):
    result = run("train", recipe, folder_of(people, pictures), "--out", tmp_path / "pack")
    assert result.code == 2
    assert message in result.err
    assert len(result.err.splitlines()) == 1
    assert not list(tmp_path.glob("pack*"))


def test_a_diverged_run_writes_nothing_and_a_lower_rate_then_works(run, folder_of, tmp_path):
    command = "train", "head", folder_of(4, 2), "--out", tmp_path / "pack"
    result = run(*command, "--joint", "--learning-rate", 1e6, *QUICK)
    assert result.code == 2
    assert "diverged" in result.err
    assert not (tmp_path / "pack").exists()
    assert not list((tmp_path / "pack.run").rglob(CHECKPOINT))
    assert run(*command, *QUICK).code == 0


def test_an_earlier_pack_is_never_replaced(run, folder_of, tmp_path, engine):
    earlier = contents(shutil.copytree(engine.pack.folder, tmp_path / "pack"))
    result = run("train", "siamese", folder_of(4, 2), "--out", tmp_path / "pack")
    assert result.code == 2
    assert "already exists" in result.err
    assert contents(tmp_path / "pack") == earlier


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("siamese", "--loss", "circle", "--mining", "all"), "belong to the triplet loss"),
        (("siamese", "--loss", "softmax-ml2", "--margin", 1), "has no margin"),
        (("siamese", "--steps", 5, "--minutes", 1), "not both"),
        (("siamese", "--learning-rate", 0), "learning rate must be above 0"),
        (("head", "--hold-out", 1), "between 0 and 1"),
        (("head", "--from-scratch"), "jointly"),
    ],
)
def test_options_that_make_no_sense_are_refused(run, tmp_path, arguments, message):
    result = run("train", *arguments, tmp_path, "--out", tmp_path / "pack")
    assert result.code == 2
    assert message in result.err
