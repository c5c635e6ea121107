"""Decisions rest on the fine encoder, however a face reaches them, and plain strangers do not pay for it."""

from dataclasses import replace

import numpy as np
import pytest

import mien
from galleries import at_cosine
from mien import samples
from mien.evaluation.degrading import shrunk
from mien.gallery.search import REACH
from mien.packs.manifest import FINE_ENCODER
from mien.training.held_out import pair_scores, separation
from scenes import LANDSCAPE


@pytest.fixture(scope="module")
def without_fine(engine):
    files = {role: spec for role, spec in engine.pack.files.items() if role != FINE_ENCODER}
    return mien.Engine(replace(engine.pack, files=files))


@pytest.fixture(scope="module")
def rough(engine, orl):
    return [faces[0] for faces in engine.detect_many(path for paths in orl.values() for path in paths[:4])]


def test_refining_tells_people_apart_better(engine, rough):
    def score(faces):
        embeddings = np.array([face.embedding for face in faces])
        return separation(*pair_scores(embeddings @ embeddings.T, np.arange(40).repeat(4)))["score"]

    assert score(engine.refine(rough)) > 1.03 * score(rough)


def test_refining_seldom_moves_a_cosine_out_of_a_searchs_reach(engine, rough):
    before, refined = (np.array([face.embedding for face in faces]) for faces in (rough, engine.refine(rough)))
    assert np.mean((refined - before) @ refined.T > REACH) < 0.005


def test_every_way_to_a_refined_face_gives_the_same_one(engine):
    (face,), main = engine.detect(samples.HOPPER), engine.main_face(samples.HOPPER)
    assert face.rough and not main.rough and 0.9 < face.embedding @ main.embedding < 0.99
    others = [*engine.refine([face, main]), engine.main_face(face), *engine.detect(samples.HOPPER, careful=True)]
    for embedding in (*engine.encode(face.crop[None], careful=True).embeddings, *(each.embedding for each in others)):
        assert embedding == pytest.approx(main.embedding, abs=1e-6)


def test_a_poor_face_is_left_to_the_main_encoder(engine):
    small = shrunk(engine.main_face(samples.HOPPER).crop, 14)[None]
    assert np.array_equal(engine.encode(small, careful=True).embeddings, engine.embed(small))


def test_identify_agrees_with_verify_on_a_name_and_leaves_a_plain_stranger_rough(gallery, engine):
    gallery.enroll("Ada", engine.detect(samples.SUBJECT_10)[0])
    pictures = samples.SUBJECT_10, samples.SUBJECT_10_AGAIN, samples.HOPPER, LANDSCAPE, b"text"
    (same,), (again,), (stranger,), nobody, error = gallery.identify_many(pictures)
    assert same.similarity == pytest.approx(1, abs=1e-3)
    assert again.similarity == pytest.approx(engine.verify(*pictures[:2]).similarity, abs=1e-3)
    assert (again.name, again.face.rough, stranger.name, stranger.face.rough) == ("Ada", False, None, True)
    assert nobody == [] and isinstance(error, mien.PictureError)


def test_refining_can_both_give_a_name_and_withhold_one(location, engine):
    (face,) = engine.detect(samples.HOPPER)
    refined = engine.main_face(face)
    fixed = mien.Engine(policy=mien.Policy(threshold=0.6))
    for name, near, expected in ("Ada", refined, "Ada"), ("Eve", replace(face, rough=False), None):
        with mien.Gallery(location, fixed) as gallery:
            gallery.clear()
            gallery.enroll(name, at_cosine(near, 0.605))
            assert [match.name for match in gallery.match([face])] == [expected]


def test_a_gallery_from_a_pack_without_it_is_encoded_again(location, engine, without_fine):
    with mien.Gallery(location, without_fine) as gallery:
        gallery.enroll("Ada", samples.HOPPER)
    for each in engine, without_fine:
        with mien.Gallery(location, each) as gallery:
            (match,) = gallery.identify(samples.HOPPER)
        assert (match.name, match.similarity) == ("Ada", pytest.approx(1, abs=1e-3))
