"""Verdicts at default settings on real CCTV, profiles, masks, children and ageing. Writes results/builtin/real.json.

python benchmarks/real_sets.py DATA [--models PACK] [--threshold COSINE] [--out FILE]

DATA holds the folders frmdb, london, rmfd, fgnet and cacd-vs. A share of one person's pairs counts every pair, whether
or not its faces were found. A share of strangers' pairs counts those in which they were. All are percentages.
"""

import argparse
import re
from pathlib import Path

import numpy as np
from footage import write_result

import mien
from mien.evaluation.metrics import fold_outcomes
from mien.evaluation.subjects import Subjects
from mien.matching.search import search
from mien.matching.templates import templates_of
from mien.results import Encodings

CHILD = 7
WORDS = "same", "unsure", "different"


class Photos:
    """Pictures, whose each is, and the faces that were found in them."""

    def __init__(self, subjects, paths, person):
        self.paths = sorted(paths)
        self.everyone = np.array([person(path) for path in self.paths])
        faces = subjects.of(self.paths)
        self.found = np.array([face is not None for face in faces])
        self.faces, self.people = Encodings.of([face for face in faces if face]), self.everyone[self.found]


def percent(count, total):
    return round(100 * float(count) / max(int(total), 1), 3)


def verdicts(matcher, first, second):
    """Every pair of one picture from each, less a picture with itself."""
    alone = first is second
    decisions = np.array(
        [[v.decision for v in matcher.judge(first.faces.take([row]), second.faces)] for row in range(len(first.people))]
    )
    together = first.people[:, None] == second.people
    own = decisions[together & ~(alone & np.eye(*together.shape, dtype=bool))]
    pairs = np.sum(first.everyone[:, None] == second.everyone) - alone * len(first.paths)
    figures = {"no face found": percent(np.sum(~second.found), len(second.found))}
    for word in WORDS:
        figures[f"one person, {word}"] = percent(np.sum(own == word), pairs)
    for word in ("same", "different"):
        figures[f"strangers, {word}"] = percent(np.sum(decisions[~together] == word), np.sum(~together))
    return figures | {"pairs of one person": int(pairs) >> alone, "pairs of strangers": int(np.sum(~together)) >> alone}


def rank_1(matcher, enrolled, probes):
    people = {name: templates_of(enrolled.faces.take(enrolled.people == name)) for name in set(enrolled.people)}
    closest = [answer.candidates[0].person for answer in search(matcher, probes.faces, people, top=1)]
    return percent(np.sum(np.array(closest) == probes.people), len(probes.paths))


def listed_pairs(subjects, folder):
    """CACD-VS: ten folds of 400 pairs, of which the first 200 are of one person."""
    numbers = np.arange(4000)
    sides = [subjects.of([folder / f"{number:04}_{side}.jpg" for number in numbers]) for side in (0, 1)]
    same, scores, decisions = numbers % 400 < 200, np.full(4000, np.nan), np.full(4000, "", object)
    for number, (a, b) in enumerate(zip(*sides, strict=True)):
        if a and b:
            verdict = subjects.engine.verify(a, b)
            scores[number], decisions[number] = verdict.similarity, verdict.decision
    figures = {"accuracy": percent(fold_outcomes(scores, same, numbers // 400).sum(), 4000)}
    for label, which in (("one person", same), ("strangers", ~same)):
        figures |= {f"{label}, {w}": percent(np.sum(decisions[which] == w), 2000) for w in WORDS}
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", default="builtin")
    parser.add_argument("--threshold", type=float, help="a fixed cosine, for a pack without a calibration")
    parser.add_argument("--out", type=Path, default=Path("results/builtin/real.json"))
    parser.add_argument("--quick", action="store_true", help="leave out CACD-VS, which takes most of the time")
    options = parser.parse_args()
    engine = mien.Engine(options.models, policy=mien.Policy(threshold=options.threshold))
    subjects, matcher, data = Subjects(engine, print), engine.matcher, options.data

    def by_folder(pattern, keep=lambda path: True):
        return Photos(subjects, filter(keep, data.glob(pattern)), lambda path: path.parent.name)

    def by_number(pattern, keep):
        return Photos(subjects, filter(keep, data.glob(pattern)), lambda path: path.name[:3])

    def is_masked(path):
        return bool(re.fullmatch(r"\d+_\d+_\d+", path.stem))

    def is_for_evaluation(path):
        return int(path.name[:3]) % 3 == 0

    cctv, frontal = by_folder("frmdb/surveillance/*/*.png"), by_folder("frmdb/mugshots/*/Img_33.png")
    masked, bare = by_folder("rmfd/*/*.jpg", is_masked), by_folder("rmfd/*/*.jpg", lambda path: not is_masked(path))
    studio, profiles = (by_number(f"london/{view}/*.jpg", is_for_evaluation) for view in ("neutral_front", "*_profile"))
    children = by_number("fgnet/*.JPG", lambda path: int(path.name[4:6]) <= CHILD)
    ranks = {
        "rank 1, from one photo": rank_1(matcher, frontal, cctv),
        "rank 1, from three": rank_1(matcher, by_folder("frmdb/mugshots/*/Img_[234]3.png"), cctv),
    }
    figures = {
        "CCTV against a frontal mugshot": verdicts(matcher, frontal, cctv) | ranks,
        "CCTV against CCTV": verdicts(matcher, cctv, cctv),
        "Profile against frontal": verdicts(matcher, studio, profiles),
        "Masked against bare": verdicts(matcher, bare, masked),
        "Masked against masked": verdicts(matcher, masked, masked),
        "Bare against bare": verdicts(matcher, bare, bare),
        "Children": verdicts(matcher, children, children),
    }
    if not options.quick:
        figures["Across ages"] = listed_pairs(subjects, data / "cacd-vs")
    write_result(options.out, engine, figures)


if __name__ == "__main__":
    main()
