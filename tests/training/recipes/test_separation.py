import numpy as np
import pytest

from mien.training.recipes.separation import pair_scores, separation


def test_each_pair_is_counted_once_and_no_face_is_paired_with_itself():
    genuine, impostor = pair_scores(np.arange(9.0).reshape(3, 3), np.array([0, 1, 0]))
    assert (genuine.tolist(), impostor.tolist()) == ([2], [1, 5])


def test_two_bell_curves_two_deviations_apart():
    random = np.random.default_rng(0)
    figures = separation(random.normal(2, 1, 20_000), random.normal(0, 1, 20_000))
    assert figures == pytest.approx({"eer": 0.1587, "score": 2}, rel=0.03)


def test_scores_that_are_not_numbers_give_a_score_that_is_none():
    assert np.isnan(separation(np.full(3, np.nan), np.full(3, np.nan))["score"])
