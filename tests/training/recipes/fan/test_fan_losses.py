"""Each of FAN's losses against plain loops, in value and in gradient."""

import math
from itertools import product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mien.training.recipes.fan import losses


def plain_feature(a, b):
    return sum(sum((x - y) ** 2 for x, y in zip(p, q, strict=True)) for p, q in zip(a, b, strict=True)) / len(a)


def plain_picture(a, b):
    return sum((x - y) ** 2 for x, y in zip(a.flatten(), b.flatten(), strict=True)) / a.numel()


def plain_confusion(logits, _):
    return sum((x.exp() / row.exp().sum() - 1 / len(row)) ** 2 for row in logits for x in row) / len(logits)


def plain_gan(logits, real):
    beliefs = [1 / (1 + (-x).exp()) for x in logits.flatten()]
    return -sum((p if real else 1 - p).log() for p in beliefs) / len(beliefs)


def plain_symmetry(pictures, _):
    cells = list(product(range(len(pictures)), range(0, 8, 4), range(0, 8, 4)))
    gaps = [
        pictures[n, 0, y : y + 4, x : x + 4].mean() - pictures[n, 0, y : y + 4, 4 - x : 8 - x].mean()
        for n, y, x in cells
    ]
    return sum(gap**2 for gap in gaps) / len(gaps)


def plain_texture(a, b):
    return sum(
        sum(abs(x - y) for x, y in zip(p, q, strict=True)) / sum(map(abs, q)) for p, q in zip(a, b, strict=True)
    ) / len(a)


CASES = {
    "L_id and L_enc": (losses.feature_loss, plain_feature, (3, 5)),
    "L_dec and L_enc_dec": (losses.picture_loss, plain_picture, (2, 3, 2, 2)),
    "L_z": (lambda a, _: losses.confusion_loss(a), plain_confusion, (3, 5)),
    "GAN, real": (lambda a, _: losses.gan_loss(a, True), lambda a, _: plain_gan(a, True), (2, 2, 2)),
    "GAN, generated": (lambda a, _: losses.gan_loss(a, False), lambda a, _: plain_gan(a, False), (2, 2, 2)),
    "symmetry": (lambda a, _: losses.symmetry_loss(a), plain_symmetry, (2, 1, 8, 8)),
    "texture": (lambda a, b: losses.texture_loss(list(a), list(b)), plain_texture, (2, 6)),
}


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=8, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000))
def test_against_plain_loops(name, seed):
    loss, plain, shape = CASES[name]
    a, b = torch.randn(2, *shape, generator=torch.Generator().manual_seed(seed))
    a.requires_grad_()
    ours, theirs = loss(a, b), plain(a, b)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(value, a)[0] for value in (ours, theirs)))


def test_l_z_is_zero_only_where_z_names_nobody():
    assert losses.confusion_loss(torch.full((2, 4), 3.0)) == 0
    assert losses.confusion_loss(torch.tensor([[0, -math.inf, -math.inf, -math.inf]])) == pytest.approx(0.75)
