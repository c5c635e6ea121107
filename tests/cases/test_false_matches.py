import itertools
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageFilter

import mien
from doors import Refused
from mien.samples import HOPPER, SUBJECT_10
from scenes import orl_photo, scaled, scene

ORL_FACE_WIDTH = 75


def spoiled(person, how):
    photo = scene((200, 200), (orl_photo(person), (54, 44)))
    if how == "blurred":
        return photo.filter(ImageFilter.GaussianBlur(6))
    return scaled(photo, how / ORL_FACE_WIDTH)


@pytest.mark.parametrize("how", [8, 10, 12, "blurred"])
def test_poor_strangers_neither_match_nor_enrol(door, save, how):
    files = [save(spoiled(person, how)) for person in (3, 5, 12, 26)]
    for pair in itertools.combinations(files, 2):
        try:
            assert door.verify(*pair)["decision"] != "same"
        except Refused as refusal:
            assert "no face" in str(refusal)
    for file in files:
        with pytest.raises(Refused, match=r"no face|too poor to enrol"):
            door.enroll("Somebody", file)


def test_a_poor_face_is_unsure_rather_than_different(door, save):
    assert door.verify(save(spoiled(3, 10)), SUBJECT_10)["decision"] == "unsure"


def test_an_ordinary_40_pixel_face_enrols(door, save):
    door.enroll("subject-03", save(spoiled(3, 40)))
    assert [face["name"] for face in door.identify(save(orl_photo(3, 2)))] == ["subject-03"]


@pytest.fixture(scope="module")
def faces(engine):
    """Ten faces of each of 40 people."""
    return [[engine.main_face(orl_photo(person, photo)) for photo in range(1, 11)] for person in range(1, 41)]


def test_strangers_stay_unnamed_as_the_gallery_grows(engine, faces):
    """There are only 40 real people, so the gallery grows by faces pieced together from three of its first 20."""
    known, strangers = faces[:20], [face for person in faces[20:] for face in person]
    chance = np.random.default_rng(0)
    crops = np.array([[face.crop for face in person] for person in known])
    shares = np.array(
        [np.interp(range(112), [58, 66, 78, 86], share) for share in ([1, 0, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1])]
    )
    pieced = np.empty((2980, 112, 112, 3), np.uint8)
    for crop in pieced:
        crop[:] = np.einsum(
            "pr,prcx->rcx", shares, crops[chance.choice(20, 3, replace=False), chance.integers(10, size=3)]
        )
    members = [person[0] for person in known] + [
        replace(known[0][0], crop=crop, embedding=embedding, quality=float(quality))
        for crop, embedding, quality in zip(pieced, *engine.encode(pieced), strict=True)
    ]
    thresholds = []
    with mien.Gallery(engine=engine) as gallery:
        for start, size in itertools.pairwise([0, 20, 500, 3000]):
            gallery.enroll_many([(f"person {number}", members[number]) for number in range(start, size)], force=True)
            assert gallery.totals().people > 0.98 * size
            matches = [gallery.match([stranger])[0] for stranger in strangers]
            assert np.mean([match.name is not None for match in matches]) <= 0.005
            thresholds.append(np.mean([match.threshold for match in matches]))
    assert thresholds[0] < thresholds[1] < thresholds[2]


def test_of_two_look_alikes_the_better_gets_the_name(door, save):
    look_alike, herself = scaled(orl_photo(10, 4), 1.5), orl_photo(10, 1)
    assert door.verify(save(look_alike), SUBJECT_10)["decision"] == "same"
    found = door.identify(save(scene((400, 240), (look_alike, (30, 30)), (herself, (260, 60)))))
    assert [(face["box"][0] > 200, face["name"]) for face in found] == [(False, None), (True, "subject-10")]


@pytest.mark.parametrize(
    ("holder", "decision"), [(scaled(orl_photo(10, 4), 3), "same"), (Image.open(HOPPER), "different")]
)
def test_a_selfie_that_holds_the_card(door, save, holder, decision):
    card = scene((300, 190), (Image.new("RGB", (300, 190), "white"), (0, 0)), (orl_photo(10, 1), (20, 40)))
    selfie = scene((900, 640), (holder, (20, 20)), (card, (560, 400)))
    assert door.verify(save(card), save(selfie))["decision"] == decision
