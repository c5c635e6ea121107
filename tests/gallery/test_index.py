import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mien.gallery.index import Index

steps = st.lists(st.one_of(st.integers(1, 300), st.lists(st.integers(0, 400), max_size=60)), max_size=10)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(steps, st.integers(1, 12), st.booleans())
def test_search_equals_a_plain_sort_after_any_additions_and_removals(steps, count, with_scorer):
    random = np.random.default_rng(0)
    index, plain, last = Index(), {}, 0
    queries = random.standard_normal((18, 8), np.float32)
    for step in steps:
        if isinstance(step, int):
            ids, embeddings = range(last + 1, last + 1 + step), random.standard_normal((step, 8), np.float32)
            index.add(ids, embeddings)
            plain |= zip(ids, embeddings, strict=True)
            last += step
        else:
            index.remove(step)
            plain = {face: embedding for face, embedding in plain.items() if face not in step}
        assert len(index) == len(plain)
    found = index.nearest(queries, count, (lambda a, b: a @ b.T) if with_scorer else None)
    for query, ids in zip(queries, found, strict=True):
        assert set(ids) == set(sorted(plain, key=lambda face: -plain[face] @ query)[:count])
