"""Logistic heads: a learned probability that two embeddings are of one person, sigmoid(w . phi(a, b) + bias)."""

import json
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from mien.arrays import Floats
from mien.errors import PackError
from mien.packs.manifest import Pack

HeadKind = Literal["l1", "chi2"]
HEAD_KINDS: tuple[HeadKind, ...] = get_args(HeadKind)
EPSILON = 1e-6
"""Keeps chi-square defined where both values are 0."""
BLOCK = 128
"""Pairs scored at a time: few enough that their features stay in the processor's cache."""


def head_role(kind: str) -> str:
    """The role under which a pack lists this head."""
    return f"head_{kind}"


def heads_of(pack: Pack) -> list[HeadKind]:
    return [kind for kind in HEAD_KINDS if head_role(kind) in pack.files]


@dataclass(frozen=True, eq=False)
class Head:
    """phi is |a - b| for "l1", and (a - b)^2 / (a + b) over the positive and the negative parts for "chi2"."""

    kind: HeadKind
    weights: Floats
    """(D,) for "l1". (2 D,) for "chi2": the positive parts' weights, then the negative parts'."""
    bias: float

    def pair_logits(self, a: Floats, b: Floats) -> Floats:
        """The log-odds (N,) of each pair (a[i], b[i]). A side with one embedding pairs with all of the other."""
        a, b = np.broadcast_arrays(a, b)
        logits = np.empty(len(a), np.float32)
        for start in range(0, len(a), BLOCK):
            block = slice(start, start + BLOCK)
            logits[block] = self._score(self._parts(a[block]), self._parts(b[block]))
        return logits

    def logits(self, a: Floats, b: Floats) -> Floats:
        """The log-odds (A, B) of each of `a` with each of `b`. Beyond the result, memory does not grow with B."""
        logits = np.empty((len(a), len(b)), np.float32)
        probes = self._parts(a)
        for start in range(0, len(b), BLOCK):
            stored = self._parts(b[start : start + BLOCK])
            for row, probe in zip(logits, probes, strict=True):
                row[start : start + BLOCK] = self._score(probe, stored)
        return logits

    def to_bytes(self, encoder_sha256: str) -> bytes:
        """The head's file. It names the encoder whose embeddings it was trained on."""
        return json.dumps({"encoder": encoder_sha256, "bias": self.bias, "weights": self.weights.tolist()}).encode()

    def _parts(self, embeddings: Floats) -> Floats:
        if self.kind == "l1":
            return embeddings
        return np.maximum(np.concatenate([embeddings, -embeddings], -1), 0)

    def _score(self, a: Floats, b: Floats) -> Floats:
        phi = np.abs(a - b) if self.kind == "l1" else np.square(a - b) / (a + np.float32(EPSILON) + b)
        return phi @ self.weights + np.float32(self.bias)


def probability(logits: Floats) -> Floats:
    """The sigmoid. It rounds to 1 for sure pairs, so rank and compare on logits."""
    return np.exp(-np.logaddexp(np.float32(0), -logits))


def load_head(pack: Pack, kind: str) -> Head:
    if kind not in HEAD_KINDS:
        raise PackError(f"there is no head '{kind}'; the kinds are {' and '.join(HEAD_KINDS)}")
    role = head_role(kind)
    if role not in pack.files:
        raise PackError(f"the pack '{pack.name}' has no {kind} head; `mien train head --kind {kind}` makes one")
    try:
        body = json.loads(pack.read(role))
        head, encoder = Head(kind, np.array(body["weights"], np.float32), float(body["bias"])), body["encoder"]
    except (ValueError, KeyError, TypeError) as error:
        raise PackError(f"{pack.path(role)}: not a readable head ({error})") from error
    if encoder != pack.spec("encoder").sha256:
        raise PackError(f"{pack.path(role)}: this head was trained for another encoder; train it again on this pack")
    return head
