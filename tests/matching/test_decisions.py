import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from mien import MienError, PackError, Policy
from mien.calibration.fitting import head_line
from mien.matching.decisions import Matcher
from mien.matching.heads import Head
from mien.packs.manifest import read_manifest, sha256
from mien.results import Encodings
from populations import DIMENSIONS, fitted, pack_with, population

FACES = population(600, seed=1)
A, B = FACES.both.take(slice(0, None, 20)), FACES.both.take(slice(None, 0, -20))
HEAD = Head("l1", np.random.default_rng(0).uniform(-6, -2, DIMENSIONS).astype("f"), 62.0)


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    calibration = replace(fitted(), heads={"l1": head_line(HEAD.pair_logits, fitted(), population(200, seed=2))})
    written = pack_with(tmp_path_factory.mktemp("pack"), calibration, head_l1=HEAD.to_bytes(sha256(b"none")))
    return read_manifest(written.folder)


def pair(cosine, quality=0.9):
    embeddings = np.zeros((2, 1, DIMENSIONS), "f")
    embeddings[:, 0, -2:] = [[1, 0], [cosine, math.sqrt(1 - cosine**2)]]
    return Encodings(embeddings[0], np.float32([0.9])), Encodings(embeddings[1], np.float32([quality]))


def test_a_stored_calibration_gives_the_fitted_thresholds(pack):
    informative = np.minimum(A.qualities, B.qualities) >= fitted().blank
    stored = Matcher(pack, Policy()).thresholds(A, B)
    assert stored[informative] == pytest.approx(fitted().thresholds(A, B, 1e-4)[informative], abs=1e-4)


@pytest.mark.parametrize(
    ("cosine", "quality", "decision"),
    [(0.9, 0.9, "same"), (0.0, 0.9, "different"), (0.9, 0.5, "same"), (0.0, 0.5, "unsure"), (1.0, 0.2, "unsure")],
)
def test_decisions(pack, cosine, quality, decision):
    (verdict,) = Matcher(pack, Policy()).judge(*pair(cosine, quality))
    assert verdict.decision == decision
    assert (verdict.similarity, verdict.distance) == pytest.approx((cosine, math.sqrt(2 - 2 * cosine)), abs=1e-6)
    assert (verdict.similarity >= verdict.threshold) == (decision == "same")


def test_the_threshold_rises_with_the_gallery_and_is_never_looser_than_verify(pack):
    matcher = Matcher(pack, Policy())
    thresholds = [matcher.thresholds(*pair(0.5), count).item() for count in (None, 0, 50, 51, 3000, 10**12)]
    assert thresholds[0] == thresholds[1] == thresholds[2] < thresholds[3] < thresholds[4] < thresholds[5] < 1


@pytest.mark.parametrize("head", [None, "l1"])
def test_order_batching_and_the_grid_change_nothing(pack, head):
    matcher = Matcher(pack, Policy(0.2, head=head))
    assert matcher.thresholds(A, B) == pytest.approx(matcher.thresholds(B, A), abs=1e-4)
    rows = [matcher.judge(A.take([row]), B) for row in range(len(A.qualities))]
    decided = [[verdict.decision == "same" for verdict in row] for row in rows]
    assert 0 < np.mean(decided) < 0.2
    assert matcher.accepts(A, B).tolist() == decided
    assert matcher.judge(A.take([]), B.take([])) == []


def test_a_head_keeps_to_the_rate_where_a_bare_half_would_not(pack):
    apart = ~np.eye(600, dtype=bool)
    bare, calibrated = (Matcher(pack, Policy(1e-3, threshold=threshold, head="l1")) for threshold in (0.5, None))
    assert bare.accepts(FACES.originals, FACES.originals)[apart].mean() > 0.05
    assert calibrated.accepts(FACES.originals, FACES.originals)[apart].mean() <= 1e-3
    assert {verdict.decision for verdict in calibrated.judge(FACES.originals, FACES.originals)} == {"same"}
    assert calibrated.judge(*pair(1.0, quality=0.2))[0].decision == "unsure"


@pytest.mark.parametrize("policy", [Policy(threshold=0.5), Policy(max_distance=1)])
def test_an_uncalibrated_pack_decides_only_by_a_raw_threshold(pack, policy):
    bare = replace(pack, calibration={})
    assert not Matcher(bare, Policy()).can_decide
    with pytest.raises(PackError, match="mien calibrate"):
        Matcher(bare, Policy()).judge(A, B)
    decisions = [Matcher(bare, policy).judge(*pair(cosine), comparisons=10**6)[0].decision for cosine in (0.49, 0.51)]
    assert decisions == ["different", "same"]


def test_an_uncalibrated_head_says_so(pack):
    with pytest.raises(PackError, match=r"l1 head .* `mien calibrate`"):
        Matcher(replace(pack, calibration={**pack.calibration, "heads": {}}), Policy(head="l1")).judge(A, B)


def test_a_published_threshold_is_used_as_it_is_and_raised_for_galleries_and_poor_faces(pack):
    matcher = Matcher(replace(pack, calibration={"published_threshold": 0.363}), Policy())
    assert matcher.thresholds(*pair(0)).item() == pytest.approx(0.363)
    assert matcher.thresholds(*pair(0), comparisons=1000).item() > 0.45
    assert matcher.thresholds(pair(0, 0.4)[1], pair(0, 0.4)[1]).item() > 0.8


@pytest.mark.parametrize("damage", [{"weights": [1, 2]}, {"clear": "high"}, {"colour": 1}, {"margin": None}])
def test_a_damaged_calibration_is_named(pack, damage):
    with pytest.raises(PackError, match="calibration is damaged"):
        Matcher(replace(pack, calibration={**pack.calibration, **damage}), Policy()).judge(A, B)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"false_match_rate": 0}, "false-match rate"),
        ({"false_match_rate": math.nan}, "false-match rate"),
        ({"stranger_rate": 5}, "stranger rate"),
        ({"threshold": 60}, "cosine"),
        ({"threshold": 1, "head": "l1"}, "probability"),
        ({"max_distance": -1}, "from 0 to 2"),
        ({"max_distance": 1, "threshold": 0.5}, "cannot be combined"),
        ({"max_distance": 1, "head": "l1"}, "cannot be combined"),
        ({"head": "l2"}, "l1 and chi2"),
    ],
)
def test_a_senseless_policy_is_refused(settings, message):
    with pytest.raises(MienError, match=message):
        Policy(**settings)


@pytest.mark.parametrize(
    ("quality", "flaws", "expected"),
    [(0.9, (), True), (0.5, ("turned",), True), (0.3, ("turned",), False), (0.5, ("blurred", "turned"), False)],
)
def test_a_face_can_be_enrolled_if_it_is_clear_or_a_sharp_side_view(pack, quality, flaws, expected):
    assert Matcher(pack, Policy()).can_enrol(SimpleNamespace(quality=quality, flaws=flaws)) == expected
