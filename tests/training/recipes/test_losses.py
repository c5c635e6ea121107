"""Each loss against its formula written as plain loops: the value, and the gradient on features and weights."""

import itertools
import math
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mien.training.recipes.losses import make_loss

PEOPLE, DIMENSIONS = 3, 5
NAMES = ["triplet", "circle", "arcface", "softmax-ml2"]


def cosine(a, b):
    return a @ b / (a.norm() * b.norm())


def mean(terms, features):
    return sum(terms) / len(terms) if terms else features.sum() * 0


def others(labels, anchor):
    positives = [i for i, label in enumerate(labels) if label == labels[anchor] and i != anchor]
    return positives, [i for i, label in enumerate(labels) if label != labels[anchor]]


def plain_triplet(features, labels, mining, squared):
    def distance(i, j):
        return (features[i] / features[i].norm() - features[j] / features[j].norm()).norm() ** (2 if squared else 1)

    terms = []
    for anchor in range(len(labels)):
        positives, negatives = others(labels, anchor)
        near, far = [distance(anchor, i) for i in positives], [distance(anchor, i) for i in negatives]
        if mining == "batch-hard" and near and far:
            near, far = [max(near)], [min(far)]
        for to_positive, to_negative in itertools.product(near, far):
            if to_positive + 0.2 > to_negative and (mining != "semi-hard" or to_negative > to_positive):
                terms.append(to_positive + 0.2 - to_negative)
    return mean(terms, features)


def plain_circle(features, labels, m=0.25, gamma=256):
    terms = []
    for anchor in range(len(labels)):
        within, between = ([cosine(features[anchor], features[i]) for i in side] for side in others(labels, anchor))
        if within and between:
            positive = sum(torch.exp(-gamma * max(1 + m - s.item(), 0) * (s - 1 + m)) / 1e200 for s in within)
            negative = sum(torch.exp(gamma * max(s.item() + m, 0) * (s - m)) for s in between)
            exponent = positive.log() + math.log(1e200) + negative.log()
            terms.append(torch.logaddexp(exponent, exponent * 0))
    return mean(terms, features)


def cross_entropy(logits, label):
    return sum(logit.exp() for logit in logits).log() - logits[label]


def plain_arcface(features, labels, weights, m=0.5, scale=16):
    terms = []
    for feature, label in zip(features, labels, strict=True):
        cosines = [cosine(feature, column) for column in weights.T]
        angle = cosines[label].acos()
        cosines[label] = (angle + m).cos() if angle + m <= math.pi else cosines[label] - m * math.sin(m)
        terms.append(cross_entropy([scale * each for each in cosines], label))
    return mean(terms, features)


def plain_softmax_ml2(features, labels, weights):
    terms = []
    for feature, label in zip(features, labels, strict=True):
        logits = [16 * row @ feature for row in weights]
        terms.append(cross_entropy(logits, label) + 0.25 * sum(logit**2 for logit in logits) / len(logits))
    return mean(terms, features)


CASES = {
    f"triplet-{mining}-{'squared' if squared else 'plain'}": (
        partial(make_loss, "triplet", mining=mining, squared=squared),
        partial(plain_triplet, mining=mining, squared=squared),
    )
    for mining in ("semi-hard", "batch-hard", "all")
    for squared in (True, False)
} | {
    "circle": (partial(make_loss, "circle"), plain_circle),
    "arcface": (partial(make_loss, "arcface"), plain_arcface),
    "softmax-ml2": (partial(make_loss, "softmax-ml2"), plain_softmax_ml2),
}


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=10, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), extra=st.lists(st.integers(0, PEOPLE - 1), max_size=4))
def test_value_and_gradients_match_plain_loops(case, seed, extra):
    make, plain = CASES[case]
    torch.manual_seed(seed)
    labels = [0, 0, 1, 1, *extra]
    loss = make(PEOPLE, DIMENSIONS)
    inputs = [(torch.randn(len(labels), DIMENSIONS) / 2 + 0.5).requires_grad_(), *loss.parameters()]
    exact = [tensor.detach().double().requires_grad_() for tensor in inputs]
    value, expected = loss(inputs[0], torch.tensor(labels)), plain(exact[0], labels, *exact[1:])
    assert value.item() == pytest.approx(expected.item(), rel=1e-4, abs=1e-5)
    for got, wanted in zip(torch.autograd.grad(value, inputs), torch.autograd.grad(expected, exact), strict=True):
        torch.testing.assert_close(got.double(), wanted, rtol=1e-3, atol=1e-3 * wanted.abs().max().item() + 1e-5)


@pytest.mark.parametrize("case", [case for case in CASES if case.startswith(("triplet", "circle"))])
@pytest.mark.parametrize("labels", [[0, 1, 2], [0, 0, 0]], ids=["no positive", "no negative"])
def test_a_batch_with_no_valid_pair_costs_nothing(case, labels):
    features = torch.randn(3, DIMENSIONS, requires_grad=True)
    value = CASES[case][0](PEOPLE, DIMENSIONS)(features, torch.tensor(labels))
    value.backward()
    assert value == 0
    assert not features.grad.any()


@pytest.mark.parametrize("case", CASES)
def test_repeated_pictures_that_are_their_persons_centre_give_finite_gradients(case):
    centres = torch.eye(PEOPLE, DIMENSIONS) + 3 * (case != "arcface")
    loss = CASES[case][0](PEOPLE, DIMENSIONS)
    loss.start_from(centres)
    features = centres.repeat(2, 1).requires_grad_()
    loss(features, torch.arange(PEOPLE).repeat(2)).backward()
    assert features.grad.isfinite().all()


@pytest.mark.parametrize("name", NAMES)
def test_autocast_does_not_blunt_a_loss(name):
    loss, features, labels = make_loss(name, PEOPLE, DIMENSIONS), torch.randn(9, DIMENSIONS), torch.arange(9) % PEOPLE
    with torch.autocast("cpu", torch.bfloat16):
        value = loss(features, labels)
    assert value == loss(features, labels)


@pytest.mark.parametrize("name", ["arcface", "softmax-ml2"])
def test_starting_from_the_centres_lowers_the_loss(name):
    torch.manual_seed(0)
    centres, labels = torch.nn.functional.normalize(torch.randn(50, 64)), torch.arange(50)
    loss, features = make_loss(name, 50, 64), centres + 0.02 * torch.randn(50, 64)
    before = loss(features, labels)
    loss.start_from(centres)
    assert loss(features, labels) < before / 2
