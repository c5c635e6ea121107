import numpy as np
import pytest
import torch
from faces import CPU, portraits, scenes

from mien.evaluation.degrading import shrunk
from mien.training.data.augment import degrade, jitter, random_sides, relight, shrink
from mien.training.data.corpus import portraits_in
from mien.training.data.portraits import Portraits
from mien.training.networks.blocks import to_floats, to_pixels
from scenes import orl_photo


@pytest.fixture
def faces():
    torch.manual_seed(0)
    return Portraits(portraits(), CPU, portraits_in(scenes()))


def test_one_batch_shrinks_to_many_sides_as_pillow_does(faces):
    crops, sides = to_pixels(faces.all_real()[:4]), [7, 14, 28, 112]
    small = to_pixels(shrink(to_floats(crops), torch.tensor(sides))).numpy()
    for crop, ours, side in zip(crops.numpy(), small, sides, strict=True):
        assert np.abs(ours.astype(int) - shrunk(crop, side)).mean() < 0.6


def test_random_sides_fill_their_range():
    assert set(random_sides(5000, 6, 48, CPU).tolist()) == set(range(6, 49))


def test_no_amount_is_no_change(faces):
    x = faces.all_real()[:4]
    torch.testing.assert_close(jitter(x, 0), x, atol=1e-4, rtol=0)
    torch.testing.assert_close(relight(x, 0), x, atol=3e-3, rtol=0)


def test_a_degraded_face_stays_in_its_place(faces):
    x = faces.all_real()
    poor = degrade(x, torch.full((len(x),), 28))
    errors = [(poor.roll(step, -1) - x).square().mean() for step in (-2, 0, 2)]
    assert 1e-4 < errors[1] < min(errors[0], errors[2])


def test_training_crops_are_aligned_as_the_engine_aligns(engine, faces):
    plain, mirrored = to_pixels(faces.real(torch.tensor([0, faces.count]))).numpy()
    assert engine.embed(plain[None])[0] @ engine.detect(orl_photo(1, 1))[0].embedding > 0.8
    assert np.abs(mirrored[40:100, 25:-25].astype(int) - plain[40:100, ::-1][:, 25:-25]).mean() < 1


def test_invented_faces_are_new_and_still_faces(engine, faces):
    chosen = torch.zeros(12, dtype=torch.long)
    new = engine.encode(to_pixels(faces.invent(chosen)).numpy())
    likeness = new.embeddings @ engine.embed(to_pixels(faces.real(chosen[:1])).numpy())[0]
    assert likeness.min() < 0.75 < likeness.max() and np.median(new.qualities) > 0.75


def test_pick_of_picks_that_persons_faces(faces):
    labels = torch.arange(len(faces.names)).repeat(5)
    assert faces.labels[faces.pick_of(labels)].equal(labels)
