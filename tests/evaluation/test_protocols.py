from dataclasses import replace

import numpy as np
import pytest

import mien
from mien.evaluation.detection import match_boxes, tiled_scenes
from mien.evaluation.false_matches import false_match_rate
from mien.evaluation.identification import Photo, drawn_pairs, identification, searches
from mien.evaluation.subjects import Subjects
from mien.evaluation.verification import verification
from mien.vision.boxes import Detections
from scenes import LANDSCAPE, orl_photo, scaled, scene


@pytest.fixture(scope="module")
def subjects(engine):
    return Subjects(engine, complain=pytest.fail)


@pytest.fixture(scope="module")
def lax(engine):
    """So lax that strangers do get names."""
    return mien.Engine(engine.pack, policy=mien.Policy(false_match_rate=0.3, stranger_rate=0.9))


def test_the_subject_is_the_central_face_and_each_picture_is_read_once(subjects, tmp_path):
    path = tmp_path / "two.png"
    scene((640, 320), (scaled(orl_photo(1), 2), (10, 40)), (orl_photo(2), (274, 104))).save(path)
    face, none = subjects.of([path, LANDSCAPE])
    assert 274 < face.box[::2].mean() < 366
    assert none is None
    path.unlink()
    assert subjects.of([path]) == [face]


def test_a_far_copy_has_a_small_face(subjects, tmp_path):
    scene((300, 300), (orl_photo(1), (104, 94))).save(path := tmp_path / "one.png")
    (near,), (far,) = subjects.of([path]), subjects.from_afar([path], 40)
    assert 20 < far.box[2] - far.box[0] < 40
    assert far.quality < near.quality


@pytest.mark.parametrize("photos", [1, 3])
def test_evaluation_names_whom_the_gallery_names(subjects, lax, orl, tmp_path, photos):
    stored = [Photo(name, face) for name in list(orl)[:15] for face in subjects.of(orl[name][:photos])]
    probes = [Photo(name, subjects.of(paths[3:4])[0]) for name, paths in orl.items()]
    with mien.Gallery(tmp_path / "gallery.db", lax) as gallery:
        gallery.enroll_many(stored, force=True)
        expected = {name: gallery.match([face])[0] for name, face in probes}
    found = {each.probe.name: each for each in searches(lax.matcher, stored, probes)}
    named = {name: each.closest.name if each.named else None for name, each in found.items()}
    assert named == {name: match.name for name, match in expected.items()}
    assert None in named.values()
    assert any(name not in (None, probe) for probe, name in named.items())
    own = list(orl)[:15]
    assert [found[name].similarity for name in own] == pytest.approx([expected[n].similarity for n in own], abs=0.01)


def test_a_pack_that_cannot_decide_is_still_ranked(engine, orl):
    subjects = Subjects(mien.Engine(replace(engine.pack, calibration={})), complain=pytest.fail)
    (section,) = identification(subjects, {name: paths[:2] for name, paths in list(orl.items())[:4]}, [3])
    assert section.figures["rank 1"].value == 1
    assert "strangers named" not in section.figures


def test_each_decision_is_counted_for_one_person_and_for_two(subjects, orl):
    pairs = drawn_pairs({name: paths[:3] for name, paths in list(orl.items())[:10]})
    figures = next(verification(subjects, "", pairs)).figures
    decided = [(same, subjects.engine.verify(*subjects.of([a, b])).decision) for a, b, same, _ in pairs]
    for label, same in (("one person", True), ("two people", False)):
        for word in ("same", "different", "unsure"):
            assert figures[f"{label}, decided {word}"].value == pytest.approx(decided.count((same, word)) / 20)


def test_false_matches_are_what_verify_decides(subjects, lax, orl):
    faces = subjects.of([paths[0] for paths in orl.values()])
    decided = [lax.verify(a, b).decision == "same" for a in faces for b in faces if a is not b]
    assert any(decided)
    assert false_match_rate(lax.matcher, faces, faces).value == pytest.approx(np.mean(decided), rel=1e-3)


def test_a_person_under_two_names_is_a_named_stranger_unless_listed(subjects, orl):
    people = {name: paths[:2] for name, paths in list(orl.items())[:6]} | {"again": orl["s01"][2:4]}
    (section,) = identification(subjects, people, [3], [["s01", "again"]])
    assert section.figures["strangers named"].value == 0
    assert section.figures["strangers named, with aliases left in"].value > 0.05


def test_drawn_pairs_are_balanced_and_rightly_labelled(orl):
    pairs = drawn_pairs(orl)
    assert sum(pair.same for pair in pairs) == 360 == len(pairs) / 2
    assert all(a != b and (a.parent == b.parent) == same for a, b, same, _ in pairs)
    assert drawn_pairs({name: paths[:1] for name, paths in orl.items()}) == []


def test_a_second_box_on_a_face_and_a_loose_box_are_false():
    truth = np.float32([[0, 0, 10, 10], [20, 0, 30, 10]])
    found = Detections(np.float32([[0, 0, 10, 10], [1, 0, 11, 10], [24, 0, 34, 10]]), None, np.float32([0.5, 1, 0.75]))
    outcome = match_boxes(found, truth)
    assert (outcome.scores.tolist(), outcome.false_scores.tolist()) == ([1, -1], [0.75, 0.5])


def test_tiled_boxes_stay_on_their_faces(tmp_path):
    picture = scene((400, 300), (scene((100, 120)).point(lambda _: 255), (200, 50)))
    for index in range(90):
        picture.save(tmp_path / f"{index}.bmp")
    scenes = list(tiled_scenes({path: np.float32([[200, 50, 300, 170]]) for path in tmp_path.glob("*.bmp")}))
    assert len(scenes) > 1
    assert sum(len(boxes) for _, boxes in scenes) == 90
    for pixels, boxes in scenes:
        for left, top, right, bottom in boxes.round().astype(int):
            assert 15 <= right - left <= 65
            assert pixels[top + 2 : bottom - 2, left + 2 : right - 2].min() > 240
