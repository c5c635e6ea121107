"""Fitting the model of calibration/model.py to pairs of strangers. docs/decisions.md has the formulas."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mien.arrays import Floats
from mien.calibration.floors import fit_floor, lowered
from mien.calibration.kinds import find_kinds, merge_repeats
from mien.calibration.model import QUALITY_TRAITS, SHAPES, TERMS, TRAITS, Calibration, terms
from mien.calibration.strangers import Faces, Strangers, sample_strangers, upper_quantile
from mien.calibration.tails import fit_tail
from mien.results import Encodings

ERRORS_TO_SEE = 10
"""A rate counts as measured when the data is expected to hold this many false matches at it."""
MARGIN = 4.0
PLENTY_OF_PEOPLE = 30_000
"""It takes so many to find kinds as rare as the very old. With fewer, the margin grows as the fit's own error does."""
PAIRS_FOR_A_TAIL = 20_000
KIN_EMPHASIS = (0, 0.5, 1)
"""For each tail, how strongly alike pairs are favoured. At 1, the top 0.1%, 1% and 10% have an equal say."""
SHRINKAGE = 3.0
"""How many people's worth of evidence it takes to move a weight from 0."""
CLOSE_KIN, FEWEST_CLOSE_KIN = 1e-3, 1000
PAIRS_AT_A_TIME = 8192
QUALITY_TERMS = np.array([1, *2 * ([1] * QUALITY_TRAITS + [0] * (TRAITS - QUALITY_TRAITS)), 0, 0], np.float32)
CLEAR_TERMS = np.array([1] * (TERMS - 2) + [0, 0], np.float32)
"""Two photos of one person always have a high kinship. A weight on it would lower the threshold only for pairs that
are plainly strangers, and raise it for all true matches, so clear faces are fitted by their crowding instead."""


def people_needed(rate: float) -> int:
    """How many people it takes to measure a false-match rate. More pictures of the same people add little."""
    return math.ceil((1 + math.sqrt(1 + 8 * ERRORS_TO_SEE / rate)) / 2)


def lowest_rate(people: int) -> float:
    return min(1, ERRORS_TO_SEE / math.comb(people, 2))


def fit(faces: Faces, clear: float, blank: float, cautious: bool, population: Faces | None = None) -> Calibration:
    """A `cautious` fit, for few people, goes by quality alone and draws a heavy tail from the top tenth of scores.

    `population` is other people, who serve only to find the kinds of face. Without it, half of `faces` do.
    """
    random = np.random.default_rng(0)
    count = len(np.unique(faces.people))
    others = len(np.unique(population.people)) if population else 0
    good, poor = faces.originals.qualities, faces.degraded.qualities
    draft = Calibration(
        tail_rate=0.1 if cautious else 0.01,
        margin=round(MARGIN * max(1, math.sqrt(PLENTY_OF_PEOPLE / (count + others))), 1),
        weights=np.zeros(SHAPES["weights"], np.float32),
        curvature=np.zeros(3, np.float32),
        # A handful of people gives only a glimpse of how alike two poor faces can be.
        stretch=np.array([1, 1, 1 + ERRORS_TO_SEE / count], np.float32),
        quality_knots=np.array([*np.quantile(good, [0.5, 0.2]), *np.quantile(poor, [0.7, 0.3])], np.float32),
        clear=clear,
        blank=blank,
        floor=fit_floor(faces),
    )
    if not cautious:
        faces = faces._replace(people=merge_repeats(faces))
        if population:
            population = population._replace(people=merge_repeats(population))
        else:
            # A face lies close to a cluster that it helped to make, so the tails are fitted on other people.
            half = np.isin(faces.people, random.permutation(np.unique(faces.people))[::2])
            population, faces = faces.take(half), faces.take(~half)
        draft = replace(draft, kinds=find_kinds(population))
    strangers = sample_strangers(faces, random)
    traits = draft.traits(strangers.faces)
    features = np.concatenate([terms(traits.take(first), traits.take(second)) for first, second in _blocks(strangers)])
    spreads = np.append(1, features[:, 1:].std(0) + 1e-4).astype(np.float32)
    features /= spreads
    groups = {tail: pairs for tail, pairs in _by_clearness(draft, strangers) if pairs.sum() >= PAIRS_FOR_A_TAIL}
    ridge = SHRINKAGE / len(np.unique(faces.people))
    for tail in range(3):
        pairs = groups.get(tail, slice(None))
        # Poor faces from other cameras drift to other places, so the populations say little about two of them.
        by_quality = cautious or tail == 2
        used_terms = CLEAR_TERMS if tail == 0 else 1
        emphasis = 0 if cautious else KIN_EMPHASIS[tail]
        draft.weights[tail], draft.curvature[tail] = fit_tail(
            features[pairs] * (QUALITY_TERMS if by_quality else used_terms),
            strangers.scores[pairs],
            _favouring_kin(strangers.weights[pairs], features[pairs, -2], emphasis),
            draft.tail_rate,
            ridge,
            exponential=by_quality,
        )
    calibration = replace(draft, weights=draft.weights / spreads)
    if not cautious:
        calibration.weights[0, 0, -2] = _owed_to_close_kin(calibration, faces)
    return calibration


def tightened(calibration: Calibration, faces: Faces) -> Calibration:
    """Raise the thresholds just enough for these faces to keep to each rate that they can measure. Never lower them."""
    strangers = sample_strangers(faces, np.random.default_rng(0))
    factors = np.ones(3, np.float32)
    for rate in _measurable_rates(faces):
        thresholds = _each_pair(strangers, partial(calibration.thresholds, rate=rate))
        ratios = strangers.scores / np.arctanh(thresholds.clip(0.01, 0.999))
        for unclear, pairs in _by_clearness(calibration, strangers):
            factors[unclear] = max(factors[unclear], upper_quantile(ratios[pairs], strangers.weights[pairs], rate))
    return replace(calibration, stretch=calibration.stretch * factors, floor=lowered(calibration.floor, faces))


def head_line(pair_logits: Callable[[Floats, Floats], Floats], calibration: Calibration, faces: Faces) -> list[float]:
    """(a, b) such that the head's logit a - b * d is at least as rare among strangers as the Euclidean distance d."""
    strangers = sample_strangers(faces, np.random.default_rng(0))
    logits = _each_pair(strangers, lambda a, b: pair_logits(a.embeddings, b.embeddings))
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


def _owed_to_close_kin(calibration: Calibration, faces: Faces) -> float:
    """The least weight on kinship that keeps the margin among the most alike pairs, which are too few to sway a fit."""
    leanings = calibration.traits(faces.originals).leanings[0]
    first, second = np.nonzero(faces.people[:, None] < faces.people)
    squares = (leanings @ leanings.T)[first, second]
    count = max(round(CLOSE_KIN * len(squares)), min(len(squares), FEWEST_CLOSE_KIN))
    close = np.argpartition(squares, -count)[-count:]
    a, b = faces.originals.take(first[close]), faces.originals.take(second[close])
    share = max(1e-3, ERRORS_TO_SEE / max(count, 100))
    cosines = np.vecdot(a.embeddings, b.embeddings), calibration.thresholds(a, b, share * MARGIN)
    excess = np.subtract(*np.arctanh(np.clip(cosines, -0.999, 0.999)))
    return max(0, float(np.quantile(excess / np.sqrt(np.maximum(squares[close], 1)), 1 - share)))


def _favouring_kin(weights: np.ndarray, kinship: Floats, emphasis: float) -> np.ndarray:
    """Give the most alike pairs more say. Two infants are a rare pair, which a plain fit would give up on."""
    order = np.argsort(-kinship)
    more_alike = np.empty(len(order))
    more_alike[order] = np.cumsum(weights[order]) / weights.sum()
    return weights / (more_alike + 1e-3) ** emphasis


def _measurable_rates(faces: Faces) -> list[float]:
    """1 in 100, and each further tenth that these people can measure."""
    lowest = min(0.01, lowest_rate(len(np.unique(faces.people))))
    return [rate for rate in (1e-2, 1e-3, 1e-4) if rate >= lowest]


def _each_pair(strangers: Strangers, measure: Callable[[Encodings, Encodings], Floats]) -> Floats:
    faces = strangers.faces
    return np.concatenate([measure(faces.take(first), faces.take(second)) for first, second in _blocks(strangers)])


def _blocks(strangers: Strangers) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for start in range(0, len(strangers.first), PAIRS_AT_A_TIME):
        yield strangers.first[start : start + PAIRS_AT_A_TIME], strangers.second[start : start + PAIRS_AT_A_TIME]


def _by_clearness(calibration: Calibration, strangers: Strangers) -> Iterator[tuple[int, np.ndarray]]:
    """The pairs with no, one and two faces that are not clear, where there are enough to judge by."""
    counts = calibration.unclear(*strangers.faces.qualities[np.stack([strangers.first, strangers.second])])
    for count in range(3):
        if np.count_nonzero(pairs := counts == count) >= min(100, len(counts) / 3):
            yield count, pairs
