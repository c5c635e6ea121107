import math

import numpy as np
import pytest

from mien.arrays import unit
from mien.calibration.fitting import fit, lowest_rate, people_needed, tightened
from mien.calibration.kinds import merge_repeats
from mien.calibration.strangers import sample_strangers, upper_quantile
from mien.calibration.tails import fit_tail
from populations import false_match_rate, fitted, population

UNSEEN = population(1200, seed=1)
CROWD = population(500, seed=2, crowded_share=1).originals


@pytest.mark.parametrize("rate", [1e-2, 1e-3, 1e-4])
@pytest.mark.parametrize("kinds", ["originals originals", "originals degraded", "degraded degraded"])
def test_the_rate_holds_on_unseen_faces(rate, kinds):
    assert false_match_rate(fitted(), *(getattr(UNSEEN, kind) for kind in kinds.split()), rate) <= rate


@pytest.mark.parametrize("rate", [1e-2, 1e-3])
def test_thresholds_are_not_needlessly_high(rate):
    """A fit on 1,600 people has a margin of 17. The bound is a fixed number, so that a wider margin fails."""
    assert false_match_rate(fitted(), UNSEEN.originals, UNSEEN.originals, rate) > rate / 22


def test_a_large_population_narrows_the_margin_and_holds_the_crowded_group():
    widely = fit(population(800, seed=0), clear=0.7, blank=0.25, cautious=False, population=population(4000, seed=10))
    assert widely.margin < 0.6 * fitted().margin
    assert false_match_rate(widely, CROWD, CROWD, 1e-3) <= 3e-3


def test_a_small_crowded_group_stays_within_three_times_the_rate_where_one_fixed_threshold_fails():
    everyone = (UNSEEN.originals.embeddings @ UNSEEN.originals.embeddings.T)[np.triu_indices(1200, 1)]
    inside = (CROWD.embeddings @ CROWD.embeddings.T)[np.triu_indices(500, 1)]
    assert np.mean(inside > np.quantile(everyone, 1 - 1e-3)) > 0.05
    assert false_match_rate(fitted(), CROWD, CROWD, 1e-3) <= 3e-3


def test_the_rate_holds_for_poor_faces_that_drift_somewhere_new():
    turned = UNSEEN.degraded._replace(embeddings=np.roll(UNSEEN.degraded.embeddings, 100, axis=1))
    poor = turned.take(turned.qualities < fitted().clear)
    assert false_match_rate(fitted(), poor, poor, 1e-3) <= 1e-3


def test_people_shown_twice_do_not_raise_the_thresholds():
    faces, random = population(1600, seed=0), np.random.default_rng(0)
    embeddings = faces.originals.embeddings
    embeddings[-60:] = unit(embeddings[-120:-60] + random.uniform(0.3, 1.2, (60, 1)).astype("f") * embeddings[-60:])
    probes = UNSEEN.originals.take(slice(200, 400)), UNSEEN.originals.take(slice(400, 600))
    doubled = fit(faces, clear=0.7, blank=0.25, cautious=False)
    assert np.median(doubled.thresholds(*probes, 1e-6) - fitted().thresholds(*probes, 1e-6)) < 0.03


def test_repeats_are_merged_and_look_alikes_are_not():
    faces = population(1000, seed=9)
    embeddings = faces.originals.embeddings
    embeddings[-2:] = unit(embeddings[500] + np.float32(0.5) * embeddings[-2:])
    people = merge_repeats(faces)
    assert people[500] == people[-1] == people[-2]
    assert len(set(people)) == 998


def test_a_cautious_fit_on_thirty_people_holds():
    cautious = fit(population(30, seed=3, crowded_share=0), clear=0.7, blank=0, cautious=True)
    unseen = population(800, seed=4, crowded_share=0)
    assert cautious.kinds is None
    for faces in (unseen.originals, unseen.degraded):
        assert false_match_rate(cautious, faces, faces, 1e-3) <= 1e-3


def test_tightening_mends_a_drifted_encoder_and_never_loosens():
    unseen = population(800, seed=5, crowded_share=0, spread=40).originals
    assert false_match_rate(fitted(), unseen, unseen, 1e-3) > 1e-2
    mended = tightened(fitted(), population(150, seed=6, crowded_share=0, spread=40))
    assert false_match_rate(mended, unseen, unseen, 1e-3) <= 2e-3
    assert tightened(mended, population(100, seed=7)).stretch.tolist() == mended.stretch.tolist()


def test_the_weighted_sample_has_the_tail_of_all_pairs_and_no_pair_of_one_person():
    faces = population(700, seed=8)._replace(people=np.arange(700) // 2)
    strangers = sample_strangers(faces, np.random.default_rng(0))
    assert not np.any(faces.people[strangers.first % 700] == faces.people[strangers.second % 700])
    good = strangers.second < 700
    exact = (faces.originals.embeddings @ faces.originals.embeddings.T)[faces.people[:, None] < faces.people]
    for share in (0.5, 1e-3):
        sampled = upper_quantile(strangers.cosines[good], strangers.weights[good], share)
        assert sampled == pytest.approx(np.quantile(exact, 1 - share), abs=0.003)


def test_a_known_tail_is_recovered():
    random = np.random.default_rng(0)
    x = random.uniform(size=60_000)
    scores = 0.2 * x + random.exponential(0.03, len(x))
    features = np.stack([np.ones_like(x), x], 1).astype("f")
    (location, log_scale), _ = fit_tail(features, scores, np.ones_like(x), 0.1, 1e-4, exponential=True)
    assert location == pytest.approx([0.03 * math.log(10), 0.2], abs=0.005)
    assert log_scale == pytest.approx([math.log(0.03), 0], abs=0.12)


@pytest.mark.parametrize("rate", [1e-2, 1e-4, 1e-6])
def test_the_people_needed_are_the_fewest_that_measure_the_rate(rate):
    assert lowest_rate(people_needed(rate)) <= rate < lowest_rate(people_needed(rate) - 1)
