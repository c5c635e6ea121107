"""1:1 on listed pairs: accuracy over folds, the trade-off curves, and what the product would decide."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import get_args

import numpy as np

from mien.evaluation.datasets import Pair
from mien.evaluation.degrading import shrunk
from mien.evaluation.findings import Curve, Figure, Mistake, Section
from mien.evaluation.metrics import (
    CURVE_POINTS,
    equal_error_rate,
    fold_accuracy,
    fold_outcomes,
    rounded,
    share,
    share_of,
    true_accepts,
)
from mien.evaluation.subjects import Subjects, short_name
from mien.matching.decisions import Matcher
from mien.results import Decision, Encodings, Face

FACE_WIDTHS = (0, 16, 24, 32, 48, 64, 96, 128, 256, np.inf)
WORST = 6


def verification(
    subjects: Subjects, title: str, pairs: Sequence[Pair], sides: Sequence[int] = (), filmed: Sequence[int] = ()
) -> Iterator[Section]:
    """The pairs as they are; with each second crop shrunk to `sides`; and with each second picture `filmed` small."""
    firsts, paths = subjects.of([pair.first for pair in pairs]), [pair.second for pair in pairs]
    measure = partial(_section, subjects.engine.matcher, pairs, firsts)
    yield measure(subjects.of(paths), title, f"{len(pairs):,} pairs, from whole pictures.", in_full=True)
    for side in sides:
        about = f"Each pair's second crop is shrunk to {side} px and enlarged again."
        yield measure(subjects.altered(paths, partial(shrunk, side=side)), f"{title}, one crop at {side} px", about)
    for side in filmed:
        about = f"Each pair's second picture is shrunk until its crop spans {side} px, blurred, saved and detected."
        yield measure(subjects.from_afar(paths, side), f"{title}, end to end at {side} px", about)


def _section(
    matcher: Matcher,
    pairs: Sequence[Pair],
    firsts: list[Face | None],
    seconds: list[Face | None],
    title: str,
    about: str,
    in_full: bool = False,
) -> Section:
    same, folds = np.array([pair.same for pair in pairs]), np.array([pair.fold for pair in pairs])
    found = {index: (a, b) for index, (a, b) in enumerate(zip(firsts, seconds, strict=True)) if a and b}
    scores, decisions = np.full(len(pairs), np.nan), np.full(len(pairs), "", object)
    if found:
        a, b = (Encodings.of(faces) for faces in zip(*found.values(), strict=True))
        scores[list(found)] = matcher.scores(a.embeddings, b.embeddings)
        if matcher.can_decide:
            decisions[list(found)] = [verdict.decision for verdict in matcher.judge(a, b)]
    genuine, impostor = (np.where(np.isnan(scores), -np.inf, scores)[kind] for kind in (same, ~same))
    right = fold_outcomes(scores, same, folds)

    figures = {
        "accuracy over folds": fold_accuracy(right, folds),
        "equal error rate": equal_error_rate(genuine, impostor),
    }
    for one_in in (10**power for power in range(1, 7) if len(impostor) / 1000 < 10**power <= len(impostor)):
        accepted = float(true_accepts(genuine, impostor, 1 / one_in))
        figures[f"true accepts at 1 false accept in {one_in:,}"] = share(accepted * len(genuine), len(genuine))
    if matcher.can_decide:
        for label, which in (("one person", same), ("two people", ~same)):
            figures |= {f"{label}, decided {word}": share_of(decisions[which] == word) for word in get_args(Decision)}
    figures["pairs that lack a face (errors)"] = Figure(len(pairs) - len(found))
    if not in_full:
        return Section(title, about, figures)
    figures |= _by_face_width(found, right)
    return Section(title, about, figures, _curves(genuine, impostor), _worst(pairs, found, scores))


def _by_face_width(found: dict[int, tuple[Face, Face]], right: np.ndarray) -> dict[str, Figure]:
    widths = [min(face.box[2] - face.box[0] for face in faces) for faces in found.values()]
    bands = np.digitize(widths, FACE_WIDTHS)
    figures = {}
    for band in np.unique(bands):
        low, high = FACE_WIDTHS[band - 1 : band + 1]
        span = f"{low} to {high} px" if np.isfinite(high) else f"{low} px or more"
        figures[f"accuracy, smaller face {span}"] = share_of(right[list(found)][bands == band])
    return figures


def _curves(genuine: np.ndarray, impostor: np.ndarray) -> dict[str, Curve]:
    rates = np.geomspace(1 / len(impostor), 1, CURVE_POINTS)
    accepts = true_accepts(genuine, impostor, rates)
    return {
        "ROC": Curve("false accepts", "true accepts", rounded(rates), rounded(accepts)),
        "DET": Curve("false accepts", "false rejects", rounded(rates), rounded(1 - accepts), "log log"),
    }


def _worst(pairs: Sequence[Pair], found: dict[int, tuple[Face, Face]], scores: np.ndarray) -> list[Mistake]:
    order = sorted(found, key=lambda index: scores[index])
    lowest = [index for index in order if pairs[index].same][:WORST]
    highest = [index for index in reversed(order) if not pairs[index].same][:WORST]
    return [
        Mistake(
            f"{label}, {scores[index]:.2f}: {short_name(pairs[index].first)} and {short_name(pairs[index].second)}",
            [face.crop for face in found[index]],
        )
        for label, indices in (("One person", lowest), ("Two people", highest))
        for index in indices
    ]
