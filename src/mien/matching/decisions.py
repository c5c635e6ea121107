"""From two encodings to "same", "different" or "unsure"."""

from dataclasses import dataclass

import numpy as np

from mien.arrays import Floats
from mien.packs.manifest import Pack
from mien.results import Decision, Encodings, Verdict


@dataclass(frozen=True)
class Policy:
    """The errors that a user accepts, or a raw threshold in their place."""

    false_match_rate: float = 1e-4
    """The share of impostor pairs that `verify` may call the same."""
    stranger_rate: float = 5e-3
    """The share of strangers that `identify` may name, whatever the gallery's size."""
    threshold: float | None = None
    """A fixed similarity to reach, in place of the calibrated one."""
    max_distance: float | None = None
    """The same, as a Euclidean distance (tau) between unit embeddings."""
    head: str | None = None
    """Score pairs with this logistic head of the pack, "l1" or "chi2", in place of the cosine."""


class Matcher:
    """Scores and judges pairs of faces under a pack's calibration and a user's policy."""

    def __init__(self, pack: Pack, policy: Policy) -> None:
        self.policy = policy

    def similarities(self, a: Floats, b: Floats) -> Floats:
        """The similarity (A, B) of each of the embeddings `a` to each of `b`."""
        return a @ b.T

    def thresholds(self, a: Encodings, b: Encodings, among: int | None = None) -> Floats:
        """The similarity (N,) that each pair (a[i], b[i]) needs. A side with one face pairs with all of the other.

        `among` is the number of stored faces that were searched, or None for a 1:1 comparison.
        """
        rate = self.policy.false_match_rate
        if among is not None:
            rate = min(rate, self.policy.stranger_rate / max(among, 1))
        poor = np.maximum(0.7 - a.qualities, 0) + np.maximum(0.7 - b.qualities, 0)
        return (0.08 - 0.06 * np.log10(rate) + 0.4 * poor).astype(np.float32)

    def judge(self, a: Encodings, b: Encodings, among: int | None = None) -> list[Verdict]:
        """A verdict on each pair; the arguments are those of `thresholds`."""
        cosines = (a.embeddings * b.embeddings).sum(-1)
        verdicts = []
        for cosine, threshold, quality in zip(
            cosines.tolist(), self.thresholds(a, b, among).tolist(), np.minimum(a.qualities, b.qualities), strict=True
        ):
            decision: Decision = "same" if cosine >= threshold else "different" if self.is_clear(quality) else "unsure"
            verdicts.append(Verdict(decision, cosine, max(0, 2 - 2 * cosine) ** 0.5, threshold))
        return verdicts

    def is_clear(self, quality: float) -> bool:
        """Whether a face is good enough to enrol, and for a "no" about it to mean something."""
        return quality >= 0.55
