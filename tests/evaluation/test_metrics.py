import numpy as np
import pytest
from scipy.stats import binomtest, norm
from sklearn.metrics import roc_curve

from mien.evaluation.metrics import equal_error_rate, fold_accuracy, fold_outcomes, share, share_of_pairs, true_accepts


@pytest.mark.parametrize(("hits", "trials"), [(0, 50), (3, 1000), (20, 20)])
def test_a_share_has_wilsons_interval(hits, trials):
    figure = share(hits, trials)
    assert (figure.low, figure.high) == pytest.approx(binomtest(hits, trials).proportion_ci(method="wilson"), abs=1e-4)


def test_repeated_trials_do_not_narrow_an_interval():
    assert share(100, 1000, independent=10) == share(1, 10)


def test_a_fold_is_judged_at_the_other_folds_threshold_and_a_missing_face_is_an_error():
    scores = np.array([0.9, 0.1, 0.9, 0.1, 0.3, 0.2, np.nan, np.nan])
    same, folds = np.tile([True, False], 4), np.repeat(np.arange(4), 2)
    right = fold_outcomes(scores, same, folds)
    assert right.tolist() == [True, True, True, True, False, True, False, False]
    assert fold_accuracy(right, folds).value == 5 / 8


def test_true_accepts_agree_with_scikit_learn_even_with_ties():
    random = np.random.default_rng(0)
    genuine, impostor = random.normal(2, 1, 500).round(1), random.normal(0, 1, 2000).round(1)
    false, true, _ = roc_curve(np.arange(2500) < 500, np.append(genuine, impostor), drop_intermediate=False)
    rates = np.array([1e-3, 1e-2, 0.1, 1])
    assert true_accepts(genuine, impostor, rates) == pytest.approx([true[false <= rate].max() for rate in rates])


def test_the_equal_error_rate_of_two_gaussians():
    random = np.random.default_rng(0)
    figure = equal_error_rate(random.normal(2, 1, 20_000), random.normal(0, 1, 20_000))
    assert figure.low < norm.sf(1) < figure.high


def test_the_interval_over_pairs_covers_the_truth_when_a_few_faces_draw_most_matches():
    random, covered = np.random.default_rng(0), 0
    for _ in range(200):
        is_hub = random.uniform(size=200) < 0.1
        matches = np.triu(np.outer(is_hub, is_hub) & (random.uniform(size=(200, 200)) < 0.5), 1)
        figure = share_of_pairs(matches.sum(0) + matches.sum(1), np.full(200, 199))
        covered += figure.low <= 0.005 <= figure.high
    assert covered >= 180
