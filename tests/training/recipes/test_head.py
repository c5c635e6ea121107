import itertools
import math
from functools import partial

import numpy as np
import pytest
import torch

from mien.arrays import unit
from mien.matching.heads import EPSILON, HEAD_KINDS
from mien.training.data.faces import LabelledFaces
from mien.training.data.people import People
from mien.training.harness.run import Run
from mien.training.recipes.head import HEAD_RATE, WEIGHT_SPREAD, FrozenHead, PairLoss
from mien.training.settings import Settings
from mien.training.siamese import train_on_people


def some_loss(kind):
    torch.manual_seed(0)
    loss = PairLoss(kind, 5, pictures=100)
    loss.factors.detach().uniform_(0.5, 1.5)
    return loss


def plain_loss(loss, features, labels):
    weights, bias = loss.coefficients()
    terms = {True: [], False: []}
    for i, j in itertools.combinations(range(len(labels)), 2):
        pairs = list(zip(features[i] / features[i].norm(), features[j] / features[j].norm(), strict=True))
        if loss.kind == "l1":
            phi = [abs(a - b) for a, b in pairs]
        else:
            parts = [((sign * a).relu(), (sign * b).relu()) for sign in (1, -1) for a, b in pairs]
            phi = [(a - b) ** 2 / (a + b + EPSILON) for a, b in parts]
        chance = torch.sigmoid((sum(w * each for w, each in zip(weights, phi, strict=True)) + bias).double())
        same = labels[i] == labels[j]
        terms[same].append(-(chance if same else 1 - chance).log())
    prior = sum((factor - 1) ** 2 for factor in loss.factors) / (2 * WEIGHT_SPREAD**2 * 100)
    return sum(sum(side) / len(side) for side in terms.values()) / 2 + prior


@pytest.mark.parametrize("kind", HEAD_KINDS)
def test_value_and_gradients_match_plain_loops(kind):
    loss, labels = some_loss(kind), [0, 0, 1, 1, 1, 2]
    features = torch.randn(6, 5, requires_grad=True)
    inputs = [features, *loss.parameters()]
    value, expected = loss(features, torch.tensor(labels)), plain_loss(loss, features, labels)
    assert value.item() == pytest.approx(expected.item(), rel=1e-4)
    for got, wanted in zip(torch.autograd.grad(value, inputs), torch.autograd.grad(expected, inputs), strict=True):
        torch.testing.assert_close(got, wanted, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("kind", HEAD_KINDS)
def test_the_exported_head_scores_as_the_trained_one(kind):
    loss = some_loss(kind)
    a, b = torch.nn.functional.normalize(torch.randn(2, 7, 5), dim=-1)
    np.testing.assert_allclose(loss.head().pair_logits(a.numpy(), b.numpy()), loss.logits(a, b).detach(), atol=1e-4)


@pytest.mark.parametrize("kind", HEAD_KINDS)
def test_a_head_learns_to_ignore_features_that_carry_no_identity(kind, engine, tmp_path):
    random, labels = np.random.default_rng(0), np.arange(2000) // 4
    identity = random.normal(size=(500, 16))[labels] + 0.4 * random.normal(size=(2000, 16))
    embeddings = unit(np.hstack([identity, 2 * random.normal(size=(2000, 16))]).astype(np.float32))
    people = People.of(np.zeros((2000, 1, 1, 3), np.uint8), map(str, labels))
    faces, settings = LabelledFaces(*people.split(0.1, 0)), Settings(steps=150)
    run = Run(tmp_path / "pack", engine.pack, settings, lambda *_: faces)
    recipe = train_on_people(run, settings, partial(FrozenHead, faces, settings, kind, embeddings), HEAD_RATE)
    [figures] = run.figures.values()
    assert figures["eer"] < recipe.error_before / 2
    assert figures["score"] > -math.log(2) / 2
