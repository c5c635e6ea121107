import sys

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mien.arrays import unit
from mien.gallery.index import Index
from mien.store.codes import from_codes, to_codes
from mien.store.templates import BLOCK_PEOPLE, Block

changes = st.lists(st.dictionaries(st.integers(0, 12), st.integers(0, 200), max_size=5), max_size=10)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(changes, st.integers(1, 12), st.sampled_from([None, lambda a, b: a @ b.T]))
def test_search_finds_the_closest_after_any_changes_of_blocks(changes, count, scorer):
    random = np.random.default_rng(0)
    index, plain = Index(), {}
    for sizes in changes:
        plain = {person: embedding for person, embedding in plain.items() if person // BLOCK_PEOPLE not in sizes}
        fresh = []
        for number, size in sizes.items():
            ids, embeddings = np.arange(size) + number * BLOCK_PEOPLE, unit(random.standard_normal((size, 512), "f"))
            fresh += [Block(0, ids, to_codes(embeddings))] if size else []
            plain |= zip(ids.tolist(), embeddings, strict=True)
        index.replace(list(sizes), fresh, 0)
        assert len(index) == len(plain)
    query = unit(random.standard_normal(512, np.float32))
    best = sorted((embedding @ query for embedding in plain.values()), reverse=True)[:count]
    found = dict.fromkeys(index.nearest(query, count, scorer))
    np.testing.assert_allclose([plain[person] @ query for person in found], best, atol=0.005)


def test_codes_keep_the_cosines_of_real_faces(faces):
    embeddings = np.array([face.embedding for photos in faces for face in photos])
    np.testing.assert_allclose(from_codes(to_codes(embeddings)) @ embeddings.T, embeddings @ embeddings.T, atol=0.005)


def test_searching_releases_nothing_that_it_does_not_hold():
    """Each release too many brings Python 3.11 nearer to freeing None, which aborts the process."""
    embeddings, index = unit(np.random.default_rng(0).standard_normal((9, 512), "f")), Index()
    index.replace([0], [Block(0, np.arange(9), to_codes(embeddings))], 0)
    before = sys.getrefcount(None)
    for _ in range(1000):
        index.nearest(embeddings[0], 1)
    assert sys.getrefcount(None) > before - 100
