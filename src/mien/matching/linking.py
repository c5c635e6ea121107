"""Thresholds for linking faces to one another, as tracking and clustering do, rather than to a name."""

from dataclasses import replace

from mien.matching.decisions import Matcher, Policy
from mien.packs.manifest import Pack


def cosine_matcher(pack: Pack, policy: Policy, false_match_rate: float | None = None) -> Matcher:
    """A matcher whose thresholds are cosines, since means of embeddings are compared and no head is fitted to those.

    `false_match_rate` takes the place of the policy, unless the pack has no calibration to turn it into a threshold.
    """
    if false_match_rate is not None:
        calibrated = Matcher(pack, Policy(false_match_rate))
        if calibrated.can_decide:
            return calibrated
    # Under a head, a fixed threshold is a probability.
    return Matcher(pack, replace(policy, head=None, threshold=None) if policy.head else policy)
