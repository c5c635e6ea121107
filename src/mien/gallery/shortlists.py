"""The few people whom a search has to judge, kept up to date whichever process or pack changed the store."""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mien.arrays import Floats
from mien.engine import Engine
from mien.gallery.index import Index
from mien.gallery.values import Candidate
from mien.matching.decisions import LOOKALIKE_SAMPLE, Matcher
from mien.matching.search import SHORTLIST, Answer, search
from mien.matching.templates import Templates
from mien.packs.roles import encoder_key
from mien.progress import with_progress
from mien.results import Encodings
from mien.store.store import State, Store
from mien.store.templates import Block

CROPS_AT_ONCE = 128
SEARCHES_BEFORE_LOADING = 8
"""A database that can search answers the first few faces, so that a short command need not fetch every template."""
STALE_SHARE = 0.05
"""How alike a gallery's people are is measured again once this share of them has changed."""


class Shortlist(NamedTuple):
    """People by id, as the store has them now, and what a search must know of the whole gallery."""

    names: dict[int, str]
    people: dict[int, Templates]
    gallery_size: int
    lookalike_factor: float

    def search(
        self, matcher: Matcher, queries: Encodings, *, top: int = 0, attempts: float = 1, one_picture: bool = False
    ) -> list[Answer[int]]:
        return search(
            matcher,
            queries,
            self.people,
            gallery_size=self.gallery_size,
            lookalike_factor=self.lookalike_factor,
            attempts=attempts,
            top=top,
            one_picture=one_picture,
        )

    def name(self, answer: Answer[int]) -> str | None:
        return None if answer.person is None else self.names[answer.person]

    def candidates(self, answer: Answer[int]) -> list[Candidate]:
        return [Candidate(self.names[person], person, verdict) for person, verdict in answer.candidates]


class _Lookalikes(NamedTuple):
    factor: float = 1
    people: int = 0
    sample: frozenset[tuple[int, int]] = frozenset()
    checked_at: State | None = None


class Shortlister:
    """The index only says whom to look at. Names and exact templates are read from the store for each search."""

    def __init__(self, store: Store, engine: Engine) -> None:
        self.encoder = encoder_key(engine.pack)
        self.lock = threading.RLock()
        """Held while it catches up with the store. A writer that searches takes it before it starts writing."""
        self._store, self._engine = store, engine
        self._index = Index()
        self._indexed: State | None = None
        self._revisions: dict[int, int] = {}
        self._lookalikes = _Lookalikes()
        self._searches = 0

    def shortlist(self, queries: Encodings, top: int = 0, including: Sequence[int] = ()) -> Shortlist:
        """The people closest to any of the queries, enough for `top` candidates each."""
        self._searches += len(queries.qualities)
        nearest, state = self._nearest()
        # The index rounds embeddings, so it is asked for more people than are wanted.
        count = max(top, SHORTLIST) * 3 // 2 + 1
        with self._engine.runtime.job():
            people = set(including).union(*(_distinct(nearest, query, count) for query in queries.embeddings))
        names, templates = self._store.templates.of(self.encoder, sorted(people))
        return Shortlist(names, templates, state.people, self._lookalike_factor(state))

    def load(self) -> None:
        self._lookalike_factor(self._update_index())

    def encode_missing(self, faces: Sequence[int] | None = None) -> None:
        """Give these faces, or all, this encoder's embeddings. Each batch is kept, so a stop loses little."""
        if not self._store.unencoded(self.encoder, faces):
            return
        with self.lock:
            missing = self._store.unencoded(self.encoder, faces)
            starts = range(0, len(missing), CROPS_AT_ONCE)
            for start in with_progress(starts, "Encoding the gallery", len(starts)) if len(starts) > 1 else starts:
                if crops := self._store.crops(missing[start : start + CROPS_AT_ONCE]):
                    encodings = self._engine.encode(np.stack(list(crops.values())))
                    with self._store.writing():
                        self._store.add_encodings(self.encoder, list(crops), encodings)

    def _nearest(self) -> tuple[Callable[[Floats, int], list[int]], State]:
        """What finds the owners of a query's closest templates, and the state of the store that it searches."""
        matcher, is_new = self._engine.matcher, self._indexed is None and self._searches <= SEARCHES_BEFORE_LOADING
        if is_new and self._store.can_search and not matcher.policy.head:
            self.encode_missing()
            return partial(self._store.nearest, self.encoder), self._store.state()
        scorer = partial(matcher.scores, every_pair=True) if matcher.policy.head else None
        return partial(self._index.nearest, scorer=scorer), self._update_index()

    def _update_index(self) -> State:
        """Read the blocks that have changed."""
        if (state := self._store.state()) == self._indexed:
            return state
        with self.lock:
            # The state is read first, so that any change from here on shows at the next search.
            state = self._store.state()
            self.encode_missing()
            stored = self._store.templates.revisions(self.encoder)
            stale = [number for number, revision in self._revisions.items() if stored.get(number) != revision]
            held = {number: revision for number, revision in stored.items() if self._revisions.get(number) == revision}

            def fresh_blocks() -> Iterator[Block]:
                for number in sorted(stored.keys() - held.keys()):
                    if block := self._store.templates.block(self.encoder, number):
                        held[number] = block.revision
                        yield block

            self._index.replace(stale, fresh_blocks(), state.people)
            self._indexed, self._revisions = state, held
            return state

    def _lookalike_factor(self, state: State) -> float:
        last = self._lookalikes
        if state != last.checked_at:
            sample = frozenset(self._store.first_faces(LOOKALIKE_SAMPLE))
            resized = abs(state.people - last.people) > STALE_SHARE * last.people
            if resized or len(sample - last.sample) > STALE_SHARE * len(sample):
                faces = self._store.encodings(self.encoder, [face for face, _ in sample])
                factor = self._engine.matcher.lookalike_factor(faces, state.people) if faces else 1
                last = _Lookalikes(factor, state.people, sample)
            self._lookalikes = last._replace(checked_at=state)
        return last.factor


def _distinct(nearest: Callable[[Floats, int], list[int]], query: Floats, count: int) -> list[int]:
    """The closest people, although the closest templates may all be one person's."""
    asked = 2 * count
    while len(people := dict.fromkeys(owners := nearest(query, asked))) < count and len(owners) == asked:
        asked *= 8
    return list(people)[:count]
