import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mien.arrays import unit
from mien.calibration.lookalikes import FEWEST_SAMPLED, lookalike_factor
from populations import fitted, population

RATE = 0.005


def strangers_named(gallery, strangers, factor):
    needed = fitted().thresholds(strangers, gallery, RATE / len(gallery.qualities) / factor, every_pair=True)
    return (strangers.embeddings @ gallery.embeddings.T >= needed).any(1).mean()


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.floats(1e-9, 1e-2), st.integers(0, 100))
def test_rarities_are_the_inverse_of_thresholds(rate, seed):
    faces, first, second = population(40, seed).both, np.arange(0, 60), np.arange(20, 80)
    needed = fitted().thresholds(faces.take(first), faces.take(second), rate)
    rarities = fitted().rarities(faces, first, second, needed)
    assert rarities[needed < 0.99] == pytest.approx(-math.log(rate), abs=0.01)


def test_people_less_alike_than_feared_ease_the_threshold_and_the_rate_holds():
    gallery, strangers = (population(count, seed, 0).originals for count, seed in ((1000, 1), (3000, 2)))
    factor = lookalike_factor(fitted(), gallery, 1000)
    assert factor < 0.2
    assert strangers_named(gallery, strangers, factor) <= RATE


def test_people_alike_in_a_way_that_the_calibration_never_saw_raise_it():
    gallery, strangers = (population(count, seed, 0, spread=96).originals for count, seed in ((800, 3), (3000, 4)))
    assert strangers_named(gallery, strangers, 1) > 4 * RATE
    assert strangers_named(gallery, strangers, lookalike_factor(fitted(), gallery, 800)) <= RATE


def test_a_tenth_of_the_people_under_two_names_change_little():
    """One gallery's factor is an extrapolation that swings by a few times, so this takes the median of seven."""
    changes = []
    for seed in range(5, 12):
        gallery = population(600, seed, 0, spread=128).originals
        before = lookalike_factor(fitted(), gallery, 600)
        gallery.embeddings[:60] = unit(gallery.embeddings[:60] + gallery.embeddings[-60:])
        changes.append(lookalike_factor(fitted(), gallery, 600) / before)
    assert np.median(changes) == pytest.approx(1, rel=0.3)


def test_a_few_photos_under_many_names_tell_nothing():
    assert lookalike_factor(fitted(), population(10, 7, 0).originals.take(np.arange(300) % 10), 300) == 1


def test_a_larger_gallery_always_counts_as_larger_and_a_vast_one_is_not_eased():
    faces = population(1000, 6, 0).originals
    sizes = [FEWEST_SAMPLED - 1, 300, 1000, 10_000, 10_000_000]
    factors = [lookalike_factor(fitted(), faces.take(slice(size)), size) for size in sizes]
    assert factors[0] == factors[-1] == 1
    assert np.all(np.diff(np.multiply(factors, sizes)) > 0)
