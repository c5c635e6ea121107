"""1:K on a folder of people, with one photo enrolled a person."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mien.calibration.likeness import MOST_SAMPLED
from mien.evaluation.datasets import FOLDS, Pair, People
from mien.evaluation.findings import Figure, Mistake, Section
from mien.evaluation.metrics import share_of
from mien.evaluation.subjects import Subjects
from mien.matching.decisions import Matcher
from mien.results import Encodings, Face

GALLERY_SIZES = (20, 500, 1000, 3000)
RANKS = (1, 5, 10)
DRAWS = 10
ENROLMENTS = 50_000
PROBES_AT_A_TIME = 256
MOST_PAIRS = 10_000
WORST = 12


class Photo(NamedTuple):
    name: str
    face: Face | None


class Search(NamedTuple):
    probe: Photo
    closest: Photo | None = None
    score: float = -np.inf
    named: bool = False
    rank: float = np.inf
    """Of the probe's own person, if enrolled."""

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
            for each in search(subjects.engine.matcher, gallery, probes + others):
                name = each.probe.name
                (known if name in enrolled else in_disguise if name in not_strangers else strangers).append(each)
        yield _section(subjects.engine.matcher, size, known, strangers, in_disguise)


def search(matcher: Matcher, gallery: list[Photo], probes: list[Photo]) -> Iterator[Search]:
    """As `Gallery.identify` decides: poor faces are not enrolled, and the closest face that passes is named."""
    stored = [(photo, photo.face) for photo in gallery if photo.face and matcher.is_clear(photo.face.quality)]
    asked = [(photo, photo.face) for photo in probes if photo.face and stored]
    yield from (Search(photo) for photo in probes if not (photo.face and stored))
    encodings = Encodings.of([face for _, face in stored])
    likeness = matcher.likeness(encodings.take(slice(MOST_SAMPLED)), len(stored))
    places = {photo.name: place for place, (photo, _) in enumerate(stored)}
    for start in range(0, len(asked), PROBES_AT_A_TIME):
        photos, faces = zip(*asked[start : start + PROBES_AT_A_TIME], strict=True)
        queries = Encodings.of(faces)
        scores = matcher.scores(queries.embeddings, encodings.embeddings, every_pair=True)
        passes = np.zeros(scores.shape, bool)
        sizes = np.array([matcher.among(len(stored), likeness, quality) for quality in queries.qualities])
        for among in np.unique(sizes).tolist() if matcher.can_decide else ():
            passes[sizes == among] = matcher.accepts(queries.take(sizes == among), encodings, among)
        named = np.asarray(passes.any(1))
        chosen = np.where(passes | ~named[:, None], scores, -np.inf).argmax(1)
        for photo, row, best, is_named in zip(photos, scores, chosen, named.tolist(), strict=True):
            rank = float(np.sum(row >= row[places[photo.name]])) if photo.name in places else np.inf
            yield Search(photo, stored[best][0], float(row.max()), is_named, rank)


def _section(
    matcher: Matcher, size: int, known: list[Search], strangers: list[Search], in_disguise: list[Search]
) -> Section:
    def rate(searches: list[Search], outcomes: list[bool]) -> Figure:
        return share_of(np.array(outcomes), independent=len({each.probe.name for each in searches}))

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
        bar = np.quantile([each.score for each in strangers], 0.99, method="higher")
        found = [each.rank == 1 and each.score > bar for each in known]
        figures["enrolled people named, at the fixed threshold that names 1% of strangers"] = rate(known, found)
    if known:
        figures |= {f"rank {k}": rate(known, [each.rank <= k for each in known]) for k in RANKS if k < size}
    about = f"One photo a person; {len(known):,} searches for enrolled people and {len(strangers):,} for strangers."
    return Section(f"Gallery of {size:,}", about, figures, mistakes=_worst(strangers))


def _worst(strangers: list[Search]) -> list[Mistake]:
    mistakes: dict[frozenset[str], Mistake] = {}
    for probe, closest, score, *_ in sorted((s for s in strangers if s.named), key=lambda s: -s.score):
        if closest and closest.face and probe.face:
            caption = f"{probe.name} named as {closest.name}, {score:.2f}"
            mistake = Mistake(caption, [probe.face.crop, closest.face.crop])
            mistakes.setdefault(frozenset((probe.name, closest.name)), mistake)
    return list(mistakes.values())[:WORST]
