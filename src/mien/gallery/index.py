"""The codes of one encoder's templates, in memory. A search looks at every one."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import simsimd
from numpy.typing import NDArray

from mien.arrays import Floats
from mien.store import templates
from mien.store.codes import Codes, Ids, from_codes, to_codes

Scorer = Callable[[Floats, Floats], Floats]
"""Queries (Q, D) and embeddings (N, D) to scores (Q, N)."""

ROWS_AT_ONCE = 256


class _Rows(NamedTuple):
    """The first `used` rows of the arrays, less the `dead` ones. The rest is room to grow, which takes no memory."""

    people: Ids
    codes: Codes
    used: int
    dead: NDArray[np.intp]


class Index:
    """One thread at a time may change it while any number search: a row, once in use, is never written again."""

    def __init__(self) -> None:
        self._rows = _Rows(np.zeros(0, np.int64), np.zeros((0, 0), np.int8), 0, np.zeros(0, np.intp))

    def __len__(self) -> int:
        return self._rows.used - len(self._rows.dead)

    def replace(self, stale: list[int], fresh: Iterable[templates.Block], expected: int) -> None:
        """Drop the `stale` blocks and add the `fresh`, as one change. `expected` is the likely size."""
        rows = self._rows
        dropped = np.flatnonzero(np.isin(rows.people[: rows.used] // templates.BLOCK_PEOPLE, stale))
        rows = rows._replace(dead=np.union1d(rows.dead, dropped))
        for _, people, codes in fresh:
            if rows.used + len(people) > len(rows.people):
                rows = _repacked(rows, len(people), expected, codes.shape[1])
            new = slice(rows.used, rows.used + len(people))
            rows.people[new], rows.codes[new] = people, codes
            rows = rows._replace(used=new.stop)
        self._rows = _repacked(rows, 0, 0, rows.codes.shape[1]) if len(rows.dead) > rows.used // 8 else rows

    def nearest(self, query: Floats, count: int, scorer: Scorer | None = None) -> list[int]:
        """The owners of the `count` templates closest to one query, in order, by cosine or by `scorer`."""
        rows = self._rows
        if not (count := min(count, rows.used - len(rows.dead))):
            return []
        codes = rows.codes[: rows.used]
        if scorer:
            parts = (codes[start : start + ROWS_AT_ONCE] for start in range(0, rows.used, ROWS_AT_ONCE))
            scores = np.concatenate([scorer(query[None], from_codes(part))[0] for part in parts])
        else:
            # Given `out=`, simsimd 6.5 releases None once too often, which in the end aborts Python 3.11.
            scores = np.array(simsimd.cdist(codes, to_codes(query[None]), "dot", out_dtype="float32"))[:, 0]
        scores[rows.dead] = -np.inf
        best = np.argpartition(scores, -count)[-count:]
        return rows.people[best[np.argsort(-scores[best])]].tolist()


def _repacked(old: _Rows, more: int, expected: int, dimensions: int) -> _Rows:
    """The living rows in new arrays, with room for `more` or up to `expected`, and half as many again."""
    kept = np.delete(np.arange(old.used), old.dead)
    room = max(len(kept) + more, expected) * 3 // 2
    rows = _Rows(np.zeros(room, np.int64), np.zeros((room, dimensions), np.int8), len(kept), old.dead[:0])
    if len(kept):
        rows.people[: len(kept)] = old.people[kept]
        np.take(old.codes, kept, 0, rows.codes[: len(kept)], "clip")
    return rows
