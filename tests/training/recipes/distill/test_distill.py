import numpy as np
import onnxruntime
import pytest
import torch
from faces import CPU, changes, copy_people, portraits, scenes, started, training_faces
from torch import nn

import mien
from mien import samples
from mien.packs.manifest import Preprocessing
from mien.training.data.collages import Collages
from mien.training.data.labelling import MISTAKE_SIDE, label_mistakes
from mien.training.networks.blocks import conv, to_floats, to_pixels
from mien.training.networks.export import load_encoder, load_weights, to_onnx
from mien.training.networks.imported import ImportedEncoder
from mien.training.recipes.distill.detector import DetectorRecipe
from mien.training.recipes.distill.encoder import EncoderRecipe
from mien.vision.boxes import iou
from mien.vision.pictures import read_picture
from networks import arcface_network
from scenes import orl_photo, scene


def test_the_student_and_its_hints_learn_and_the_teacher_does_not(engine):
    recipe = started(EncoderRecipe(load_encoder(engine.pack), training_faces(), 4, 1e-3))
    assert changes(recipe) == [({"sharp", "small", "hints"}, {"student", "hints"})]


def test_a_collages_labels_lie_on_its_faces(engine):
    torch.manual_seed(0)
    pictures, faces = Collages({"portraits": portraits(), "scenes": scenes()}, CPU).draw(12)
    errors = []
    for pixels, landmarks, sizes, truth in zip(
        to_pixels(pictures), faces.landmarks, faces.sizes, faces.truth, strict=True
    ):
        found = engine.locate(read_picture(pixels.numpy())).landmarks.view(np.complex64)[..., 0]
        for points, size in zip(
            landmarks[(truth > 0.6) & (sizes > 30)], sizes[(truth > 0.6) & (sizes > 30)], strict=True
        ):
            errors.append(np.abs(found - points.numpy()).mean(1).min(initial=1e3) / size.item())
    assert len(errors) > 8 and np.median(errors) < 0.06


def test_what_a_detector_finds_in_faceless_pictures_is_kept_as_no_face(engine):
    squares = list(label_mistakes(read_picture(scene((300, 200), (orl_photo(1), (150, 40)))), engine))
    assert len(squares) >= 2
    for pixels, (boxes, _, scores) in squares[:2]:
        assert pixels.shape == (MISTAKE_SIDE, MISTAKE_SIDE, 3) and scores.tolist() == [0]
        assert iou(boxes, engine.locate(read_picture(pixels)).boxes).max() > 0.7


def test_the_detectors_losses_favour_the_shipped_weights_and_train_both_networks(engine):
    fresh, shipped = (DetectorRecipe({"portraits": portraits(), "scenes": scenes()}, 4, 1e-3) for _ in range(2))
    load_weights(shipped, engine.pack, "detector_weights")
    with torch.no_grad():
        untrained, trained = (next(started(recipe).updates(0)).losses for recipe in (fresh, shipped))
    # "rank" is a penalty on being too sure, which an untrained network never is.
    assert all(trained[name] < untrained[name] for name in untrained.keys() - {"rank"})
    assert changes(fresh) == [(set(untrained), {"scanner", "refiner"})]


def test_an_onnx_encoder_runs_the_same_in_torch():
    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.front = nn.Sequential(conv(3, 8, 8, 8, relu=False), nn.PReLU(8))
            self.depthwise = nn.Conv2d(8, 8, 3, padding=1, groups=8)
            self.back = nn.Sequential(nn.Flatten(), nn.Linear(8 * 14 * 14, 16), nn.BatchNorm1d(16))

        def forward(self, x):
            x = self.front(x)
            return self.back(x + self.depthwise(x))

    pixels = torch.from_numpy(portraits().pixels[:2])
    planes = (pixels.flip(-1).permute(0, 3, 1, 2) - 100.0) / 50
    model = to_onnx(Network(), {"planes": planes}).SerializeToString()
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"planes": planes.numpy()})
    output, maps = ImportedEncoder(model, Preprocessing("bgr", 100, 50)).with_maps(to_floats(pixels))
    assert output.numpy() == pytest.approx(expected, abs=1e-4)
    assert [each.shape[-1] for each in maps] == [14, 14]
    with pytest.raises(mien.PackError, match="AveragePool"):
        ImportedEncoder(arcface_network(), Preprocessing())


def test_distilling_on_from_the_builtin_pack_ends_in_one_that_works(run, orl, tmp_path):
    (tmp_path / "scenes").mkdir()
    (tmp_path / "scenes" / "group.jpg").write_bytes(samples.GROUP.read_bytes())
    (tmp_path / "scenes" / "broken.jpg").write_bytes(b"text")
    arguments = (
        "train",
        "distill",
        copy_people(orl, tmp_path / "faces"),
        "--teacher",
        "builtin",
        "--out",
        tmp_path / "pack",
    )
    assert "folder of scenes" in run(*arguments).err
    pictures = "--scenes", tmp_path / "scenes", "--faceless", samples.PEOPLE
    result = run(*arguments, *pictures, "--start", "builtin", "--steps", 1, "--batch", 8, "--lr", 1e-6)
    assert result.code == 0 and "broken.jpg" in result.err
    engine = mien.Engine(tmp_path / "pack")
    assert engine.verify(samples.SUBJECT_10, samples.SUBJECT_10_AGAIN).decision == "same"
    assert engine.verify(samples.COLLINS, samples.HOPPER).decision == "different"
