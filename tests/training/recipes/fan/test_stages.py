import copy

import numpy as np
import pytest
import torch
from faces import apply, changes, copy_people, portraits, small_encoder, started, training_faces

import mien
from mien.training.networks.export import load_encoder
from mien.training.networks.fan import Generator
from mien.training.recipes.fan.adaptation import Adaptation, Pairing
from mien.training.recipes.fan.export import load_generator
from mien.training.recipes.fan.generation import Generation
from mien.training.recipes.fan.recognition import Recognition


def adaptation(engine, pairing):
    enc_l, generator = load_encoder(engine.pack), load_generator(engine.pack, 512)
    return started(Adaptation(copy.deepcopy(enc_l), enc_l, generator, training_faces(), pairing, 4, 1e-4, False))


def test_stage_1_1_trains_enc_h():
    recipe = started(Recognition(training_faces(), "softmax-ml2", 8, 1e-3))
    assert changes(recipe) == [({"identity"}, {"enc_h", "loss"})]


def test_stage_1_2_changes_each_network_by_its_own_losses():
    recipe = started(Generation(small_encoder(), Generator(), training_faces(), 2, 1e-3))
    drawing = {"dec", "frontal", "symmetry", "id", "id_normalised", "z", "gan", "texture"}
    assert changes(recipe) == [(drawing, {"enc_z", "dec"}), ({"fc"}, {"fc"}), ({"dis"}, {"dis"})]


def test_l_z_reaches_enc_z_and_not_dec():
    recipe = started(Generation(small_encoder(), Generator(), training_faces(), 2, 1e-3, gan=False))
    next(recipe.updates(0)).losses["z"].backward()
    assert all(weight.grad is not None for weight in recipe.enc_z.parameters())
    assert all(weight.grad is None for weight in recipe.dec.parameters())


def test_an_enc_h_with_dropout_still_trains_dec():
    enc_h = small_encoder(dropout=0.9).train()
    before = copy.deepcopy(enc_h.state_dict())
    recipe = started(Generation(enc_h, Generator(), training_faces(), 2, 3e-3, gan=False))
    errors = []
    for _ in range(10):
        update = next(recipe.updates(0))
        errors.append(update.losses["dec"].item())
        apply(update)
    pictures = torch.rand(2, 3, 112, 112)
    assert recipe.training and recipe.enc_h(pictures).equal(recipe.enc_h(pictures))
    torch.testing.assert_close(enc_h.state_dict(), before, rtol=0, atol=0)
    assert np.mean(errors[-3:]) < 0.6 * errors[0]


@pytest.mark.parametrize("unpaired", [False, True])
def test_stage_2_changes_enc_l_alone(engine, unpaired):
    recipe = adaptation(engine, Pairing(portraits(range(2, 5), (5,)) if unpaired else None))
    statistics = {name: value.clone() for name, value in recipe.named_buffers()}
    assert changes(recipe) == [({"enc", "enc_sharp", "enc_dec", "non_face"}, {"enc_l"})]
    torch.testing.assert_close(dict(recipe.named_buffers()), statistics, rtol=0, atol=0)


def test_l_enc_dec_reaches_enc_l_through_the_frozen_dec(engine):
    recipe = adaptation(engine, Pairing())
    next(recipe.updates(0)).losses["enc_dec"].backward()
    assert {name.split(".")[0] for name, weight in recipe.named_parameters() if weight.grad is not None} == {"enc_l"}


def test_a_camera_frame_is_paired_with_its_own_person(engine):
    recipe = adaptation(engine, Pairing(portraits(range(3, 6), (5,))))
    with torch.no_grad():
        for _ in range(3):
            sharp, frames = (recipe.enc_h(side[2:]) for side in recipe._pairs())
            assert (torch.cosine_similarity(sharp, frames) > 0.4).all()


def test_one_command_adapts_to_a_camera_and_the_gallery_stays_valid(run, orl, engine, tmp_path):
    sharp, camera = copy_people(orl, tmp_path / "sharp"), copy_people(orl, tmp_path / "camera", photos=slice(2, 3))
    with mien.Gallery(tmp_path / "gallery.db", engine) as gallery:
        gallery.enroll("s20", orl["s20"][0])
    result = run(
        "train", "fan", sharp, "--camera", camera, "--out", tmp_path / "pack", "--steps", 2, "--batch", 8, "--json"
    )
    assert list(result.records[0]["stages"]) == ["2"]
    assert list((tmp_path / "pack.run" / "2" / "samples").glob("*.jpg"))
    adapted = mien.Engine(tmp_path / "pack")
    assert all(adapted.pack.spec(role) != engine.pack.spec(role) for role in ("encoder", "fine_encoder"))
    with mien.Gallery(tmp_path / "gallery.db", adapted) as gallery:
        assert [gallery.identify(orl[person][1])[0].name for person in ("s20", "s21")] == ["s20", None]
    assert adapted.normalize(orl["s20"][0]).shape == (112, 112, 3)


def test_stages_1_1_and_1_2_end_in_a_pack_that_draws(run, orl, tmp_path):
    faces = copy_people(orl, tmp_path / "faces")
    arguments = "train", "fan", faces, "--stages", "1.1,1.2", "--steps", 1, "--batch", 8, "--out"
    assert run(*arguments, tmp_path / "pack").code == 0
    trained = mien.Engine(tmp_path / "pack")
    assert trained.pack.spec("encoder").kind == "arcface"
    assert trained.normalize(orl["s20"][0], style=orl["s21"][0]).std() > 1
    assert "already exists" in run(*arguments, tmp_path / "pack").err


@pytest.mark.parametrize(
    ("people", "arguments", "cause"),
    [
        (6, ["--stages", "3"], "no stage '3'"),
        (2, [], "4 people or more"),
        (6, ["--camera", "strangers"], "none of its people"),
    ],
)
def test_bad_input_is_named(run, orl, tmp_path, monkeypatch, people, arguments, cause):
    monkeypatch.chdir(tmp_path)
    copy_people({"nobody": orl["s30"]}, tmp_path / "strangers")
    result = run("train", "fan", copy_people(orl, tmp_path / "faces", people), "--out", "pack", *arguments)
    assert result.code == 2 and cause in result.err and not (tmp_path / "pack").exists()
