import cmath

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mien.vision.alignment import TEMPLATE, align, cut, fit_similarity, transform, turn_and_scale, turn_of
from mien.vision.boxes import iou, nms
from mien.vision.pictures import Picture
from mien.vision.pyramid import COARSEST_SIDE, sheets

quick = settings(max_examples=40, deadline=None, derandomize=True)
turns = st.builds(cmath.rect, st.floats(0.1, 20), st.floats(-np.pi, np.pi))
shifts = st.tuples(st.floats(-500, 500), st.floats(-500, 500))


def matrix(turn, shift):
    return np.array([[turn.real, -turn.imag, shift[0]], [turn.imag, turn.real, shift[1]]], np.float32)


@quick
@given(turns, shifts)
def test_the_fit_recovers_any_similarity(turn, shift):
    moved = transform(matrix(turn, shift), TEMPLATE)
    assert fit_similarity(TEMPLATE, moved) == pytest.approx(matrix(turn, shift), abs=2e-2)
    assert turn_and_scale(moved[None])[0] == pytest.approx(turn, abs=1e-3)


@quick
@given(st.integers(0, 1000))
def test_the_fit_is_the_least_squares_one(seed):
    source = TEMPLATE + np.random.default_rng(seed).normal(0, 8, TEMPLATE.shape).astype(np.float32)
    rows = [row for x, y in source for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, x, y = np.linalg.lstsq(np.array(rows, float), TEMPLATE.ravel())[0]
    assert fit_similarity(source, TEMPLATE) == pytest.approx(matrix(complex(a, b), (x, y)), abs=1e-3)


@quick
@given(turns, shifts)
def test_how_far_a_face_looks_aside_does_not_depend_on_where_it_lies(turn, shift):
    aside = TEMPLATE.copy()
    aside[2, 0] += 14
    assert turn_of(transform(matrix(turn, shift), aside)[None])[0] == pytest.approx(0.4, abs=0.02)


@pytest.mark.parametrize("scale", [0.5, 1, 3, 9])
@pytest.mark.parametrize("angle", [0, 0.6, np.pi])
def test_a_landmark_lands_on_its_place_whichever_level_is_read(scale, angle):
    landmarks = transform(matrix(cmath.rect(scale, angle), (0, 0)), TEMPLATE - TEMPLATE[2]) + np.float32([600, 590])
    y, x = np.mgrid[:1200, :1200]
    spot = 255 * np.exp(-((x - 600) ** 2 + (y - 590) ** 2) / (2 * (3 * scale) ** 2))
    crop = align(Picture(np.dstack([spot.round().astype(np.uint8)] * 3), "spot"), landmarks[None])[0, ..., 0]
    middle = [np.average(np.arange(112), weights=crop.sum(axis)) for axis in (0, 1)]
    assert middle == pytest.approx(TEMPLATE[2], abs=0.1)


def test_a_large_face_does_not_alias():
    stripes = np.zeros((900, 900, 3), np.uint8)
    stripes[:, ::2] = 255
    crop = cut(Picture(stripes, "stripes"), matrix(6.1 + 0j, (20, 20))[None], 112)
    assert np.abs(crop.astype(int) - 128).max() <= 2


@quick
@given(st.integers(0, 1000), st.integers(0, 30))
def test_survivors_are_apart_and_cover_the_rest(seed, count):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 60, (count, 2))
    boxes = np.hstack([corners, corners + random.uniform(10, 40, (count, 2))]).astype(np.float32)
    scores = random.uniform(0.1, 1, count).astype(np.float32)
    kept = nms(boxes, scores, 0.3)
    shared = iou(boxes, boxes[kept])
    assert (np.triu(shared[kept], 1) <= 0.3001).all()
    assert ((shared > 0.2999) & (scores[kept] >= scores[:, None])).any(1).all()


@quick
@given(st.integers(1, 1500), st.integers(1, 1500))
def test_the_pyramid_leaves_no_size_out_and_no_view_hides_another(width, height):
    found = sheets(Picture(np.full((height, width, 3), 255, np.uint8), "white"))
    scales = sorted(patch.scale for sheet in found for patch in sheet.patches)
    assert 1 in scales and max(np.diff(np.log2(scales)), default=0) <= 2
    assert min(width, height) / scales[-1] <= COARSEST_SIDE + 1
    for sheet in found:
        assert min(sheet.pixels.shape[:2]) >= 16
        assert [sheet.patch_at(patch.left, patch.top) for patch in sheet.patches] == sheet.patches
