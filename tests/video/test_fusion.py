import numpy as np
import pytest

from mien import Face
from mien.arrays import unit
from mien.video.trails import Evidence

RANDOM = np.random.default_rng(0)


def direction():
    return unit(RANDOM.standard_normal(512).astype(np.float32))


def view(person, quality, noise=None):
    """A face whose cosine with the person's true embedding is about `quality`."""
    embedding = unit(quality * person + (1 - quality**2) ** 0.5 * (direction() if noise is None else noise))
    return Face(np.zeros(4), np.zeros((5, 2)), 1.0, quality, embedding, np.zeros((112, 112, 3), np.uint8))


def evidence_of(faces):
    evidence = Evidence(faces[0])
    for face in faces[1:]:
        evidence.absorb(Evidence(face))
    return evidence


def test_poor_frames_add_up_to_a_better_embedding():
    person = direction()
    assert evidence_of([view(person, 0.5) for _ in range(12)]).fused.embedding @ person > 0.85


def test_repeating_a_frame_adds_nothing():
    face = view(direction(), 0.5)
    fused = evidence_of([face] * 100).fused
    assert fused.embedding == pytest.approx(face.embedding, abs=1e-5)
    assert fused.quality == pytest.approx(0.5)


def test_a_long_run_of_poor_frames_does_not_drown_one_sharp_frame():
    person, blur = direction(), direction()
    sharp = view(person, 0.9)
    evidence = evidence_of([view(person, 0.5, blur)] * 500 + [sharp] + [view(person, 0.5, blur)] * 500)
    assert evidence.best is sharp
    assert evidence.fused.embedding @ person > 0.88
    assert evidence.fused.quality <= 0.9
