import numpy as np
import pytest
import torch

from mien.training.data.faces import LabelledFaces
from mien.training.data.people import People
from mien.training.errors import TrainingError
from mien.training.harness.run import Run
from mien.training.networks.blocks import to_floats
from mien.training.networks.export import load_encoder
from mien.training.recipes.losses import make_loss
from mien.training.recipes.siamese import Siamese, drift
from mien.training.settings import Settings
from mien.training.siamese import train_on_people


@pytest.fixture(scope="module")
def people(engine, orl):
    photos = [(name, photo) for name in list(orl)[:5] for photo in orl[name][:2]]
    return People.of(np.stack([engine.main_face(photo).crop for _, photo in photos]), (name for name, _ in photos))


@pytest.fixture
def train(engine, people, tmp_path):
    def trained(folder, loss="arcface", people=people, **choices):
        settings = Settings(**{"steps": 2, "batch_people": 2, "batch_pictures": 2} | choices)
        faces = LabelledFaces(*people.split(0.4, 0))
        run = Run(tmp_path / folder, engine.pack, settings, lambda *_: faces)
        run.identity["loss"] = loss
        return train_on_people(
            run, settings, lambda rate: Siamese(faces, settings, engine.pack, make_loss(loss, len(faces.trained)), rate)
        )

    return trained


def changed(before, after):
    return {name for name, value in before.state_dict().items() if not torch.equal(value, after.state_dict()[name])}


def test_drift_tells_direction_from_length():
    original = torch.tensor([[2.0, 0], [0, 2]])
    assert [value.item() for value in drift(original, original)] == [0, 0]
    assert [value.item() for value in drift(original.flip(0), original)] == [1, 0]
    assert [value.item() for value in drift(original / 2, original)] == [0, 0.25]
    assert drift(original.flip(0), original, torch.tensor([0.5, 0]))[0] == 0.25


def test_tuning_moves_the_weights_but_neither_batch_norms_statistics_nor_the_original(train, engine):
    start, recipe = load_encoder(engine.pack), train("pack", loss="circle", steps=4)
    both_encoders = {name for name, _ in start.named_parameters() if not name.startswith("router.")}
    assert changed(start, recipe.encoder) == both_encoders
    assert not changed(start, recipe.original.network)


def test_the_anchor_holds_embeddings_near_the_originals(train, people):
    pictures = to_floats(torch.from_numpy(people.crops))

    def direction(anchor):
        recipe = train(f"pack-{anchor}", loss="circle", steps=8, anchor=anchor)
        with torch.no_grad():
            return drift(recipe.encoder(pictures), recipe.original(pictures))[0]

    assert direction(100) < direction(0)


def test_a_seed_repeats_a_run_from_scratch(train):
    first, again, other = (train(str(n), from_scratch=True, seed=seed) for n, seed in enumerate([1, 1, 2]))
    assert not changed(first, again)
    assert changed(first, other)


def test_a_checkpoint_from_other_data_or_another_loss_is_refused(train, people):
    train("pack", loss="triplet", from_scratch=True)
    with pytest.raises(TrainingError, match=r"another run \(loss was triplet and is now circle\)"):
        train("pack", loss="circle", from_scratch=True)
    with pytest.raises(TrainingError, match=r"another run \(data was"):
        train("pack", loss="triplet", from_scratch=True, people=People(people.crops // 2, people.names, people.rows))
