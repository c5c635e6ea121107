import tracemalloc

import numpy as np
import pytest

from mien.arrays import unit
from mien.errors import PackError
from mien.matching.heads import BLOCK, EPSILON, HEAD_KINDS, Head, head_role, heads_of, load_head, probability
from mien.packs.writing import new_file, write_pack


def embeddings(count, seed, dimensions=6):
    return unit(np.random.default_rng(seed).standard_normal((count, dimensions), np.float32))


def some_head(kind, dimensions=6):
    return Head(kind, -np.random.default_rng(0).random(dimensions * (2 if kind == "chi2" else 1), np.float32), 1.5)


def plain_logit(head, a, b):
    if head.kind == "l1":
        phi = [abs(x - y) for x, y in zip(a, b, strict=True)]
    else:
        parts = [(max(sign * x, 0), max(sign * y, 0)) for sign in (1, -1) for x, y in zip(a, b, strict=True)]
        phi = [(x - y) ** 2 / (x + y + EPSILON) for x, y in parts]
    return sum(weight * value for weight, value in zip(head.weights, phi, strict=True)) + head.bias


@pytest.mark.parametrize("kind", HEAD_KINDS)
def test_pairs_and_searches_match_the_formula(kind):
    head, a, b = some_head(kind), embeddings(3, 1), embeddings(BLOCK + 5, 2)
    b[0], b[1] = a[0], 0
    expected = np.array([[plain_logit(head, x, y) for y in b] for x in a])
    np.testing.assert_allclose(head.logits(a, b), expected, atol=1e-5)
    np.testing.assert_allclose(head.logits(b, a), expected.T, atol=1e-5)
    np.testing.assert_allclose(head.pair_logits(a[:1], b), expected[0], atol=1e-5)
    np.testing.assert_allclose(head.pair_logits(a, b[:3]), expected.diagonal(), atol=1e-5)
    assert head.logits(a, b[:0]).shape == (3, 0)


@pytest.mark.parametrize("kind", HEAD_KINDS)
def test_a_search_takes_far_less_memory_than_the_stored_embeddings(kind):
    head, stored = some_head(kind, 512), embeddings(20_000, 1, 512)
    tracemalloc.start()
    head.logits(stored[:2], stored)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < stored.nbytes / 10


def test_probability_does_not_overflow():
    with np.errstate(over="raise"):
        np.testing.assert_allclose(probability(np.array([-1e4, 0, np.log(3), 1e4], np.float32)), [0, 0.5, 0.75, 1])


def pack_with(tmp_path, head_bytes):
    about = {"kind": "logistic", "licence": "", "training_data": ""}
    encoder = new_file("encoder.onnx", b"network", **about)
    head = new_file("head.json", head_bytes(encoder.spec.sha256), **about)
    return write_pack(tmp_path / "pack", "", {"encoder": encoder, head_role("l1"): head}, {})


def test_a_head_comes_back_from_a_pack(tmp_path):
    head = some_head("l1")
    pack = pack_with(tmp_path, head.to_bytes)
    loaded = load_head(pack, "l1")
    assert heads_of(pack) == ["l1"]
    assert (loaded.weights.tolist(), loaded.bias) == (head.weights.tolist(), head.bias)


@pytest.mark.parametrize(
    ("head_bytes", "kind", "message"),
    [
        (some_head("l1").to_bytes, "chi2", "has no chi2 head; `mien train head --kind chi2`"),
        (some_head("l1").to_bytes, "cosine", "the kinds are l1 and chi2"),
        (lambda _: some_head("l1").to_bytes("0" * 64), "l1", "trained for another encoder"),
        (lambda _: b"[]", "l1", "not a readable head"),
    ],
)
def test_a_head_that_cannot_be_used_is_refused(tmp_path, head_bytes, kind, message):
    with pytest.raises(PackError, match=message):
        load_head(pack_with(tmp_path, head_bytes), kind)
