"""Each vector's most similar others, in time and memory proportional to their number.

Libraries were slower at this. On 60,000 synthetic faces and one thread, finding 90% of the true neighbours took 14 s
here, 24 s with usearch 2.26 (HNSW, int8) and 98 s with faiss 1.16 (IVF, the same cells).
On 10,000, where both are exact, faiss took as long as this does.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mien.arrays import Floats, unit

Indices = NDArray[np.intp]

NEIGHBOURS = 4
CELL_SIZE = 500
CELLS_SEARCHED = 40
"""Up to 20,000 candidates, that is all of them, and the search is exact."""
BLOCK = 2048


class Links(NamedTuple):
    """Pairs of rows, and the cosine of each pair."""

    queries: Indices
    candidates: Indices
    cosines: Floats


def nearest(vectors: Floats, queries: Indices, candidates: Indices) -> Links:
    """For each of the rows `queries`, the few rows among `candidates` of highest cosine, itself excepted.

    The candidates are sorted into cells by direction, and a query is compared with those in its closest cells.
    """
    cosines = np.full((len(queries), NEIGHBOURS), -np.inf, np.float32)
    found = np.zeros((len(queries), NEIGHBOURS), np.intp)
    if len(candidates) <= CELL_SIZE * CELLS_SEARCHED:
        searches = [(np.arange(len(queries)), candidates)]
    else:
        centres = _centres(vectors, candidates)
        homes = _closest(vectors, candidates, centres, 1)[:, 0]
        visits = _closest(vectors, queries, centres, CELLS_SEARCHED)
        searches = list(
            zip(
                (asked // CELLS_SEARCHED for asked in positions_by_value(visits.ravel(), len(centres))),
                (candidates[held] for held in positions_by_value(homes, len(centres))),
                strict=True,
            )
        )
    for askers, members in searches:
        for held in _blocks(members):
            directions = unit(vectors[held])
            for rows in _blocks(askers):
                scores = vectors[queries[rows]] @ directions.T
                _, asker, own = np.intersect1d(queries[rows], held, assume_unique=True, return_indices=True)
                scores[asker, own] = -np.inf
                _keep_best(scores, rows, held, cosines, found)
    rows, columns = np.nonzero(np.isfinite(cosines))
    return Links(queries[rows], found[rows, columns], cosines[rows, columns] / lengths(vectors)[queries[rows]])


def lengths(vectors: Floats) -> Floats:
    """Each row's length, without a second copy of all the rows."""
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(np.float32(1e-12))


def positions_by_value(values: NDArray[np.integer], count: int) -> list[Indices]:
    """For each of 0 .. count - 1, where it stands in `values`."""
    return np.split(np.argsort(values, kind="stable"), np.cumsum(np.bincount(values, minlength=count))[:-1])


def _keep_best(scores: Floats, rows: Indices, held: Indices, cosines: Floats, found: Indices) -> None:
    """Wherever a row of `scores` beats the weakest neighbour so far, put the better one in its place."""
    for _ in range(NEIGHBOURS):
        best, weakest = scores.argmax(1), cosines[rows].argmin(1)
        tops = scores[np.arange(len(rows)), best]
        better = tops > cosines[rows, weakest]
        scores, rows, best, weakest = scores[better], rows[better], best[better], weakest[better]
        cosines[rows, weakest], found[rows, weakest] = tops[better], held[best]
        scores[np.arange(len(rows)), best] = -np.inf


def _centres(vectors: Floats, rows: Indices) -> Floats:
    """A few rounds of spherical k-means."""
    seeds = np.random.default_rng(0).choice(rows, -(-len(rows) // CELL_SIZE), replace=False)
    centres = unit(vectors[seeds])
    for _ in range(3):
        sums = centres.copy()
        for cell, held in enumerate(positions_by_value(_closest(vectors, rows, centres, 1)[:, 0], len(centres))):
            sums[cell] += unit(vectors[rows[held]]).sum(0)
        centres = unit(sums)
    return centres


def _closest(vectors: Floats, rows: Indices, centres: Floats, count: int) -> NDArray[np.int32]:
    cells = np.empty((len(rows), count), np.int32)
    for block in _blocks(np.arange(len(rows))):
        cells[block] = np.argpartition(vectors[rows[block]] @ centres.T, -count, axis=1)[:, -count:]
    return cells


def _blocks(rows: Indices) -> list[Indices]:
    return [rows[start : start + BLOCK] for start in range(0, len(rows), BLOCK)]
