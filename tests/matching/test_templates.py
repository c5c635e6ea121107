import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mien.arrays import unit
from mien.matching.templates import FITS_FROM, MOST_MEANS, fuse, templates_of
from mien.results import Encodings

PEOPLE = np.eye(256, dtype=np.float32)


def photos(people, noise=0.6, seed=0):
    random = np.random.default_rng(seed)
    embeddings = unit(PEOPLE[people] + noise * unit(random.standard_normal((len(people), 256), np.float32)))
    return Encodings(embeddings, random.uniform(0.7, 0.95, len(people)).astype("f"))


def test_faces_are_weighted_by_quality_squared():
    (embedding,), (quality,) = fuse(Encodings(PEOPLE[:2], np.float32([0.8, 0.4])))
    assert embedding == pytest.approx(unit(4 * PEOPLE[0] + PEOPLE[1]), abs=1e-5)
    assert quality == pytest.approx(0.72, abs=1e-5)


def test_blank_faces_have_a_mean():
    assert fuse(Encodings(PEOPLE[:2], np.zeros(2, "f"))).embeddings[0] == pytest.approx(unit(PEOPLE[0] + PEOPLE[1]))


def test_faces_that_agree_make_one_template_that_is_closer_to_the_person_than_any():
    faces = photos([0] * 5)
    (embedding,), _, (length,) = templates_of(faces)
    assert embedding[0] > faces.embeddings[:, 0].max()
    assert 0.8 < length < 0.95


@pytest.mark.parametrize("people", [[0, 1], [1, 0, 0, 0, 0], [0, 1] * 20, [0, 1, 2] * 3])
def test_faces_that_disagree_are_not_averaged(people):
    embeddings = templates_of(photos(people)).embeddings
    assert sorted(embeddings.argmax(1)) == sorted(set(people))
    assert embeddings.max(1).min() > 0.8


def test_nobody_has_no_template():
    assert len(templates_of(photos([0]).take([])).lengths) == 0


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 2 * MOST_MEANS), min_size=1, max_size=80), st.floats(0, 2), st.integers(0, 9))
def test_every_face_fits_one_of_its_templates(people, noise, seed):
    faces = photos(people, noise, seed)
    templates = templates_of(faces)
    assert (faces.embeddings @ templates.embeddings.T).max(1).min() >= FITS_FROM - 1e-5
    assert len(templates.lengths) <= len(people)
    assert np.all((templates.lengths >= FITS_FROM - 1e-5) & (templates.lengths <= 1 + 1e-5))
