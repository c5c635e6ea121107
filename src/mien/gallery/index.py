"""One encoder's codes in memory. A search looks at every one."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mien.arrays import Floats
from mien.gallery.codes import Codes, Ids, from_codes, to_codes

Scorer = Callable[[Floats, Floats], Floats]

FEW_QUERIES = 4
"""Up to here, comparing bytes with one query at a time is faster than turning them back into floats."""
ROWS_AT_ONCE = 256
# BLAS runs products of 16 rows and 32 queries on the calling thread. For larger ones it wakes a thread on each core,
# and those then spin for a while, on the cores that the next picture's networks need.
PRODUCT_ROWS = 16
QUERIES_AT_ONCE = 32


class _Rows(NamedTuple):
    """The first `used` rows of the arrays, in the order of their ids. The rest is room to grow."""

    ids: Ids
    codes: Codes
    alive: NDArray[np.uint8]
    used: int
    living: int


class Index:
    """One thread at a time may change it while any number search: a row, once in use, never moves."""

    def __init__(self) -> None:
        self._rows = _empty(0, 0)

    def __len__(self) -> int:
        return self._rows.living

    def add(self, ids: Ids, codes: Codes, expected: int = 0) -> None:
        """Add faces whose ids are above all earlier ones. `expected` is the size that the index is heading for."""
        if self._rows.used + len(ids) > len(self._rows.ids):
            self._repack(max(len(self) + len(ids), expected), codes.shape[1])
        rows = self._rows
        new = slice(rows.used, rows.used + len(ids))
        rows.ids[new], rows.codes[new], rows.alive[new] = ids, codes, 1
        self._rows = rows._replace(used=new.stop, living=rows.living + len(ids))

    def remove(self, ids: list[int]) -> None:
        rows = self._rows
        if not rows.used or not ids:
            return
        places = np.searchsorted(rows.ids[: rows.used - 1], ids)
        rows.alive[places[rows.ids[places] == ids]] = 0
        self._rows = rows._replace(living=int(np.count_nonzero(rows.alive)))
        if len(self) < rows.used * 7 // 8:
            self._repack(len(self), rows.codes.shape[1])

    def nearest(self, queries: Floats, count: int, scorer: Scorer | None = None) -> list[list[int]]:
        """The ids of each query's `count` closest faces, by cosine or by `scorer`, in no order."""
        rows = self._rows
        count = min(count, rows.living)
        if not count:
            return [[] for _ in queries]
        if scorer is None and len(queries) <= FEW_QUERIES:
            return [_closest_codes(rows, query, count) for query in to_codes(queries)]
        found = []
        for start in range(0, len(queries), QUERIES_AT_ONCE):
            scores = _scores(rows, queries[start : start + QUERIES_AT_ONCE], scorer or _cosines)
            found += [rows.ids[np.argpartition(each, -count)[-count:]].tolist() for each in scores]
        return found

    def _repack(self, size: int, dimensions: int) -> None:
        """Move the living rows to arrays with room for `size` and half as many again. Unused room takes no memory."""
        old, rows = self._rows, _empty((size * 3 // 2 // ROWS_AT_ONCE + 1) * ROWS_AT_ONCE, dimensions)
        if old.living:
            kept = np.flatnonzero(old.alive)
            rows.ids[: old.living], rows.alive[: old.living] = old.ids[kept], 1
            np.take(old.codes, kept, 0, rows.codes[: old.living], "clip")
        self._rows = rows._replace(used=old.living, living=old.living)


def _empty(room: int, dimensions: int) -> _Rows:
    return _Rows(np.zeros(room, np.int64), np.zeros((room, dimensions), np.uint8), np.zeros(room, np.uint8), 0, 0)


def _closest_codes(rows: _Rows, query: Codes, count: int) -> list[int]:
    codes, mask = rows.codes[: rows.used], rows.alive[None, : rows.used]
    _, found = cv2.batchDistance(query[None], codes, cv2.CV_32S, normType=cv2.NORM_L2SQR, K=count, mask=mask)
    places = np.asarray(found[0], np.intp)
    return rows.ids[places[places >= 0]].tolist()


def _scores(rows: _Rows, queries: Floats, scorer: Scorer) -> Floats:
    parts = (rows.codes[start : start + ROWS_AT_ONCE] for start in range(0, rows.used, ROWS_AT_ONCE))
    scores = np.concatenate([scorer(queries, from_codes(part)) for part in parts], axis=1)[:, : rows.used]
    scores[:, rows.alive[: rows.used] == 0] = -np.inf
    return scores


def _cosines(queries: Floats, embeddings: Floats) -> Floats:
    products = embeddings.reshape(-1, PRODUCT_ROWS, queries.shape[1]) @ queries.T
    return np.ascontiguousarray(products.reshape(-1, len(queries)).T)
