from dataclasses import replace

import numpy as np
import torch
from faces import CPU, changes, copy_people, portraits, scenes, small_encoder, started, training_faces

import mien
from mien.packs.roles import ROUTER, ROUTER_WEIGHTS
from mien.packs.writing import files_of, write_pack
from mien.training.data.portraits import Portraits
from mien.training.data.views import camera_views
from mien.training.networks.blocks import to_pixels
from mien.training.networks.export import load_soft_encoder
from mien.training.networks.router import Router
from mien.training.recipes.distill.routing import RoutingRecipe


def test_a_step_trains_enc_l_and_the_router_and_leaves_enc_h(engine):
    faces = replace(training_faces(), scenes=scenes())
    recipe = started(RoutingRecipe(small_encoder(), load_soft_encoder(engine.pack), Router(), faces, 4, 1e-4))
    assert changes(recipe) == [({"faces", "non_faces", "legibility", "turn", "flaws"}, {"enc_l", "router"})]


def test_views_repeat_with_the_seed_and_have_the_flaws_that_they_are_labelled_with(engine):
    faces = Portraits(portraits(), CPU)
    rows = torch.arange(faces.count).repeat(6)

    def drawn():
        torch.manual_seed(0)
        return camera_views(faces.real(rows), faces.landmarks[rows].numpy())

    views, flaws = drawn()
    assert torch.equal(views, drawn()[0])
    reading = engine.encoder(to_pixels(views).numpy())
    for seen, labelled in zip((reading.covered, reading.blurred), flaws.T.numpy() > 0, strict=True):
        assert 0.1 < labelled.mean() < 0.7 and np.mean(seen == labelled) > 0.8


def test_the_command_gives_a_router_to_a_pack_with_two_encoders(run, orl, engine, tmp_path):
    files = {role: new for role, new in files_of(engine.pack).items() if role not in (ROUTER, ROUTER_WEIGHTS)}
    start = write_pack(tmp_path / "start", "", files, engine.pack.calibration).folder
    del files["fine_encoder"]
    alone = write_pack(tmp_path / "alone", "", files, engine.pack.calibration).folder
    arguments = "train", "distill", copy_people(orl, tmp_path / "faces"), "--teacher", "builtin", "--parts", "router"
    arguments += "--steps", 1, "--batch", 8, "--out", tmp_path / "pack", "--start"
    assert "between two encoders" in run(*arguments, alone).err
    assert run(*arguments, start).code == 0
    routed = mien.Engine(tmp_path / "pack")
    assert routed.pack.files.keys() == engine.pack.files.keys()
    assert routed.pack.spec("fine_encoder") == engine.pack.spec("fine_encoder")
    assert routed.main_face(orl["s30"][0]).embedding @ engine.main_face(orl["s30"][0]).embedding > 0.75
