import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mien.arrays import unit
from mien.gallery.codes import from_codes, to_codes
from mien.gallery.index import Index

steps = st.lists(st.one_of(st.integers(1, 300), st.lists(st.integers(0, 400), max_size=60)), max_size=10)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(steps, st.integers(1, 12), st.sampled_from([1, 35]), st.sampled_from([None, lambda a, b: a @ b.T]))
def test_search_finds_the_closest_after_any_additions_and_removals(steps, count, queries, scorer):
    random = np.random.default_rng(0)
    index, plain, last = Index(), {}, 0
    for step in steps:
        if isinstance(step, int):
            ids, embeddings = np.arange(step) + last + 1, unit(random.standard_normal((step, 512), np.float32))
            index.add(ids, to_codes(embeddings))
            plain |= zip(ids.tolist(), embeddings, strict=True)
            last += step
        else:
            index.remove(step)
            plain = {face: embedding for face, embedding in plain.items() if face not in step}
        assert len(index) == len(plain)
    asked = unit(random.standard_normal((queries, 512), np.float32))
    for query, ids in zip(asked, index.nearest(asked, count, scorer), strict=True):
        best = sorted(embedding @ query for embedding in plain.values())[-count:]
        np.testing.assert_allclose(sorted(plain[face] @ query for face in set(ids)), best, atol=0.005)


def test_codes_keep_the_cosines_of_real_faces(faces):
    embeddings = np.array([face.embedding for photos in faces for face in photos])
    np.testing.assert_allclose(from_codes(to_codes(embeddings)) @ embeddings.T, embeddings @ embeddings.T, atol=0.005)
