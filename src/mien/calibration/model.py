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
from mien.packs.roles import POPULATION
from mien.results import Encodings

USUAL_CLEAR = 0.6
"""The quality that a face needs for enrolment, where the pack has measured none."""
USUAL_FLOOR = (0.5, 0.21)
FLOOR_DOUBLES_AT = math.log(100)
QUALITY_TRAITS = 4
TRAITS = QUALITY_TRAITS + 4
TERMS = 1 + 2 * TRAITS + 2
SHAPES = {"weights": (3, 2, TERMS), "curvature": (3,), "stretch": (3,), "quality_knots": (QUALITY_TRAITS,)}


class Traits(NamedTuple):
    """What the model knows of N faces. There are two populations, of good and of poor faces, with K kinds each."""

    own: Floats
    """(N, 8): the quality's shortfall from each knot; for each population its usualness; then crowding."""
    leanings: Floats
    """(2, N, K): how far the face leans towards each kind. Two faces' kinship is the root of their dot product."""
    circles: Floats
    """(N, C): how surely the face is in each circle, from 0 to 1."""

    def take(self, which: np.ndarray | slice) -> "Traits":
        return Traits(self.own[which], self.leanings[:, which], self.circles[which])


def terms(a: Traits, b: Traits) -> Floats:
    """What the weights multiply, (N, 19): 1, the sums of the two faces' traits, their products, and the kinships."""
    sums, kinships = a.own + b.own, np.sqrt(np.vecdot(a.leanings, b.leanings))
    return np.concatenate([np.ones_like(sums[:, :1]), sums, a.own * b.own, kinships.T], 1)


@dataclass(frozen=True, eq=False)
class Calibration:
    """Pairs with no, one and two faces that are not clear each have a tail of their own: the arrays' first axis."""

    tail_rate: float
    """The share of strangers' pairs that score above the tail's location."""
    margin: float
    """Rates are divided by this, so that they hold inside a group of similar people."""
    weights: Floats
    """(3, 2, 19): a weight on each of `terms`, for the tail's location and for the log of its scale."""
    curvature: Floats
    """(3,): 0 for an exponential tail; more for one that thins faster."""
    stretch: Floats
    """(3,): a factor on the thresholds."""
    quality_knots: Floats
    """(4,): two among ordinary faces and two among poor ones."""
    clear: float
    """From this quality, a face can be enrolled."""
    blank: float
    """Below this quality, a face matches nobody."""
    floor: tuple[float, float] = USUAL_FLOOR
    """(a, b) such that one person's two faces, of qualities p and q, seldom have a cosine under a * p * q - b."""
    heads: Mapping[str, list[float]] = field(default_factory=dict)
    """For each head, (a, b) such that the logit a - b * d is as rare among strangers as the distance d."""
    kinds: Floats | None = None
    """(2, D + 1, 1 + K): each population's mean, then a direction for each kind. The last row is subtracted."""
    circles: Floats | None = None
    """(C, D + 3): for each circle of look-alikes, a direction and a bias that give membership, then the least location
    and scale that a pair of members has."""

    def thresholds(self, a: Encodings, b: Encodings, rate: float | Floats, every_pair: bool = False) -> Floats:
        """The cosine that strangers like these reach at `rate`: (N,) for pairs (a[i], b[i]), or else (A, B).

        `rate` is one for all, or one for each pair.
        """
        both = self.traits(Encodings.joined([a, b]))
        of_a, of_b = both.take(slice(len(a.qualities))), both.take(slice(len(a.qualities), None))
        tails = self.unclear(a.qualities[:, None] if every_pair else a.qualities, b.qualities)
        if every_pair:
            grids = np.choose(tails, [_grid(weights, of_a, of_b) for weights in self.weights])
            location, scale = self._raised(grids, of_a.circles[:, None] * of_b.circles)
        else:
            location, scale = self._tail(tails, of_a, of_b)
        rarity = np.log(self.tail_rate * self.margin / rate, dtype=np.float32)
        reach = 2 * rarity / (1 + np.sqrt(1 + 4 * np.maximum(rarity, 0) * self.curvature[tails]))
        return np.tanh(self.stretch[tails] * (location + reach * scale))

    def floors(self, a: Floats, b: Floats, people: int = 1) -> Floats:
        """The cosine under which faces of these qualities are "different", or a face is from its closest of `people`.

        The more people there are, the more likely it is that the closest is a stranger, so the floor rises.
        """
        slope, offset = self.floor
        floors = a * b * slope - offset
        return np.maximum(floors, floors * np.float32(1 + math.log(max(people, 1)) / FLOOR_DOUBLES_AT))

    def rarities(self, faces: Encodings, first: np.ndarray, second: np.ndarray, cosines: Floats) -> Floats:
        """The inverse of `thresholds`: -log of the rate at which each pair of `faces` would just pass."""
        traits, tails = self.traits(faces), self.unclear(faces.qualities[first], faces.qualities[second])
        location, scale = self._tail(tails, traits.take(first), traits.take(second))
        reach = (np.arctanh(cosines.clip(-0.999, 0.999)) / self.stretch[tails] - location) / scale
        return reach + self.curvature[tails] * np.maximum(reach, 0) ** 2 - math.log(self.tail_rate * self.margin)

    def _tail(self, tails: np.ndarray, a: Traits, b: Traits) -> tuple[Floats, Floats]:
        """The location and the scale, each (N,)."""
        return self._raised(np.vecdot(self.weights[tails], terms(a, b)[:, None]).T, a.circles * b.circles)

    def _raised(self, fitted: Floats, shared: Floats) -> tuple[Floats, Floats]:
        """From the fitted location and log scale, those of pairs that share each circle as far as `shared` says."""
        location, scale = fitted[0], np.exp(fitted[1])
        if self.circles is None:
            return location, scale
        least = (shared[..., None] * self.circles[:, -2:]).max(-2)
        return np.maximum(location, least[..., 0]), np.maximum(scale, least[..., 1])

    def unclear(self, a: Floats, b: Floats) -> np.ndarray:
        """How many of each pair's two qualities are not clear."""
        return np.add(a < self.clear, b < self.clear, dtype=np.intp)

    def traits(self, faces: Encodings) -> Traits:
        if self.kinds is None:
            along = np.zeros((2, len(faces.qualities), 1), np.float32)
        else:
            along = np.maximum(faces.embeddings @ self.kinds[:, :-1] - self.kinds[:, -1:], 0)
        leanings = along[..., 1:]
        shortfalls = np.maximum(self.quality_knots[:, None] - faces.qualities, 0)
        own = np.concatenate([shortfalls, along[..., 0], np.sqrt(np.vecdot(leanings, leanings))]).T
        if self.circles is None:
            return Traits(own, leanings, own[:, :0])
        return Traits(own, leanings, (faces.embeddings @ self.circles[:, :-3].T + self.circles[:, -3]).clip(0, 1))

    def stored(self) -> tuple[dict[str, Any], bytes | None]:
        """The manifest's entry, and the population file if there is one."""
        entry = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "kinds"}
        entry = {name: value for name, value in entry.items() if value is not None}
        for name, value in entry.items():
            if name != "heads":
                entry[name] = np.round(np.asarray(value, float), 6).tolist()
        if self.kinds is None:
            return entry, None
        file = io.BytesIO()
        np.save(file, self.kinds.astype(np.float16), allow_pickle=False)
        return entry | {POPULATION: True}, file.getvalue()


def _grid(weights: Floats, a: Traits, b: Traits) -> Floats:
    """`weights` (2, 19) times the `terms` of every pair, as (2, A, B), without making the terms."""
    constant, on_sums, on_products, on_kinships = np.split(weights, [1, 1 + TRAITS, 1 + 2 * TRAITS], axis=1)
    alone = (constant + on_sums @ a.own.T)[..., None] + (on_sums @ b.own.T)[:, None]
    return (
        alone
        + (a.own * on_products[:, None]) @ b.own.T
        + np.tensordot(on_kinships, np.sqrt(a.leanings @ b.leanings.mT), 1)
    )


def load_calibration(pack: Pack) -> Calibration | None:
    """None for a pack that has not been calibrated."""
    entry = dict(pack.calibration)
    try:
        if "published_threshold" in entry:
            entry = _from_published(float(entry["published_threshold"])).stored()[0]
        if not entry:
            return None
        if entry.pop(POPULATION, False):
            entry["kinds"] = np.load(io.BytesIO(pack.read(POPULATION)), allow_pickle=False).astype(np.float32)
        for name, shape in SHAPES.items():
            entry[name] = np.array(entry[name], np.float32).reshape(shape)
        for name in ("tail_rate", "margin", "clear", "blank"):
            entry[name] = float(entry[name])
        if "circles" in entry:
            entry["circles"] = np.array(entry["circles"], np.float32).reshape(len(entry["circles"]), -1)
        slope, offset = map(float, entry.pop("floor", USUAL_FLOOR))
        calibration = Calibration(**entry, floor=(slope, offset))
        _check_numbers(calibration)
        return calibration
    except (AttributeError, KeyError, TypeError, ValueError, EOFError) as error:
        raise PackError(f"{pack.folder}: the pack's calibration is damaged ({error!r})") from error


def _check_numbers(calibration: Calibration) -> None:
    """A NaN would make every comparison false, and so call everyone different."""
    values = vars(calibration) | {"heads": list(calibration.heads.values())}
    for name, value in values.items():
        if value is not None and not np.isfinite(np.asarray(value, float)).all():
            raise ValueError(f"its {name} is not a finite number")
    if min(calibration.tail_rate, calibration.margin, *calibration.stretch) <= 0 or calibration.curvature.min() < 0:
        raise ValueError("it has a rate, margin, stretch or curvature that is below its range")


def _from_published(cosine: float) -> Calibration:
    """The maker's threshold for a default check of two clear faces, and a cautious guess at how it must rise."""
    weights = np.zeros(SHAPES["weights"], np.float32)
    weights[..., 0] = math.atanh(cosine), math.log(0.04)
    weights[:, 0, [1, 1 + TRAITS]] = 0.2, 12
    curvature, knots = np.zeros(3, np.float32), np.array([0.75, 0, 0, 0], np.float32)
    return Calibration(1e-4, 1, weights, curvature, curvature + 1, knots, USUAL_CLEAR, blank=0.15)
