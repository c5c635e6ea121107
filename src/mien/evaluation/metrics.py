"""Error rates and their 95% intervals."""

import numpy as np
from scipy import stats

from mien.evaluation.findings import Figure

Z = 1.96
CURVE_POINTS = 30


def share(hits: float, trials: float, independent: float | None = None) -> Figure:
    """hits / trials with Wilson's interval. `independent` is the number of trials that are not repeats of others."""
    return _figure(hits / trials, *_wilson(hits / trials, min(trials, independent or trials)))


def share_of(outcomes: np.ndarray, independent: float | None = None) -> Figure:
    return share(int(outcomes.sum()), len(outcomes), independent)


def share_of_pairs(hits: np.ndarray, trials: np.ndarray) -> Figure:
    """A rate over pairs, from each face's own counts: a pair is counted at both of its faces.

    Pairs that share a face are not independent, and a few faces draw most false matches. So the interval comes from
    the spread between faces (the variance of a U-statistic).
    """
    total = trials.sum()
    p = hits.sum() / total
    variance = 4 * np.sum((hits - p * trials) ** 2) / total**2
    return share(hits.sum() / 2, total / 2, p * (1 - p) / variance if variance else None)


def fold_outcomes(scores: np.ndarray, same: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Which pairs come out right when each fold takes the threshold that is best on the others. NaN is never right."""
    scored = ~np.isnan(scores)
    thresholds = np.empty(len(scores))
    for fold in np.unique(folds):
        others = scored & (folds != fold)
        thresholds[folds == fold] = best_threshold(scores[others], same[others])
    return scored & ((scores > thresholds) == same)


def fold_accuracy(right: np.ndarray, folds: np.ndarray) -> Figure:
    """LFW's measure: the mean over folds of the share of pairs that are right."""
    accuracies = [right[folds == fold].mean() for fold in np.unique(folds)]
    mean = float(np.mean(accuracies))
    reach = stats.t.ppf(0.975, len(accuracies) - 1) * stats.sem(accuracies)
    # A few small folds can agree by chance, so the interval is never narrower than the binomial one.
    low, high = _wilson(mean, len(right))
    return _figure(mean, min(mean - reach, low), max(mean + reach, high))


def best_threshold(scores: np.ndarray, same: np.ndarray) -> float:
    values = np.unique(scores)
    cuts = np.concatenate([[-np.inf], (values[1:] + values[:-1]) / 2, [np.inf]])
    errors = _at_most(scores[same], cuts) - _at_most(scores[~same], cuts)
    best = cuts[errors == errors.min()]
    return float(best[len(best) // 2])


def true_accepts(genuine: np.ndarray, impostor: np.ndarray, false_accepts: np.ndarray | float) -> np.ndarray:
    """The share of genuine scores above the lowest threshold that lets at most this share of impostors pass."""
    allowed = np.floor(np.asarray(false_accepts) * len(impostor) + 1e-9).astype(int)
    thresholds = np.append(np.sort(impostor)[::-1], -np.inf)[allowed]
    return 1 - _at_most(genuine, thresholds) / len(genuine)


def equal_error_rate(genuine: np.ndarray, impostor: np.ndarray) -> Figure:
    cuts = np.unique(np.concatenate([genuine, impostor]))
    rejected, accepted = _at_most(genuine, cuts) / len(genuine), 1 - _at_most(impostor, cuts) / len(impostor)
    crossing = np.argmin(np.abs(rejected - accepted))
    trials = 2 * min(len(genuine), len(impostor))
    return share((rejected[crossing] + accepted[crossing]) / 2 * trials, trials)


def rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.5g}") for value in values]


def _wilson(p: float, n: float) -> tuple[float, float]:
    centre = (p + Z**2 / (2 * n)) / (1 + Z**2 / n)
    reach = Z * np.sqrt(p * (1 - p) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return centre - reach, centre + reach


def _at_most(scores: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sort(scores), cuts, side="right")


def _figure(*shares: float) -> Figure:
    return Figure(*rounded(np.abs(np.round(np.clip(shares, 0, 1), 12))))
