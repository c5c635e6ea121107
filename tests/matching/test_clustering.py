import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mien import Policy
from mien.arrays import unit
from mien.matching.clustering import UNGROUPED, group_faces
from mien.results import Encodings

CLEAR, POOR = 0.9, 0.05
PEOPLE = np.eye(512, dtype=np.float32)


@pytest.fixture(scope="module")
def group(engine):
    """Groups of (direction, quality, photo) faces at a cosine of 0.5, as sets of positions."""

    def grouped(faces):
        directions, qualities, photos = (np.array(column) for column in zip(*faces, strict=True))
        noise = 0.02 * np.random.default_rng(0).standard_normal(directions.shape)
        labels = group_faces(
            Encodings(unit(directions + noise).astype(np.float16), qualities),
            photos,
            engine.pack,
            Policy(threshold=0.5),
        )
        return sorted((set(np.flatnonzero(labels == label).tolist()) for label in set(labels) - {UNGROUPED}), key=min)

    return grouped


def test_two_faces_in_one_photo_are_two_people_however_alike(group):
    ada, twin = unit(2 * PEOPLE[0] + PEOPLE[1]), unit(2 * PEOPLE[0] + PEOPLE[2])
    faces = [(ada, CLEAR, photo) for photo in range(5)] + [(twin, CLEAR, photo) for photo in range(4, 9)]
    assert group(faces) == [set(range(5)), set(range(5, 10))]


def test_one_collage_does_not_split_a_person(group):
    young, old = unit(2 * PEOPLE[0] + PEOPLE[1]), unit(2 * PEOPLE[0] + PEOPLE[2])
    faces = [(young, CLEAR, photo) for photo in range(20)] + [(old, CLEAR, photo) for photo in range(19, 39)]
    assert sorted(map(len, group(faces))) == [1, 39]


def test_poor_faces_join_a_group_but_neither_bridge_nor_start_one(group):
    faces = [(PEOPLE[0], CLEAR, 0), (PEOPLE[1], CLEAR, 1)]
    faces += [
        (unit(share * PEOPLE[0] + (1 - share) * PEOPLE[1]), POOR, 2 + n) for n, share in enumerate([0.6, 0.4] * 5)
    ]
    faces += [(PEOPLE[2], POOR, 20), (PEOPLE[2], POOR, 21)]
    assert group(faces) == [set(range(0, 12, 2)), set(range(1, 12, 2))]


def test_one_face_between_two_people_does_not_chain_them(group):
    faces = [(PEOPLE[n % 2], CLEAR, n) for n in range(10)] + [(unit(PEOPLE[0] + PEOPLE[1]), CLEAR, 10)]
    assert [found - {10} for found in group(faces)] == [set(range(0, 10, 2)), set(range(1, 10, 2))]


def test_bursts_of_near_copies_do_not_hide_each_other(group):
    faces = [(unit(2 * PEOPLE[0] + PEOPLE[1 + n // 30]), CLEAR, n) for n in range(300)]
    assert group(faces) == [set(range(300))]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from([CLEAR, POOR]), st.integers(0, 40)), min_size=1, max_size=80)
)
def test_a_group_is_one_person_with_one_face_a_photo(group, faces):
    groups = group([(PEOPLE[person], quality, photo) for person, quality, photo in faces])
    for found in groups:
        people, qualities, photos = zip(*(faces[index] for index in found), strict=True)
        assert (len(set(people)), len(set(photos)), max(qualities)) == (1, len(found), CLEAR)
    assert sum(map(len, groups)) == len(set().union(*groups))
    assert {index for index, face in enumerate(faces) if face[1] == CLEAR} <= set().union(*groups)
