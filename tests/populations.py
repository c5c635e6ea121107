"""Made-up embeddings with the faults of real ones: a small crowded group, and poor faces that drift together."""

from functools import cache

import numpy as np

from mien.arrays import unit
from mien.calibration.fitting import fit
from mien.calibration.strangers import Faces
from mien.packs.writing import new_file, write_pack
from mien.results import Encodings

DIMENSIONS = 192
_CROWD, _MUSH = np.eye(DIMENSIONS, dtype=np.float32)[:2]


def population(count, seed, crowded_share=0.06, spread=DIMENSIONS):
    """The first `crowded_share` of the faces are alike. A lower `spread` packs everyone into fewer dimensions."""
    random = np.random.default_rng(seed)

    def directions(used):
        return unit(np.pad(random.normal(size=(count, used)), ((0, 0), (0, DIMENSIONS - used))).astype("f"))

    crowded = np.arange(count) < crowded_share * count
    good = unit(directions(spread) + np.float32(0.6) * crowded[:, None] * _CROWD)
    qualities = random.uniform(0.2, 0.8, (count, 1)).astype("f")
    poor = unit(qualities * good + (1 - qualities) * unit(directions(48) + _MUSH))
    originals = Encodings(good, random.uniform(0.85, 0.95, count).astype("f"))
    return Faces(originals, Encodings(poor, qualities[:, 0]), np.arange(count))


@cache
def fitted():
    return fit(population(1600, seed=0), clear=0.7, blank=0.25, cautious=False)


def pack_with(folder, calibration, **files):
    """A pack that can decide but has no networks."""
    entry, kinds = calibration.stored()
    files = {"encoder": b"none", **files} | ({"population": kinds} if kinds else {})
    files = {role: new_file(role, data, kind="", licence="", training_data="") for role, data in files.items()}
    return write_pack(folder, "", files, entry)


def false_match_rate(calibration, a, b, rate):
    """Over all pairs of different rows."""
    accepted = a.embeddings @ b.embeddings.T >= calibration.thresholds(a, b, rate, every_pair=True)
    return accepted[~np.eye(len(accepted), dtype=bool)].mean()
