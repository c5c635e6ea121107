"""Strangers named by a gallery, where they or its people are not as in ordinary photos. Writes results/strangers.json.

python benchmarks/strangers.py LFW/images CFP

Each figure also comes without the gallery's look-alike factor.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from footage import write_result

import mien
from mien.evaluation.datasets import read_aliases, read_people
from mien.evaluation.degrading import shrunk
from mien.evaluation.metrics import share_of
from mien.evaluation.subjects import Subjects
from mien.matching.decisions import LOOKALIKE_SAMPLE
from mien.matching.search import search
from mien.matching.templates import templates_of
from mien.results import Encodings

DRAWS = 3


def masked(crop):
    """A pale blue mask over the nose and mouth."""
    covered = crop.copy()
    covered[70:, 22:90] = 170, 200, 225
    return covered


def named(engine, enrolled, strangers, size):
    """`enrolled` has a face for each person, and `strangers` a list of faces for the same people."""
    outcomes = {"named": [], "named, by size alone": []}
    for draw in range(DRAWS):
        order = np.random.default_rng(draw).permutation(len(enrolled))
        stored = [enrolled[i] for i in order[:size] if enrolled[i] and engine.matcher.can_enrol(enrolled[i])]
        asked = Encodings.of([face for i in order[size:] for face in strangers[i] if face])
        people = dict(enumerate(templates_of(face.encodings) for face in stored))
        measured = engine.matcher.lookalike_factor(Encodings.of(stored[:LOOKALIKE_SAMPLE]), len(stored))
        for values, factor in zip(outcomes.values(), (measured, 1), strict=True):
            answers = search(engine.matcher, asked, people, lookalike_factor=factor)
            values += [answer.person is not None for answer in answers]
    shares = {key: share_of(np.array(values), independent=len(enrolled) - size) for key, values in outcomes.items()}
    return {"enrolled": len(stored)} | {key: [share.value, share.low, share.high] for key, share in shares.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("lfw", type=Path)
    parser.add_argument("cfp", type=Path)
    parser.add_argument("--out", type=Path, default=Path("results/strangers.json"))
    options = parser.parse_args()
    engine = mien.Engine()
    subjects, people = Subjects(engine, print), read_people(options.lfw)
    repeats = {name for _, *more in read_aliases(Path(__file__).with_name("lfw-aliases.csv"), people) for name in more}
    paths = [photos[0] for name, photos in people.items() if name not in repeats]
    sharp, soft = subjects.of(paths), subjects.altered(paths, partial(shrunk, side=28))
    hidden = subjects.altered(paths, masked)
    cases = {
        "LFW": (sharp, sharp),
        "LFW, strangers at 28 px": (sharp, soft),
        "LFW, strangers at 18 px": (sharp, subjects.altered(paths, partial(shrunk, side=18))),
        "LFW, everyone at 28 px": (soft, soft),
        "LFW, strangers masked": (sharp, hidden),
        "LFW, everyone masked": (hidden, hidden),
    }
    figures = {case: named(engine, a, [[face] for face in b], 1000) for case, (a, b) in cases.items()}
    folders = sorted((options.cfp / "Data" / "Images").iterdir())
    views = {view: [subjects.of(sorted(each.glob(f"{view}/*"))) for each in folders] for view in ("frontal", "profile")}
    for view, strangers in views.items():
        figures[f"CFP, {view} strangers"] = named(engine, [faces[0] for faces in views["frontal"]], strangers, 300)
    write_result(options.out, engine, figures)


if __name__ == "__main__":
    main()
