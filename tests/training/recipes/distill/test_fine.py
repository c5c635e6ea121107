import numpy as np
import onnxruntime
import pytest
import torch
from faces import apply, copy_people, portraits, started, training_faces
from torch import nn

import mien
from mien.arrays import unit
from mien.packs.manifest import Preprocessing
from mien.packs.roles import SHARP_ENCODER
from mien.training.networks.blocks import Residual, conv, to_floats
from mien.training.networks.export import Provenance, fine_encoder_file, to_onnx
from mien.training.networks.fine import FineEncoder
from mien.training.networks.imported import ImportedEncoder
from mien.training.recipes.distill.fine import FineRecipe, taught_shapes
from networks import arcface_network

SHAPES = [(8, 28), (8, 28), (16, 14), (16, 14), (2, 14)]


def imported(*layers):
    model = to_onnx(nn.Sequential(*layers), {"planes": torch.zeros(1, 3, 112, 112)})
    return ImportedEncoder(model.SerializeToString(), Preprocessing())


@pytest.fixture(scope="module")
def teacher():
    torch.manual_seed(0)
    stages = conv(3, 8, 4, 4), Residual(8, 8), conv(8, 16, 3, 2), Residual(16, 8), conv(16, 2, 1, relu=False)
    return imported(*stages, nn.Flatten(), nn.Linear(2 * 14 * 14, 32))


@pytest.fixture(scope="module")
def crops():
    return portraits().pixels[:8]


def test_the_student_has_a_block_for_each_of_the_teachers_maps(teacher):
    assert taught_shapes(teacher) == (SHAPES, 32)
    with pytest.raises(mien.MienError, match="residual blocks"):
        taught_shapes(imported(conv(3, 2, 8, 8), nn.Flatten(), nn.Linear(2 * 14 * 14, 4)))


def test_blocks_that_learn_apart_come_to_give_the_teachers_embedding_together(teacher, tmp_path):
    recipe = started(FineRecipe(teacher, training_faces(), 8, 2e-2))
    rates = [(group, group["lr"]) for optimizer in recipe.optimizers for group in optimizer.param_groups]
    losses = []
    for progress in np.linspace(0, 1, 40, endpoint=False).tolist():
        for group, rate in rates:
            group["lr"] = rate * (1 - progress)
        (update,) = recipe.updates(progress)
        losses.append({name: loss.item() for name, loss in update.losses.items()})
        apply(update)
    assert all(losses[-1][name] < 0.5 * losses[0][name] for name in ("first", "middle", "last"))
    with torch.no_grad():
        assert recipe.eval().validate(tmp_path, 40)["cosine112"] > 0.8


def test_training_and_levelling_leave_the_output_as_it_is(crops):
    encoder, pictures = FineEncoder(SHAPES, 32), to_floats(torch.from_numpy(crops))
    with torch.no_grad():
        expected = encoder.eval()(pictures)
        torch.testing.assert_close(encoder.levelled(pictures[:4])(pictures), expected)
        torch.testing.assert_close(encoder.train()(pictures), expected)


def test_channels_of_very_different_sizes_survive_int8(crops):
    torch.manual_seed(0)
    encoder = FineEncoder(SHAPES, 32).eval()
    with torch.no_grad():
        made, read = encoder.blocks[0].convolutions[:2]
        made.weight[0] *= 100
        read.weight[:, 0] /= 100
        expected = encoder(to_floats(torch.from_numpy(crops))).numpy()
    session = onnxruntime.InferenceSession(fine_encoder_file(encoder, crops, Provenance("")).data)
    (outputs,) = session.run(None, {"pixels": crops})
    assert np.vecdot(unit(outputs), unit(expected)).min() > 0.999


def test_the_command_adds_a_fine_encoder_only_beside_a_main_one_of_its_teacher(run, orl, tmp_path, engine):
    (tmp_path / "other.onnx").write_bytes(arcface_network())
    arguments = "train", "distill", copy_people(orl, tmp_path / "faces"), "--teacher", "builtin", "--parts", "fine"
    arguments += "--steps", 2, "--out", tmp_path / "pack"
    assert "from the same teacher" in run(*arguments, "--start", tmp_path / "other.onnx").err
    assert run(*arguments, "--start", "builtin").code == 0
    files = mien.Engine(tmp_path / "pack").pack.files
    assert [role for role in files if files[role] != engine.pack.files[role]] == [SHARP_ENCODER]
