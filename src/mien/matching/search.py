"""From faces and people's templates to names. Galleries, video, libraries and evaluation all search through here."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from mien.arrays import Floats
from mien.matching.decisions import Matcher
from mien.matching.templates import Templates
from mien.results import Encodings, Verdict

Key = TypeVar("Key", bound=Hashable)

SHORTLIST = 5
"""A face is named after one of its so many closest people. Each pair has its own threshold, so the closest person is
not always the one who passes."""
QUERIES_AT_ONCE = 256


class Candidate(NamedTuple, Generic[Key]):
    person: Key
    verdict: Verdict


class Answer(NamedTuple, Generic[Key]):
    """What a search says of one face."""

    person: Key | None
    """None unless the decision is "same"."""
    verdict: Verdict
    """Against that person, or else against the closest."""
    candidates: list[Candidate[Key]]
    """The closest people, most similar first, whether they pass or not."""


def search(
    matcher: Matcher,
    queries: Encodings,
    people: Mapping[Key, Templates],
    *,
    gallery_size: int | None = None,
    lookalike_factor: float = 1,
    attempts: float = 1,
    top: int = 0,
    one_picture: bool = False,
) -> list[Answer[Key]]:
    """An answer for each query, with its `top` closest people as candidates.

    `people` is everyone or, with `gallery_size`, a shortlist that holds each query's max(top, SHORTLIST) closest.
    `lookalike_factor` is the gallery's, from `Matcher.lookalike_factor`. Where one stranger is tried several times, as
    in a video, the `attempts` share the stranger rate. If the queries are the faces of `one_picture`, no two of them
    are given the same person.
    """
    size = max(gallery_size or 0, len(people))
    rates = matcher.search_rates(queries.qualities, size * max(attempts, 1), lookalike_factor)
    closest = _closest(matcher, queries, people, rates, max(top, SHORTLIST), size)
    passes = [
        (row, candidate)
        for row, candidates in enumerate(closest)
        for candidate in candidates[:SHORTLIST]
        if candidate.verdict.decision == "same"
    ]
    named: dict[int, Candidate[Key]] = {}
    taken = set()
    for row, candidate in sorted(passes, key=lambda each: -each[1].verdict.similarity):
        if row not in named and not (one_picture and candidate.person in taken):
            named[row] = candidate
            taken.add(candidate.person)
    return [
        Answer(*named[row], candidates[:top])
        if row in named
        else Answer(None, _refusal(matcher, queries, row, candidates), candidates[:top])
        for row, candidates in enumerate(closest)
    ]


def verify_person(matcher: Matcher, query: Encodings, person: Templates) -> Verdict:
    """Whether one face is of this person, who must have a face, at the policy's false-match rate."""
    rates = np.array([matcher.policy.false_match_rate], np.float32)
    return _closest(matcher, query, {None: person}, rates, 1, 1)[0][0].verdict


def _closest(
    matcher: Matcher, queries: Encodings, people: Mapping[Key, Templates], rates: Floats, count: int, size: int
) -> list[list[Candidate[Key]]]:
    """Each query's closest people, judged by their closest template. `rates` (Q,) is what each person is allowed."""
    keys = [key for key, person in people.items() if len(person.lengths)]
    if not keys:
        return [[] for _ in rates]
    templates = Templates.joined([people[key] for key in keys])
    sizes = np.array([len(people[key].lengths) for key in keys])
    count = min(count, len(keys))
    found = []
    for start in range(0, len(rates), QUERIES_AT_ONCE):
        scores = matcher.scores(queries.embeddings[start : start + QUERIES_AT_ONCE], templates.embeddings, True)
        owners, columns = _best(scores, sizes, count)
        rows = np.arange(start, start + len(scores)).repeat(count)
        # Each of a person's templates is a chance of a false match, so they share the person's rate.
        shares = np.divide(rates[rows], sizes[owners], dtype=np.float32)
        verdicts = matcher.judge_templates(queries.take(rows), templates.take(columns), shares, size)
        flat = [Candidate(keys[owner], verdict) for owner, verdict in zip(owners.tolist(), verdicts, strict=True)]
        found += [flat[first : first + count] for first in range(0, len(flat), count)]
    return found


def _best(scores: Floats, sizes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `scores` (Q, T) in turn, its `count` best people in order, and the best column of each.

    A person's templates are `sizes[person]` columns side by side.
    """
    rows, starts = np.arange(len(scores))[:, None], sizes.cumsum() - sizes
    several = len(sizes) < scores.shape[1]
    by_person = np.maximum.reduceat(scores, starts, axis=1) if several else scores
    owners = by_person.argpartition(-count)[:, -count:]
    owners = owners[rows, (-by_person[rows, owners]).argsort(kind="stable")].ravel()
    columns = starts[owners]
    for place in np.flatnonzero(sizes[owners] > 1).tolist() if several else ():
        columns[place] += scores[place // count, columns[place] :][: sizes[owners[place]]].argmax()
    return owners, columns


def _refusal(matcher: Matcher, queries: Encodings, row: int, candidates: list[Candidate[Key]]) -> Verdict:
    if candidates and candidates[0].verdict.decision != "same":
        return candidates[0].verdict
    # The name has gone to a better face, or the gallery is empty, and so as far from a face as anything can be.
    query = queries.take([row])
    opposite = Encodings(-query.embeddings, query.qualities)
    verdict = candidates[0].verdict if candidates else matcher.judge(query, opposite, 1)[0]
    return replace(verdict, decision=matcher.refusal(queries.qualities[row]))
