import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from mien.training.data.people import People, load_people
from mien.training.errors import TrainingError


def people_with(counts):
    """Each crop is filled with its person's number."""
    numbers = np.repeat(np.arange(len(counts), dtype=np.uint8), counts)
    return People.of(np.broadcast_to(numbers[:, None, None, None], (len(numbers), 2, 2, 3)), map(str, numbers))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(counts=st.lists(st.integers(1, 5), max_size=20), share=st.floats(0, 1), seed=st.integers(0, 99))
def test_a_split_parts_people_and_loses_nobody(counts, share, seed):
    people = people_with([2, 2, 2, 2, *counts])
    trained, held = people.split(share, seed)
    assert sorted(trained.names + held.names) == list(people.names)
    assert sorted([*trained.labelled()[0], *held.labelled()[0]]) == list(range(len(people.crops)))
    assert len(trained) >= 2
    assert all(len(own) > 1 for own in trained.rows + held.rows[:2])
    assert held.names == people.split(share, seed)[1].names


@pytest.mark.parametrize(
    ("counts", "message"),
    [([9], "only one person"), ([1] * 8, "0 of the 8 people have more than one"), ([5, 5, 5], "needs 4 people")],
)
def test_too_few_people_or_pictures_are_explained(counts, message):
    with pytest.raises(TrainingError, match=message):
        people_with(counts).split(0.2, 0)


def test_a_batch_has_p_people_by_k_pictures_and_repeats_one_only_if_it_must():
    people = people_with([2, 4, 9, 3, 5])
    for seed in range(10):
        torch.manual_seed(seed)
        rows, labels = people.draw(3, 4)
        assert len(set(labels.tolist())) == 3
        for own_rows, own_labels in zip(rows.view(3, 4).tolist(), labels.view(3, 4).tolist(), strict=True):
            assert len(set(own_labels)) == 1
            assert len(set(own_rows)) == min(4, len(people.rows[own_labels[0]]))
    crops, labels = people.batch(8, 2, torch.device("cpu"))
    assert len(crops) == 10
    assert [str(number) for number in crops[:, 0, 0, 0].tolist()] == [people.names[label] for label in labels]


def test_the_fingerprint_follows_pixels_and_labels():
    crops = np.arange(48, dtype=np.uint8).reshape(4, 2, 2, 3)
    sets = (crops, "aabb"), (crops.copy(), "aabb"), (crops, "aaab"), (crops + 1, "aabb")
    first, again, relabelled, changed = (People.of(*each).fingerprint() for each in sets)
    assert first == again
    assert len({first, relabelled, changed}) == 3


@pytest.fixture
def photos(tmp_path, orl):
    for name, own in {"Sánchez": "s01", "김 민수": "s02"}.items():
        (tmp_path / "photos" / name).mkdir(parents=True)
        for photo in orl[own][:2]:
            shutil.copy(photo, tmp_path / "photos" / name)
    return tmp_path / "photos"


def test_photos_are_aligned_once_and_broken_ones_are_named_each_time(tmp_path, photos, engine, monkeypatch):
    (photos / "Sánchez" / "broken.jpg").write_bytes(b"\xff\xd8\xff half")
    Image.new("RGB", (200, 200)).save(photos / "김 민수" / "black.png")
    (photos / "Sánchez" / ".DS_Store").write_bytes(b"\0")
    first, second = [], []
    people = load_people(photos, engine, tmp_path / "cache", first.append)
    assert people.names == ("Sánchez", "김 민수")
    assert [len(own) for own in people.rows] == [2, 2]
    assert np.array_equal(people.crops[0], engine.main_face(min((photos / "Sánchez").glob("[0-9]*"))).crop)
    assert len(first) == 2
    assert "broken.jpg" in first[0]
    assert "black.png: no face" in first[1]

    monkeypatch.setattr(engine, "main_face", None)
    assert load_people(photos, engine, tmp_path / "cache", second.append).fingerprint() == people.fingerprint()
    assert second == first


def test_a_removed_person_leaves_the_cache(tmp_path, photos, engine):
    gone = load_people(photos, engine, tmp_path / "cache", print).crops[0].tobytes()
    shutil.rmtree(photos / "Sánchez")
    assert load_people(photos, engine, tmp_path / "cache", print).names == ("김 민수",)
    assert not any(gone in file.read_bytes() for file in (tmp_path / "cache").rglob("*") if file.is_file())


def test_a_cut_short_cache_is_made_again(tmp_path, photos, engine):
    whole = load_people(photos, engine, tmp_path / "cache", print).fingerprint()
    next((tmp_path / "cache").rglob("crops.bin")).write_bytes(b"short")
    assert load_people(photos, engine, tmp_path / "cache", print).fingerprint() == whole


def test_aligned_crops_from_a_spreadsheet_are_taken_as_they_are(tmp_path):
    crop = np.random.default_rng(0).integers(0, 256, (112, 112, 3), np.uint8)
    for file, pixels in {"a.png": crop, "small.png": crop[:56, :56], "wide.png": crop[:56]}.items():
        Image.fromarray(pixels).save(tmp_path / file)
    (tmp_path / "list.csv").write_bytes("\ufeffname;path\r\nAda;a.png\r\n\r\nBo;small.png\r\nBo;wide.png\r\n".encode())
    problems = []
    people = load_people(tmp_path / "list.csv", None, tmp_path / "cache", problems.append)
    assert people.names == ("Ada", "Bo")
    assert people.crops.shape == (2, 112, 112, 3)
    assert np.array_equal(people.crops[0], crop)
    assert "wide.png: an aligned crop is square" in problems[0]
