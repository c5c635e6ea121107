import numpy as np
import pytest

from mien.arrays import unit
from mien.matching import neighbours
from mien.matching.neighbours import NEIGHBOURS, nearest


@pytest.mark.parametrize("count", [0, 1, 2, 300])
def test_a_small_search_is_exact(monkeypatch, count):
    monkeypatch.setattr(neighbours, "BLOCK", 64)
    vectors = np.random.default_rng(0).standard_normal((count + 5, 16)).astype(np.float32)
    queries, candidates = np.arange(0, count + 5, 2), np.arange(count)
    links = nearest(vectors, queries, candidates)
    cosines = unit(vectors) @ unit(vectors).T
    for query in queries:
        wanted = sorted(set(candidates) - {query}, key=lambda other: -cosines[query, other])[:NEIGHBOURS]
        assert set(links.candidates[links.queries == query]) == set(wanted)
    assert links.cosines == pytest.approx(cosines[links.queries, links.candidates], abs=1e-5)


def test_a_search_through_cells_finds_nearly_every_close_pair(monkeypatch):
    monkeypatch.setattr(neighbours, "CELL_SIZE", 10)
    random = np.random.default_rng(0)
    vectors = (np.tile(random.standard_normal((1000, 64)), (2, 1)) + 0.6 * random.standard_normal((2000, 64))).astype(
        "f"
    )
    links = nearest(vectors, np.arange(2000), np.arange(2000))
    assert np.count_nonzero(links.candidates == (links.queries + 1000) % 2000) > 0.97 * 2000
    assert not (links.candidates == links.queries).any()
