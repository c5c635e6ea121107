"""How alike the people of one gallery are, measured on themselves: each is a stranger to all the others.

A pack's calibration has to hold for any group of people. So it is too strict for most, and too loose for a few that it
has never seen. docs/decisions.md has the formulas.
"""

import math

import numpy as np

from mien.arrays import Floats
from mien.calibration.model import Calibration
from mien.results import Encodings

FEWEST_SAMPLED, MOST_SAMPLED = 50, 1000
CLOSEST = 12
"""Only so many of a person's pairs are looked at."""
BULK, NEAR, FAR, AIM, NEVER = 6.0, 2.0, 0.1, 0.005, 0.0005
"""Points along the tail, in false matches a person. The first three can be measured; the last two lie beyond."""
ONE_PERSON = math.log(1e9)
"""Two faces that match at a rate this low are one person under two names."""
MARGIN = 1.5
MOST_EASING = 0.9
HIGHEST = 10_000


def lookalike_factor(calibration: Calibration, sample: Encodings, people: int) -> float:
    """The false matches to expect in a gallery of so many people, as a multiple of what the calibration allows for.

    `sample` has one face of each of up to MOST_SAMPLED of them.
    """
    if len(sample.qualities) < FEWEST_SAMPLED:
        return 1
    rarities = _closest_pairs(calibration, sample)
    if (count := len(rarities)) < FEWEST_SAMPLED:
        return 1
    # Pairs far past the tail are twins, or repeats that were not plain.
    rarities[rarities > _extrapolated(rarities, BULK, NEAR, NEVER)] = rarities.min()
    excess = _extrapolated(rarities, NEAR, FAR, AIM) - math.log((count - 1) / AIM / MARGIN)
    if excess >= 0:
        return math.exp(min(excess, math.log(HIGHEST)))
    # Easing takes evidence. A small sample has little, and so has one that is a small part of its gallery.
    eased = math.exp(excess * count / (count + FEWEST_SAMPLED)) * people / count
    return min(1, max(eased, (FEWEST_SAMPLED / people) ** MOST_EASING))


def _closest_pairs(calibration: Calibration, faces: Encodings) -> Floats:
    """The rarities (N, CLOSEST) of each distinct person's closest others."""
    cosines = faces.embeddings @ faces.embeddings.T
    np.fill_diagonal(cosines, -1)
    rows, earlier = np.arange(len(cosines)), np.tril(cosines).argmax(1)
    (kept,) = np.nonzero(calibration.rarities(faces, rows, earlier, cosines[rows, earlier]) < ONE_PERSON)
    distinct = cosines[np.ix_(kept, kept)]
    closest = min(CLOSEST, len(kept))
    first, second = kept.repeat(closest), kept[np.argpartition(distinct, -closest)[:, -closest:]].ravel()
    return calibration.rarities(faces, first, second, cosines[first, second]).reshape(-1, closest)


def _extrapolated(rarities: Floats, start: float, end: float, goal: float) -> float:
    """The rarity at `goal`, on an exponential tail through the two measured points."""
    low, high = np.quantile(rarities, [1 - start / CLOSEST, 1 - end / CLOSEST]).tolist()
    slope = (high - low) / math.log(start / end)
    # The calibration's own slope is 1. A tail that is surely heavier tends to grow heavier still.
    slope *= max(slope, 1) ** (len(rarities) / MOST_SAMPLED)
    return high + slope * math.log(end / goal)
