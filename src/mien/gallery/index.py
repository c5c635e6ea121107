"""One encoder's embeddings in memory, searched exactly."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mien.arrays import Floats

Scorer = Callable[[Floats, Floats], Floats]

# BLAS runs products this small on the calling thread. For larger ones it wakes a thread on each core, and those
# then spin for a while, on the cores that the next picture's networks need.
BLOCK_ROWS = 16
QUERIES_AT_ONCE = 16
ROWS_PER_SCORER_CALL = 256


class _Rows(NamedTuple):
    """The first `used` rows of the arrays, in the order of their ids. The rest is room to grow."""

    ids: NDArray[np.int64]
    embeddings: Floats
    used: int
    removed: NDArray[np.intp]


class Index:
    """One thread at a time may change it while any number search: a row, once in use, never changes."""

    def __init__(self) -> None:
        self._rows = _Rows(np.zeros(0, np.int64), np.zeros((0, 0), np.float32), 0, np.zeros(0, np.intp))

    def __len__(self) -> int:
        rows = self._rows
        return rows.used - len(rows.removed)

    def add(self, ids: Sequence[int], embeddings: Floats, expected: int = 0) -> None:
        """Add faces whose ids are above all earlier ones. `expected` is the size that the index is heading for."""
        if self._rows.used + len(ids) > len(self._rows.ids):
            self._repack(max(len(self) + len(ids), expected), embeddings.shape[1])
        rows = self._rows
        end = rows.used + len(ids)
        rows.ids[rows.used : end], rows.embeddings[rows.used : end] = ids, embeddings
        self._rows = rows._replace(used=end)

    def remove(self, ids: Sequence[int]) -> None:
        rows = self._rows
        if not rows.used or not len(ids):
            return
        places = np.searchsorted(rows.ids[: rows.used - 1], ids)
        self._rows = rows._replace(removed=np.union1d(rows.removed, places[rows.ids[places] == ids]))
        if len(self._rows.removed) > rows.used // 8:
            self._repack(len(self), rows.embeddings.shape[1])

    def nearest(self, queries: Floats, count: int, scorer: Scorer | None = None) -> list[list[int]]:
        """The ids of each query's `count` closest faces, by cosine or by `scorer`, in no order."""
        rows = self._rows
        count = min(count, rows.used - len(rows.removed))
        if not count:
            return [[] for _ in queries]
        found = []
        for start in range(0, len(queries), QUERIES_AT_ONCE):
            scores = _scores(rows, queries[start : start + QUERIES_AT_ONCE], scorer)
            scores[:, rows.removed] = -np.inf
            found += rows.ids[np.argpartition(scores, -count)[:, -count:]].tolist()
        return found

    def _repack(self, size: int, dimensions: int) -> None:
        """Move the live rows to arrays with room for `size` and half as many again. Unused room takes no memory."""
        rows = self._rows
        live = np.delete(np.arange(rows.used), rows.removed)
        room = (size * 3 // 2 // BLOCK_ROWS + 1) * BLOCK_ROWS
        ids, embeddings = np.zeros(room, np.int64), np.zeros((room, dimensions), np.float32)
        if len(live):
            ids[: len(live)] = rows.ids[live]
            np.take(rows.embeddings, live, 0, embeddings[: len(live)], "clip")
        self._rows = _Rows(ids, embeddings, len(live), rows.removed[:0])


def _scores(rows: _Rows, queries: Floats, scorer: Scorer | None) -> Floats:
    if scorer is not None:
        parts = np.split(rows.embeddings[: rows.used], range(ROWS_PER_SCORER_CALL, rows.used, ROWS_PER_SCORER_CALL))
        return np.concatenate([scorer(queries, part) for part in parts], axis=1)
    blocks = rows.embeddings.reshape(-1, BLOCK_ROWS, queries.shape[1])[: -(-rows.used // BLOCK_ROWS)]
    return np.ascontiguousarray((blocks @ queries.T).reshape(-1, len(queries))[: rows.used].T)
