"""1:K on a folder of people, through the search that a gallery uses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mien.evaluation.datasets import FOLDS, Pair, People
from mien.evaluation.findings import Figure, Mistake, Section
from mien.evaluation.metrics import share_of
from mien.evaluation.subjects import Subjects
from mien.matching.decisions import LOOKALIKE_SAMPLE, Matcher
from mien.matching.search import search
from mien.matching.templates import templates_of
from mien.results import Encodings, Face

GALLERY_SIZES = (20, 500, 1000, 3000)
RANKS = (1, 5, 10)
DRAWS = 10
ENROLMENTS = 50_000
MOST_PAIRS = 10_000
WORST = 12


class Photo(NamedTuple):
    name: str
    face: Face | None


class Search(NamedTuple):
    probe: Photo
    closest: Photo | None = None
    similarity: float = -np.inf
    named: bool = False
    rank: float = np.inf
    """Of the probe's own person, if among the closest few."""

    @property
    def is_right(self) -> bool:
        return self.closest is not None and self.closest.name == self.probe.name


def drawn_pairs(people: People) -> list[Pair]:
    """As many pairs of two people as of one, each person weighing about the same. Always the same; may be empty."""
    random = np.random.default_rng(0)
    albums = list(people.values())
    turns = sorted((turn, owner) for owner, album in enumerate(albums) for turn in range(1, len(album)))
    chosen = sorted(turns[: MOST_PAIRS // 2], key=lambda each: each[1])
    if len(chosen) < 2:
        return []
    pairs = []
    for index, (turn, owner) in enumerate(chosen):
        album, other = albums[owner], albums[(owner + random.integers(1, len(albums))) % len(albums)]
        fold = index * FOLDS // len(chosen)
        pairs.append(Pair(album[random.integers(turn)], album[turn], True, fold))
        pairs.append(Pair(album[turn], other[random.integers(len(other))], False, fold))
    return pairs


def identification(
    subjects: Subjects, people: People, sizes: Sequence[int] = (), aliases: Sequence[Sequence[str]] = ()
) -> Iterator[Section]:
    """Galleries of each size, drawn at random. Everyone shows one other picture to each gallery, if they have one."""
    faces = iter(subjects.of([path for paths in people.values() for path in paths]))
    albums = [[Photo(name, next(faces)) for _ in paths] for name, paths in people.items()]
    twins = {(a, b) for names in aliases for a in names for b in names if a != b}
    matcher = ranker = subjects.engine.matcher
    if not matcher.can_decide:
        # Ranks are the same under any threshold.
        ranker = Matcher(subjects.engine.pack, replace(matcher.policy, threshold=0.5))
    for size in sizes or [size for size in GALLERY_SIZES if size <= 0.75 * len(albums)] or [len(albums) // 2]:
        random = np.random.default_rng(size)
        known: list[Search] = []
        strangers: list[Search] = []
        in_disguise: list[Search] = []
        # A small gallery has few people to recognise, so it is drawn more often.
        for draw in range(max(DRAWS, ENROLMENTS // max(size, 250))):
            order = [albums[index] for index in random.permutation(len(albums))]
            picks = [[album[index] for index in random.permutation(len(album))[:2]] for album in order[:size]]
            others = [album[random.integers(len(album))] for album in order[size:]] if draw < DRAWS else []
            gallery, probes = [photos[0] for photos in picks], [photos[1] for photos in picks if photos[1:]]
            enrolled = {photo.name for photo in gallery}
            not_strangers = {a for a, b in twins if b in enrolled}
            for each in searches(ranker, gallery, probes + others):
                name = each.probe.name
                (known if name in enrolled else in_disguise if name in not_strangers else strangers).append(each)
        yield _section(matcher, size, known, strangers, in_disguise)


def searches(matcher: Matcher, gallery: Sequence[Photo], probes: Sequence[Photo]) -> Iterator[Search]:
    """What a gallery of these photos says of each probe alone. As there, poor faces are not enrolled."""
    enrolled: dict[str, list[Face]] = {}
    for name, face in gallery:
        if face and matcher.can_enrol(face):
            enrolled.setdefault(name, []).append(face)
    yield from (Search(photo) for photo in probes if not (photo.face and enrolled))
    if not enrolled:
        return
    people = {name: templates_of(Encodings.of(faces)) for name, faces in enrolled.items()}
    sample = Encodings.of([faces[0] for faces in enrolled.values()][:LOOKALIKE_SAMPLE])
    factor = matcher.lookalike_factor(sample, len(people))
    # A stranger has no rank, so one candidate will do.
    for is_enrolled, top in ((True, max(RANKS)), (False, 1)):
        asked = [(photo, photo.face) for photo in probes if photo.face and (photo.name in people) == is_enrolled]
        answers = search(matcher, Encodings.of([face for _, face in asked]), people, lookalike_factor=factor, top=top)
        for (probe, _), (person, _, candidates) in zip(asked, answers, strict=True):
            names = [candidate.person for candidate in candidates]
            closest, rank = person or names[0], names.index(probe.name) + 1 if probe.name in names else np.inf
            similarity = candidates[0].verdict.similarity
            yield Search(probe, Photo(closest, enrolled[closest][0]), similarity, person is not None, rank)


def _section(
    matcher: Matcher, size: int, known: list[Search], strangers: list[Search], in_disguise: list[Search]
) -> Section:
    def rate(asked: list[Search], outcomes: list[bool]) -> Figure:
        return share_of(np.array(outcomes), independent=len({each.probe.name for each in asked}))

    figures = {}
    if matcher.can_decide and strangers:
        figures["strangers named"] = rate(strangers, [each.named for each in strangers])
        if in_disguise:
            everyone = strangers + in_disguise
            figures["strangers named, with aliases left in"] = rate(everyone, [each.named for each in everyone])
    if matcher.can_decide and known:
        figures["enrolled people named"] = rate(known, [each.named and each.is_right for each in known])
        figures["enrolled people misnamed"] = rate(known, [each.named and not each.is_right for each in known])
    if known and strangers:
        bar = np.quantile([each.similarity for each in strangers], 0.99, method="higher")
        found = [each.rank == 1 and each.similarity > bar for each in known]
        figures["enrolled people named, at the fixed threshold that names 1% of strangers"] = rate(known, found)
    if known:
        figures |= {f"rank {k}": rate(known, [each.rank <= k for each in known]) for k in RANKS if k < size}
    about = f"One photo a person; {len(known):,} searches for enrolled people and {len(strangers):,} for strangers."
    return Section(f"Gallery of {size:,}", about, figures, mistakes=_worst(strangers))


def _worst(strangers: list[Search]) -> list[Mistake]:
    mistakes: dict[frozenset[str], Mistake] = {}
    for probe, closest, similarity, *_ in sorted((s for s in strangers if s.named), key=lambda s: -s.similarity):
        if closest and closest.face and probe.face:
            caption = f"{probe.name} named as {closest.name}, {similarity:.2f}"
            mistake = Mistake(caption, [probe.face.crop, closest.face.crop])
            mistakes.setdefault(frozenset((probe.name, closest.name)), mistake)
    return list(mistakes.values())[:WORST]
