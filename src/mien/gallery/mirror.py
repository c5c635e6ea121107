"""Keeps one encoder's view of a store up to date, whichever process or pack changed the store."""

import threading
from collections.abc import Sequence
from functools import partial

import numpy as np

from mien.arrays import Floats
from mien.engine import Engine
from mien.gallery.index import Index
from mien.gallery.store import State, Store
from mien.packs.roles import encoder_key
from mien.progress import with_progress

CROPS_AT_ONCE = 128
SEARCHES_BEFORE_LOADING = 8
"""A database that can search answers the first few faces, so that a short command need not fetch every embedding."""


class Mirror:
    def __init__(self, store: Store, engine: Engine) -> None:
        self.encoder = encoder_key(engine.pack)
        self.lock = threading.RLock()
        """Held while the mirror catches up. A writer that searches takes it before it starts writing."""
        self._store, self._engine = store, engine
        self._index = Index()
        self._seen: State | None = None
        self._loaded_until = self._encoded_until = self._searches = 0

    def nearest(self, queries: Floats, count: int) -> tuple[list[list[int]], State]:
        """The ids of each query's closest faces, and the state of the store that was searched."""
        matcher = self._engine.matcher
        scorer = partial(matcher.scores, every_pair=True) if matcher.policy.head else None
        self._searches += len(queries)
        if self._seen is None and scorer is None and self._searches <= SEARCHES_BEFORE_LOADING:
            state = self.encode_missing()
            found = [self._store.nearest(self.encoder, query, count) for query in queries]
            if None not in found:
                return [ids or [] for ids in found], state
        state = self.refresh()
        with self._engine.runtime.job():
            return self._index.nearest(queries, count, scorer), state

    def refresh(self) -> State:
        """Bring the index up to date, reading only what has changed."""
        if (state := self._store.state()) == self._seen:
            return state
        with self.lock:
            state, seen = self._store.state(), self._seen
            if seen is not None and (state.last_face < seen.last_face or state.last_removal < seen.last_removal):
                # The store has been restored from a backup.
                self._seen, seen, self._index = None, None, Index()
                self._loaded_until = self._encoded_until = 0
            if len(self._index):
                self._index.remove(self._store.removals(seen.last_removal if seen else 0, state.last_removal))
            self._encode_until(state.last_face)
            for ids, codes in self._store.codes(self.encoder, self._loaded_until, state.last_face):
                self._index.add(ids, codes, state.faces)
                self._loaded_until = int(ids[-1])
            self._seen, self._loaded_until = state, state.last_face
            return state

    def encode_missing(self) -> State:
        """Give every stored face this encoder's embedding, without loading any."""
        with self.lock:
            state = self._store.state()
            self._encode_until(state.last_face)
            return state

    def encode(self, faces: Sequence[int]) -> None:
        """Fill in this encoder's embeddings from the crops. Each batch is kept, so a stop loses little."""
        starts = range(0, len(faces), CROPS_AT_ONCE)
        for start in with_progress(starts, "Encoding the gallery", len(starts)) if len(starts) > 1 else starts:
            if crops := self._store.crops(faces[start : start + CROPS_AT_ONCE]):
                encodings = self._engine.encode(np.stack(list(crops.values())))
                with self._store.writing():
                    self._store.add_encodings(self.encoder, list(crops), encodings, self._store.state().last_face)

    def _encode_until(self, last_face: int) -> None:
        if last_face > self._encoded_until:
            self.encode(self._store.unencoded(self.encoder, self._encoded_until, last_face))
            self._encoded_until = last_face
