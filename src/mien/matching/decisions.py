"""From a similarity to "same", "different" or "unsure".

1. The policy's error rate is shared among a search's comparisons: `Policy.pair_rate`, `Matcher.search_rates`.
2. The calibration gives the score that strangers with such faces reach at that rate, which is raised for a mean of
   several faces: `Matcher._needed`.
3. A pair that reaches it is "same". Any other is "different" if both faces are clear, or else "unsure".
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mien.arrays import Floats
from mien.calibration import lookalikes
from mien.calibration.model import USUAL_CLEAR, Calibration, load_calibration
from mien.errors import MienError, PackError
from mien.matching.heads import HEAD_KINDS, load_head, probability
from mien.matching.templates import Templates
from mien.packs.manifest import Pack
from mien.results import Decision, Encodings, Face, Verdict

LOOKALIKE_SAMPLE = lookalikes.MOST_SAMPLED
"""How many of a gallery's people `Matcher.lookalike_factor` needs."""
SIDE_VIEW_QUALITY = 0.45
"""A face whose only flaw is that it is turned needs no more, since it shows a side that frontal photos do not."""
ORDINARY_STRANGERS = 0.05
"""The false-match rate at which even a sharp face must fail to match a person, to be plainly someone else."""
UNREACHABLE_COSINE = 1.01
UNREACHABLE_LOGIT = 1e30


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

    def __post_init__(self) -> None:
        for name, rate in (("false-match rate", self.false_match_rate), ("stranger rate", self.stranger_rate)):
            if not 1e-15 <= rate < 1:
                raise MienError(f"the {name} is a share from 1e-15 to under 1 (0.001 is 1 in 1,000), not {rate}")
        if self.head is not None and self.head not in HEAD_KINDS:
            raise MienError(f"there is no head '{self.head}'; the kinds are {' and '.join(HEAD_KINDS)}")
        if self.max_distance is not None and (self.threshold is not None or self.head):
            raise MienError("a maximum distance cannot be combined with a threshold or a head")
        if self.max_distance is not None and not 0 <= self.max_distance <= 2:
            raise MienError(f"the maximum distance must be from 0 to 2, not {self.max_distance}")
        if self.threshold is not None and self.head and not 0 < self.threshold < 1:
            raise MienError(f"a head's threshold is a probability between 0 and 1, not {self.threshold}")
        if self.threshold is not None and not -1 <= self.threshold <= 1:
            raise MienError(f"the threshold is a cosine from -1 to 1, not {self.threshold}")

    @property
    def is_raw(self) -> bool:
        return self.threshold is not None or self.max_distance is not None

    def pair_rate(self, comparisons: float | None) -> float:
        """The false-match rate that each of a search's comparisons may have, or (None) a 1:1 check."""
        return min(self.false_match_rate, 1 if comparisons is None else self.stranger_rate / max(comparisons, 1))


class Matcher:
    """Scores and judges pairs of faces under a pack's calibration and a user's policy.

    A similarity is a cosine or a head's probability. A score is a cosine or a head's logit: it orders pairs in the
    same way, but does not round to 1.
    """

    def __init__(self, pack: Pack, policy: Policy) -> None:
        self.policy = policy
        self._pack = pack
        self._head = load_head(pack, policy.head) if policy.head else None

    @property
    def can_decide(self) -> bool:
        """False where the pack lacks a calibration for this scorer and the policy has no raw threshold."""
        calibration = self._calibration
        return self.policy.is_raw or (calibration is not None and self.policy.head in (None, *calibration.heads))

    def is_clear(self, quality: float) -> bool:
        """Whether a face is good enough to enrol, whatever its flaws."""
        return bool(quality >= (self._calibration.clear if self._calibration else USUAL_CLEAR))

    def can_enrol(self, face: Face) -> bool:
        return self.is_clear(face.quality) or (face.flaws == ("turned",) and face.quality >= SIDE_VIEW_QUALITY)

    def refusal(self, quality: float) -> Decision:
        """The decision on a face that is no match, where no floor applies."""
        return "different" if self.is_clear(quality) else "unsure"

    def scores(self, a: Floats, b: Floats, every_pair: bool = False) -> Floats:
        """The score (N,) of each pair of embeddings (a[i], b[i]) or, for every pair, (A, B)."""
        if self._head:
            return self._head.logits(a, b) if every_pair else self._head.pair_logits(a, b)
        return a @ b.T if every_pair else np.vecdot(a, b)

    def thresholds(self, a: Encodings, b: Encodings, comparisons: float | None = None) -> Floats:
        """The similarity (N,) that each pair (a[i], b[i]) needs. A side with one face pairs with all of the other.

        `comparisons` is how many share the stranger rate, or None for a 1:1 check.
        """
        return self._as_similarity(self._needed(a, b, self.policy.pair_rate(comparisons)))

    def judge(self, a: Encodings, b: Encodings, comparisons: float | None = None) -> list[Verdict]:
        """A verdict on each pair; the arguments are those of `thresholds`."""
        return self._verdicts(a, b, self._needed(a, b, self.policy.pair_rate(comparisons)), int(comparisons or 1))

    def accepts(self, a: Encodings, b: Encodings, comparisons: float | None = None) -> np.ndarray:
        """Whether `judge` would call each of `a` the same as each of `b`, as (A, B)."""
        needed = self._needed(a, b, self.policy.pair_rate(comparisons), every_pair=True)
        return self.scores(a.embeddings, b.embeddings, every_pair=True) >= needed

    def judge_templates(self, faces: Encodings, templates: Templates, rates: Floats, people: int) -> list[Verdict]:
        """A verdict on each pair (faces[i], templates[i]), at its own false-match rate, in a search of `people`."""
        means = templates.encodings
        return self._verdicts(faces, means, self._needed(faces, means, rates, templates.lengths), people)

    def is_plainly_another(self, face: Encodings, person: Templates) -> bool:
        """Whether a face that could be enrolled is no more like any of a person's templates than most strangers are."""
        if self._calibration is None or not len(person.lengths) or face.qualities[0] < SIDE_VIEW_QUALITY:
            return False
        ordinary = self._calibration.thresholds(face, person.encodings, ORDINARY_STRANGERS)
        # One person's faces score lower the less they show, so the bar falls with their qualities.
        return bool(np.all(person.embeddings @ face.embeddings[0] < ordinary * face.qualities * person.qualities))

    def lookalike_factor(self, sample: Encodings, people: int) -> float:
        """How much more often than the calibration expects a gallery's people match one another.

        `sample` has one face of each of up to LOOKALIKE_SAMPLE of them.
        """
        calibration = None if self.policy.is_raw else self._calibration
        return lookalikes.lookalike_factor(calibration, sample, people) if calibration else 1

    def search_rates(self, qualities: Floats, comparisons: float, lookalike_factor: float) -> Floats:
        """The false-match rate (N,) that each person in a search is allowed, for queries of these qualities."""
        factors = [lookalike_factor] * len(qualities)
        if lookalike_factor < 1 and (calibration := self._calibration):
            # A gallery shows what good faces do. It says less of a soft one, and nothing of an unclear one.
            good = max(calibration.quality_knots[1], calibration.clear + 1e-3)
            trust = np.interp(qualities, [calibration.blank, good], [0, 1]) * (qualities >= calibration.clear)
            factors = (lookalike_factor**trust).tolist()
        return np.array([self.policy.pair_rate(comparisons * factor) for factor in factors], np.float32)

    @cached_property
    def _calibration(self) -> Calibration | None:
        return load_calibration(self._pack)

    def _needed(
        self, a: Encodings, b: Encodings, rate: float | Floats, lengths: Floats | None = None, every_pair: bool = False
    ) -> Floats:
        """The score that each pair needs. With `lengths`, each of `b` is a template."""
        policy, calibration = self.policy, self._calibration
        poorer = np.minimum(a.qualities[:, None] if every_pair else a.qualities, b.qualities)
        if policy.max_distance is not None:
            return np.full(poorer.shape, 1 - policy.max_distance**2 / 2, np.float32)
        if policy.threshold is not None:
            fixed = math.log(policy.threshold / (1 - policy.threshold)) if policy.head else policy.threshold
            return np.full(poorer.shape, fixed, np.float32)
        if calibration is None or not self.can_decide:
            what = f"the {policy.head} head of the pack" if policy.head else "the pack"
            raise PackError(
                f"{what} '{self._pack.name}' has no calibration to decide by; "
                "make one with `mien calibrate`, or give a raw threshold"
            )
        needed, unreachable = calibration.thresholds(a, b, rate, every_pair), UNREACHABLE_COSINE
        if lengths is not None:
            # Scaling a mean back to length 1 raises a look-alike's score by up to 1 / length, and an unrelated face's
            # not at all. The highest strangers owe their scores partly to each, so this takes the geometric middle.
            needed = np.tanh(np.arctanh(needed.clip(max=1 - 1e-6)) / np.sqrt(lengths))
        if policy.head:
            intercept, slope = calibration.heads[policy.head]
            needed, unreachable = (intercept - slope * np.sqrt(2 - 2 * needed)).astype(np.float32), UNREACHABLE_LOGIT
        return np.where(poorer < calibration.blank, np.float32(unreachable), needed)

    def _verdicts(self, a: Encodings, b: Encodings, needed: Floats, people: int) -> list[Verdict]:
        scores, differences = self.scores(a.embeddings, b.embeddings), a.embeddings - b.embeddings
        poorer = np.minimum(a.qualities, b.qualities)
        if self.policy.is_raw or not (calibration := self._calibration):
            apart = np.array([self.is_clear(quality) for quality in poorer.tolist()])
        else:
            floors = calibration.floors(a.qualities, b.qualities, people)
            apart = (np.vecdot(a.embeddings, b.embeddings) < floors) & (poorer >= calibration.blank)
        columns = (
            np.where(scores >= needed, "same", np.where(apart, "different", "unsure")),
            self._as_similarity(scores),
            np.sqrt(np.vecdot(differences, differences)),
            self._as_similarity(needed),
        )
        return [Verdict(*fields) for fields in zip(*(column.tolist() for column in columns), strict=True)]

    def _as_similarity(self, scores: Floats) -> Floats:
        return probability(scores) if self._head else scores
