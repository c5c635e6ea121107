import numpy as np
import pytest
import torch
from faces import CPU, portraits
from torch import nn

from mien.arrays import unit
from mien.training.data.augment import shrink
from mien.training.data.portraits import Portraits
from mien.training.networks.blocks import conv, to_pixels
from mien.training.networks.export import load_encoder
from mien.training.networks.rounding import STEPS, rounded
from mien.training.recipes.optimizers import orthogonalise
from mien.vision.encoding import Encoder
from mien.vision.runtime import CUDA, FLOAT_ENCODER, Network, Runtime


def test_the_shipped_int8_encoder_agrees_with_its_float_weights(engine):
    pictures = Portraits(portraits(), CPU).all_real()
    pictures[::2] = shrink(pictures[::2], 20)  # So that each of the two encoders reads some, in a mixed order.
    with torch.no_grad():
        floats = nn.functional.normalize(load_encoder(engine.pack).eval()(pictures)).numpy()
    int8 = engine.encoder(to_pixels(pictures).numpy()).embeddings
    assert np.min((floats * int8).sum(1)) > 0.98


@torch.no_grad()
def test_rounding_lands_on_the_grid_and_beats_the_nearest_step():
    torch.manual_seed(0)
    network, pictures = conv(3, 16, 4, 4).eval(), Portraits(portraits(), CPU).all_real()
    weights, careful = network[0].weight, rounded(network, pictures)[0].weight
    step = careful.abs().amax((1, 2, 3), keepdim=True) / STEPS
    torch.testing.assert_close(careful / step, (careful / step).round(), atol=1e-3, rtol=0)
    errors = [
        nn.functional.conv2d(pictures, each - weights, stride=4).std()
        for each in (careful, (weights / step).round() * step)
    ]
    assert errors[0] < 0.5 * errors[1]


def test_muons_steps_have_singular_values_near_one():
    torch.manual_seed(0)
    for shape in (2, 16, 48), (2, 48, 16):
        values = torch.linalg.svdvals(orthogonalise(torch.randn(shape)))
        assert values.min() > 0.6 and values.max() < 1.3


def test_the_float_encoder_for_cuda_agrees_with_the_int8_one(engine):
    crops = to_pixels(Portraits(portraits(), CPU).all_real()).numpy()
    (floats,) = Network(engine.pack, FLOAT_ENCODER, engine.runtime)(crops)
    (int8,) = Network(engine.pack, "encoder", engine.runtime)(crops)
    assert np.min((unit(floats) * unit(int8)).sum(1)) > 0.98
    assert np.abs(np.linalg.norm(floats, axis=1) - np.linalg.norm(int8, axis=1)).max() < 0.03


def test_a_cuda_provider_that_does_not_start_leaves_the_int8_encoder(engine):
    runtime = Runtime()
    runtime.providers = [CUDA, *runtime.providers]
    crops = portraits().pixels[:2]
    with pytest.warns(UserWarning, match="CUDA"):
        encoder = Encoder(engine.pack, runtime)
    assert encoder(crops).embeddings == pytest.approx(engine.embed(crops))
