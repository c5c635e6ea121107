"""How high two strangers score: the model that turns an error rate into each pair's own threshold.

docs/decisions.md has the formulas. Scores are modelled as atanh(cosine), so that no threshold passes 1.
"""

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from mien.arrays import Floats
from mien.errors import PackError
from mien.packs.manifest import Pack
from mien.results import Encodings

POPULATION = "population"
"""The role of the pack's file that holds the kinds of face."""
USUAL_CLEAR = 0.6
"""The quality that a face needs for enrolment, where the pack has measured none."""
TRAITS = 6
QUALITY_TRAITS = 4
KIN_TRAITS = 2
"""How many of the first traits also weigh the kinship."""
SHAPES = {
    "own_weights": (2, TRAITS, TRAITS),
    "kin_weights": (2, 2, KIN_TRAITS, KIN_TRAITS),
    "floor_weights": (2, QUALITY_TRAITS, QUALITY_TRAITS),
    "quality_knots": (3,),
    "stretch": (3,),
}


class Traits(NamedTuple):
    """What the model knows of N faces. There are two populations, of good and of poor faces, with K kinds each."""

    own: Floats
    """(N, 6): 1, the quality's shortfall from each of three knots, and the crowding in each population."""
    leanings: Floats
    """(2, N, K): how far the face leans towards each kind. Two faces' kinship is the dot product of theirs."""

    def take(self, which: np.ndarray | slice) -> "Traits":
        return Traits(self.own[which], self.leanings[:, which])


@dataclass(frozen=True, eq=False)
class Calibration:
    tail_rate: float
    """The share of strangers' pairs that score above the tail's location."""
    margin: float
    """Rates are divided by this, so that they hold inside a group of similar people."""
    curvature: float
    """0 for an exponential tail; more for one that thins faster."""
    own_weights: Floats
    """(2, 6, 6): for the tail's location and for its log scale, a weight on each product of two faces' traits."""
    kin_weights: Floats
    """(2, 2, 2, 2): the same for each population, on products that are multiplied by the faces' kinship in it."""
    floor_weights: Floats
    """(2, 4, 4): a second tail, by quality alone, for poor faces of a kind that the populations do not show."""
    quality_knots: Floats
    """(3,), highest first."""
    clear: float
    """From this quality, a face can be enrolled and a "no" about it means something."""
    blank: float
    """Below this quality, a face matches nobody."""
    stretch: Floats = field(default_factory=lambda: np.ones(3, np.float32))
    """(3,): a factor on the thresholds of pairs with no, one and two faces that are not clear."""
    heads: Mapping[str, list[float]] = field(default_factory=dict)
    """For each head, (a, b) such that the logit a - b * d is as rare among strangers as the distance d."""
    kinds: Floats | None = None
    """(2, D + 1, K): for each cluster of look-alikes, a direction and then the bar from which faces lean to it."""

    def thresholds(self, a: Encodings, b: Encodings, rate: float, every_pair: bool = False) -> Floats:
        """The cosine that strangers like these reach at `rate`: (N,) for pairs (a[i], b[i]), or else (A, B)."""

        def dot(x: Floats, y: Floats) -> Floats:
            return x @ y.mT if every_pair else np.vecdot(x, y)

        both = self.traits(Encodings(*map(np.concatenate, zip(a, b, strict=True))))
        of_a, of_b = both.take(slice(len(a.qualities))), both.take(slice(len(a.qualities), None))
        kin_factors = dot(of_a.own[:, :KIN_TRAITS] @ self.kin_weights, of_b.own[:, :KIN_TRAITS])
        kinship = dot(of_a.leanings, of_b.leanings)
        location, log_scale = dot(of_a.own @ self.own_weights, of_b.own) + (kinship * kin_factors).sum(1)

        rarity = math.log(self.tail_rate * self.margin / rate)
        reach = 2 * rarity / (1 + math.sqrt(1 + 4 * self.curvature * max(rarity, 0)))
        needed = location + reach * np.exp(log_scale)

        unclear_a = (a.qualities < self.clear).astype(np.int8)
        unclear = (unclear_a[:, None] if every_pair else unclear_a) + (b.qualities < self.clear)
        if unclear.max(initial=0) == 2:
            location, log_scale = dot(of_a.own[:, :QUALITY_TRAITS] @ self.floor_weights, of_b.own[:, :QUALITY_TRAITS])
            np.maximum(needed, location + rarity * np.exp(log_scale), out=needed, where=unclear == 2)
        return np.tanh(self.stretch[unclear] * needed)

    def traits(self, faces: Encodings) -> Traits:
        own = np.ones((len(faces.qualities), TRAITS), np.float32)
        own[:, 1:4] = np.maximum(self.quality_knots - faces.qualities[:, None], 0)
        if self.kinds is None:
            leanings = np.zeros((2, len(own), 1), np.float32)
        else:
            leanings = np.maximum(faces.embeddings @ self.kinds[:, :-1] - self.kinds[:, -1:], 0)
        own[:, 4:] = np.sqrt(np.vecdot(leanings, leanings)).T
        return Traits(own, leanings)

    def stored(self) -> tuple[dict[str, Any], bytes | None]:
        """The manifest's entry, and the population file if there is one."""
        entry = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "kinds"}
        for name, value in entry.items():
            if name != "heads":
                entry[name] = np.round(np.asarray(value, float), 6).tolist()
        if self.kinds is None:
            return entry, None
        file = io.BytesIO()
        np.save(file, self.kinds.astype(np.float16), allow_pickle=False)
        return entry | {POPULATION: True}, file.getvalue()


def by_quality(
    weights: Floats, knots: Floats, tail_rate: float, margin: float, clear: float, blank: float
) -> Calibration:
    """A calibration with one exponential tail and no populations. `weights` has the form of `floor_weights`."""
    own_weights, kin_weights = (np.zeros(SHAPES[name], np.float32) for name in ("own_weights", "kin_weights"))
    own_weights[:, :QUALITY_TRAITS, :QUALITY_TRAITS] = weights
    return Calibration(tail_rate, margin, 0, own_weights, kin_weights, weights, knots, clear, blank)


def load_calibration(pack: Pack) -> Calibration | None:
    """None for a pack that has not been calibrated."""
    entry = dict(pack.calibration)
    try:
        if "published_threshold" in entry:
            return _from_published(float(entry["published_threshold"]))
        if not entry:
            return None
        if entry.pop(POPULATION, False):
            entry["kinds"] = np.load(io.BytesIO(pack.read(POPULATION)), allow_pickle=False).astype(np.float32)
        for name, shape in SHAPES.items():
            entry[name] = np.array(entry[name], np.float32).reshape(shape)
        for name in ("tail_rate", "margin", "curvature", "clear", "blank"):
            entry[name] = float(entry[name])
        return Calibration(**entry)
    except (KeyError, TypeError, ValueError, EOFError) as error:
        raise PackError(f"{pack.folder}: the pack's calibration is damaged ({error!r})") from error


def _from_published(cosine: float) -> Calibration:
    """The maker's threshold for a default check of two clear faces, and a cautious guess at how it must rise."""
    weights = np.zeros((2, QUALITY_TRAITS, QUALITY_TRAITS), np.float32)
    weights[0, :2, :2] = [[math.atanh(cosine), 0.2], [0.2, 12]]
    weights[1, 0, 0] = math.log(0.04)
    return by_quality(weights, np.array([0.75, 0, 0], np.float32), 1e-4, 1, USUAL_CLEAR, blank=0.15)
