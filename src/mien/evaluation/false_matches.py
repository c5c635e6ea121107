"""False matches where they are likeliest: inside a group of similar people, and between two poor faces."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from mien.evaluation.degrading import blurred, shrunk
from mien.evaluation.findings import Figure, Section
from mien.evaluation.metrics import share_of, share_of_pairs
from mien.evaluation.subjects import Subjects
from mien.matching.decisions import Matcher
from mien.results import Encodings, Face

ROWS_AT_A_TIME = 256
MOST_POOR_FACES = 1000
POOR_SIDES = (28, 14, 10, 7)
POOR_BLURS = (4, 8)
FILMED_SIDES = (48, 16)


def by_group(subjects: Subjects, groups: Mapping[str, Sequence[Path]]) -> Section:
    """Each picture is taken to be of another person, so a person who is shown twice counts as a false match."""
    matcher = subjects.engine.matcher
    listed = list(dict.fromkeys(path for paths in groups.values() for path in paths))
    present = set(filter(Path.exists, listed))
    everyone = subjects.of(sorted(present))
    figures = {}
    for label, paths in {"everyone": listed, **groups}.items():
        faces = [face for face in subjects.of([path for path in dict.fromkeys(paths) if path in present]) if face]
        if len(faces) > 1:
            figures[label] = false_match_rate(matcher, faces, faces)
    if any(everyone):
        figures["faces clear enough to enrol"] = _clear(matcher, everyone)
    figures["pictures without a face"] = Figure(everyone.count(None))
    figures["listed pictures that are missing"] = Figure(len(listed) - len(present))
    about = f"Pairs inside each group that are decided same, among {len(present):,} pictures. {_target(matcher)}"
    return Section("False matches by group", about, figures)


def between_poor_faces(subjects: Subjects, paths: Sequence[Path]) -> Section:
    """`paths` holds one picture a person."""
    matcher = subjects.engine.matcher
    paths = paths[:: -(-len(paths) // MOST_POOR_FACES)]
    ways: dict[str, Callable[[], list[Face | None]]] = {"as they are": partial(subjects.of, paths)}
    ways |= {f"shrunk to {k} px": partial(subjects.altered, paths, partial(shrunk, side=k)) for k in POOR_SIDES}
    ways |= {f"blurred by {s} px": partial(subjects.altered, paths, partial(blurred, sigma=s)) for s in POOR_BLURS}
    ways |= {f"end to end at {k} px": partial(subjects.from_afar, paths, k) for k in FILMED_SIDES}
    originals, matches, enrolments = subjects.of(paths), {}, {}
    for label, make in ways.items():
        faces = make()
        found = [(face, original) for face, original in zip(faces, originals, strict=True) if face and original]
        if len(found) > 1:
            poor, good = zip(*found, strict=True)
            matches[f"false matches, both {label}"] = false_match_rate(matcher, poor, poor)
            if poor != good:
                matches[f"false matches, one {label}"] = false_match_rate(matcher, poor, good)
        enrolments[f"clear enough to enrol, {label}"] = _clear(matcher, faces)
    about = f"Every pair among {len(paths):,} people, one picture each. {_target(matcher)}"
    return Section("Poor faces", about, matches | enrolments)


def false_match_rate(matcher: Matcher, firsts: Sequence[Face], seconds: Sequence[Face]) -> Figure:
    """The share of strangers' pairs that `verify` would call the same. Each list has one face a person, in order."""
    a, b, count = Encodings.of(firsts), Encodings.of(seconds), len(firsts)
    hits = np.zeros(count)
    for start in range(0, count, ROWS_AT_A_TIME):
        rows = slice(start, start + ROWS_AT_A_TIME)
        accepted = matcher.accepts(a.take(rows), b)
        np.fill_diagonal(accepted[:, start:], False)
        hits[rows] += accepted.sum(1) / 2
        hits += accepted.sum(0) / 2
    return share_of_pairs(hits, np.full(count, count - 1))


def _clear(matcher: Matcher, faces: Sequence[Face | None]) -> Figure:
    return share_of(np.array([face is not None and matcher.can_enrol(face) for face in faces]))


def _target(matcher: Matcher) -> str:
    if matcher.policy.is_raw:
        return "The threshold is fixed."
    return f"The target is {100 * matcher.policy.false_match_rate:g}%."
