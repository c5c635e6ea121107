"""Fitting the model of matching/calibration.py to pairs of strangers. docs/decisions.md has the formulas."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from mien.arrays import Floats
from mien.evaluation.strangers import Faces, Strangers, sample_strangers, take, upper_quantile
from mien.evaluation.tails import fit_tail
from mien.matching.calibration import KIN_TRAITS, QUALITY_TRAITS, SHAPES, TRAITS, Calibration, by_quality
from mien.matching.heads import Head
from mien.results import Encodings

ERRORS_TO_SEE = 10
"""A rate counts as measured when the data is expected to hold this many false matches at it."""
MARGIN = 3.0
PLENTY_OF_PEOPLE = 4000
"""With fewer, the margin grows as the fit's own error does."""
MOST_KINDS = 64
PEOPLE_A_KIND = 20
LEANING_FROM = 0.3
"""In standard deviations of strangers' cosines. Below it, a face's likeness to a kind is mostly chance."""
NEIGHBOURS = 12
SHRINKAGE = 3.0
"""How many people's worth of evidence it takes to move a weight from 0."""
PAIRS_AT_A_TIME = 8192


def people_needed(rate: float) -> int:
    """How many people it takes to measure a false-match rate. More pictures of the same people add little."""
    return math.ceil((1 + math.sqrt(1 + 8 * ERRORS_TO_SEE / rate)) / 2)


def lowest_rate(people: int) -> float:
    return min(1, ERRORS_TO_SEE / math.comb(people, 2))


def fit(faces: Faces, clear: float, blank: float, cautious: bool) -> Calibration:
    """A `cautious` fit, for few people, goes by quality alone and draws a heavy tail from the top tenth of scores."""
    random = np.random.default_rng(0)
    knots = np.quantile(faces.both.qualities, [0.75, 0.4, 0.15]).astype(np.float32)
    people = random.permutation(np.unique(faces.people))
    margin = round(MARGIN * max(1, math.sqrt(PLENTY_OF_PEOPLE / len(people))), 1)
    unfitted = np.zeros(SHAPES["floor_weights"], np.float32)
    draft = by_quality(unfitted, knots, 0.1 if cautious else 0.01, margin, clear, blank)
    if not cautious:
        # A face lies close to a cluster that it helped to make, so the tails are fitted on other people.
        is_population = np.isin(faces.people, people[::2])
        draft = replace(draft, kinds=_kinds(faces.take(is_population)))
        faces = faces.take(~is_population)
    strangers = sample_strangers(faces, random)
    products, with_kin = _features(draft, strangers)
    ridge = SHRINKAGE / len(np.unique(faces.people))

    weights = strangers.weights if cautious else _favouring_kin(strangers.weights, with_kin[:, 0, 0, 0])
    tail = partial(fit_tail, scores=strangers.scores, weights=weights, rate=draft.tail_rate, ridge=ridge)

    floor, _ = tail(_flat(products[:, :QUALITY_TRAITS, :QUALITY_TRAITS]), exponential=True)
    floor = floor.reshape(SHAPES["floor_weights"])
    if cautious:
        # A handful of people gives only a glimpse of how alike two poor faces can be.
        stretch = np.array([1, 1, 1 + ERRORS_TO_SEE / len(people)], np.float32)
        return replace(by_quality(floor, knots, draft.tail_rate, margin, clear, blank), stretch=stretch)
    full, curvature = tail(np.hstack([_flat(products), _flat(with_kin)]), exponential=False)
    return replace(
        draft,
        own_weights=full[:, : TRAITS**2].reshape(SHAPES["own_weights"]),
        kin_weights=full[:, TRAITS**2 :].reshape(SHAPES["kin_weights"]),
        floor_weights=floor,
        curvature=curvature,
    )


def tightened(calibration: Calibration, faces: Faces) -> Calibration:
    """Raise the thresholds just enough for these faces to keep to each rate that they can measure. Never lower them."""
    strangers = sample_strangers(faces, np.random.default_rng(0))
    factors = np.ones(3, np.float32)
    for rate in _measurable_rates(faces):
        thresholds = _each_pair(strangers, partial(calibration.thresholds, rate=rate))
        ratios = strangers.scores / np.arctanh(thresholds.clip(0.01, 0.999))
        for unclear, pairs in _by_clearness(calibration, strangers):
            factors[unclear] = max(factors[unclear], upper_quantile(ratios[pairs], strangers.weights[pairs], rate))
    return replace(calibration, stretch=calibration.stretch * factors)


def head_line(head: Head, calibration: Calibration, faces: Faces) -> list[float]:
    """(a, b) such that the head's logit a - b * d is at least as rare among strangers as the Euclidean distance d."""
    strangers = sample_strangers(faces, np.random.default_rng(0))
    logits = _each_pair(strangers, lambda a, b: head.pair_logits(a.embeddings, b.embeddings))
    nearness = -np.sqrt(np.maximum(2 - 2 * strangers.cosines, 0))
    groups = [pairs for _, pairs in _by_clearness(calibration, strangers)]

    def point(pairs: np.ndarray, rate: float) -> tuple[float, float]:
        weights = strangers.weights[pairs]
        return upper_quantile(nearness[pairs], weights, rate), upper_quantile(logits[pairs], weights, rate)

    # Below 1 in 1,000, people shown twice can outnumber the strangers.
    rates = _measurable_rates(faces)[:2]
    (x0, y0), (x1, y1) = point(groups[0], 0.5), point(groups[0], rates[-1])
    slope = (y1 - y0) / max(x1 - x0, 1e-6)
    intercept = max(y - slope * x for pairs in groups for x, y in (point(pairs, rate) for rate in rates))
    return [round(intercept + 1e-4, 5), round(slope, 5)]


def _kinds(faces: Faces) -> Floats:
    """`Calibration.kinds`: where each cluster of look-alikes lies, as seen from the mean of the good faces."""
    count = min(MOST_KINDS, len(np.unique(faces.people)) // PEOPLE_A_KIND)
    good, apart = faces.originals.embeddings, faces.people[:, None] != faces.people
    cosines, mean = good @ good.T, good.mean(0)
    spread = np.std(cosines[apart])
    # One person under many labels would make a cluster of their own.
    repeats = np.triu(apart & (cosines > np.mean(cosines[apart]) + 7.5 * spread)).any(0)
    kept, apart = faces.take(~repeats), apart[np.ix_(~repeats, ~repeats)]
    directions = np.stack([_clusters(each.embeddings - mean, apart, count) for each in (kept.originals, kept.degraded)])
    bars = mean @ directions + LEANING_FROM * spread
    return np.concatenate([directions, bars[:, None]], 1).astype(np.float16).astype(np.float32)


def _clusters(points: Floats, apart: np.ndarray, count: int) -> Floats:
    """The means (D, count) of clusters, with those of small clusters drawn towards 0.

    Most of an embedding is the person's own, and k-means loses small groups in that noise. So it runs on each face's
    neighbourhood: the mean of the closest other people, taken twice over.
    """
    neighbours = np.argpartition(np.where(apart, -points @ points.T, np.inf), NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
    smoothed = points[neighbours].mean(1)[neighbours].mean(1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        members = np.eye(count, dtype=np.float32)[KMeans(count, n_init=1, random_state=0).fit_predict(smoothed)]
    return points.T @ members / (members.sum(0) + NEIGHBOURS)


def _features(draft: Calibration, strangers: Strangers) -> tuple[Floats, Floats]:
    """For each of N pairs, what `own_weights` multiplies (N, 6, 6) and what `kin_weights` does (N, 2, 2, 2)."""
    traits = draft.traits(strangers.faces)
    products = traits.own[strangers.first, :, None] * traits.own[strangers.second, None]
    products = (products + products.mT) / 2  # The order of two faces means nothing.
    kinship = np.concatenate(
        [np.vecdot(traits.leanings[:, first], traits.leanings[:, second]).T for first, second in _blocks(strangers)]
    )
    return products, kinship[:, :, None, None] * products[:, None, :KIN_TRAITS, :KIN_TRAITS]


def _flat(features: Floats) -> Floats:
    return features.reshape(len(features), -1)


def _favouring_kin(weights: np.ndarray, kinship: Floats) -> np.ndarray:
    """Give the most alike thousandth, hundredth and tenth of pairs an equal say. Two infants are a rare pair."""
    order = np.argsort(-kinship)
    more_alike = np.empty(len(order))
    more_alike[order] = np.cumsum(weights[order]) / weights.sum()
    return weights / (more_alike + 1e-3)


def _measurable_rates(faces: Faces) -> list[float]:
    """1 in 100, and each further tenth that these people can measure."""
    lowest = min(0.01, lowest_rate(len(np.unique(faces.people))))
    return [rate for rate in (1e-2, 1e-3, 1e-4) if rate >= lowest]


def _each_pair(strangers: Strangers, measure: Callable[[Encodings, Encodings], Floats]) -> Floats:
    faces = strangers.faces
    return np.concatenate([measure(take(faces, first), take(faces, second)) for first, second in _blocks(strangers)])


def _blocks(strangers: Strangers) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for start in range(0, len(strangers.first), PAIRS_AT_A_TIME):
        yield strangers.first[start : start + PAIRS_AT_A_TIME], strangers.second[start : start + PAIRS_AT_A_TIME]


def _by_clearness(calibration: Calibration, strangers: Strangers) -> Iterator[tuple[int, np.ndarray]]:
    """The pairs with no, one and two faces that are not clear, where there are enough to judge by."""
    unclear = (strangers.faces.qualities < calibration.clear).astype(int)
    counts = unclear[strangers.first] + unclear[strangers.second]
    for count in range(3):
        if np.count_nonzero(pairs := counts == count) >= min(100, len(counts) / 3):
            yield count, pairs
