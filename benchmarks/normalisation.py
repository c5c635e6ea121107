"""Whether normalised faces are frontal and keep their identity, by other models' judgement, and what z gives away.

python benchmarks/normalisation.py --baseline MODELS --cfp CFP --lfw LFW
"""

import argparse
import json
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from baseline import Baseline
from dlib_peer import Dlib, has_dlib
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from mien import Engine
from mien.cli.output import say
from mien.evaluation.datasets import read_cfp, read_pairs
from mien.evaluation.degrading import shrunk
from mien.evaluation.metrics import fold_accuracy, fold_outcomes
from mien.evaluation.subjects import Subjects
from mien.vision.alignment import turn_of
from mien.vision.normalisation import Generator
from mien.vision.pictures import read_picture

FRONTAL = 0.15
DLIB_FOLDS = 2
PROBE_PEOPLE = 200


class Judge:
    """YuNet finds the middle face of a picture, with a margin added; MobileFaceNet or dlib says who it is."""

    def __init__(self, models):
        self.baseline = Baseline(models, threads=1, min_score=0.5)
        self.dlib = Dlib() if has_dlib() else None

    def find(self, rgb):
        margin = max(rgb.shape) // 4
        bgr = np.pad(rgb[..., ::-1], ((margin, margin), (margin, margin), (0, 0)), mode="edge")
        middle = np.array(bgr.shape[1::-1]) / 2
        rows = sorted(self.baseline.locate(bgr), key=lambda row: np.hypot(*(row[:2] + row[2:4] / 2 - middle)))
        return (bgr, rows[0]) if rows else None

    def teacher(self, found):
        return self.baseline.embed(*found)

    def peer(self, found):
        bgr, (x, y, width, height, *_) = found
        # dlib's landmarks expect a square from the brows to the chin.
        square = x, y + height - width, x + width, y + height
        return self.dlib.embed(np.ascontiguousarray(bgr[..., ::-1]), square)


def accuracy(pairs, first, second, embed):
    """`first` and `second` give the judge's find for a path. A pair that lacks a face is an error."""
    first_of, second_of = (
        cache(lambda path, find=find: find(path) and [embed(find(path))]) for find in (first, second)
    )
    sides = [(first_of(pair.first), second_of(pair.second)) for pair in pairs]
    scores = np.array([-np.linalg.norm(a[0] - b[0]) if a and b else np.nan for a, b in sides])
    same, folds = np.array([pair.same for pair in pairs]), np.array([pair.fold for pair in pairs])
    return fold_accuracy(fold_outcomes(scores, same, folds), folds).value


def judged(engine, judge, pairs, change=None):
    """Each pair's second picture is replaced by its normalised face, after `change` to its aligned crop."""
    paths = sorted({pair.second for pair in pairs})
    subjects = Subjects(engine, say)
    faces = subjects.altered(paths, change) if change else subjects.of(paths)
    drawn = {path: face and judge.find(engine.normalize(face)) for path, face in zip(paths, faces, strict=True)}

    @lru_cache(1)
    def photo(path):
        return judge.find(read_picture(path).level())

    frontal = [bool(found) and turn_of(found[1][4:14].reshape(1, 5, 2))[0] <= FRONTAL for found in drawn.values()]
    result = {
        "frontal": float(np.mean(frontal)),
        "accuracy by mbf.onnx": accuracy(pairs, photo, drawn.get, judge.teacher),
    }
    if judge.dlib:
        some = [pair for pair in pairs if pair.fold < pairs[0].fold + DLIB_FOLDS]
        result["accuracy by dlib"] = accuracy(some, photo, drawn.get, judge.peer)
    return result


def probes(engine, cfp):
    """A linear classifier learns each person from five frontal pictures, and names the other five."""
    people = sorted((cfp / "Data" / "Images").iterdir())[:PROBE_PEOPLE]
    paths = [path for person in people for path in sorted(person.glob("frontal/*.jpg"))]
    found = [(path, face) for path, face in zip(paths, Subjects(engine, say).of(paths), strict=True) if face]
    labels = np.array([path.parts[-3] for path, _ in found])
    learnt = np.array([int(path.stem) <= 5 for path, _ in found])
    generator = Generator(engine.pack, engine.runtime)
    f, z = np.array([face.embedding for _, face in found]), np.array([generator.style(face.crop) for _, face in found])
    narrow = f @ np.random.default_rng(0).normal(size=(f.shape[1], z.shape[1]))
    result = {"chance": 1 / len(people)}
    for name, features in {"f": f, "f, projected to the width of z": narrow, "z": z}.items():
        features = scale(features.astype(float))
        probe = LogisticRegression(max_iter=300).fit(features[learnt], labels[learnt])
        result[name] = probe.score(features[~learnt], labels[~learnt])
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for folder in ("baseline", "cfp", "lfw"):
        parser.add_argument(f"--{folder}", type=Path, required=True)
    parser.add_argument("--out", type=Path, default=Path("results/normalisation.json"))
    options = parser.parse_args()
    engine, judge = Engine(), Judge(options.baseline)
    parts = {
        "CFP, profiles normalised": lambda: judged(engine, judge, read_cfp(options.cfp, "FP")),
        "LFW, normalised from 14 px": lambda: judged(
            engine, judge, read_pairs(options.lfw / "pairs.txt"), lambda crop: shrunk(crop, 14)
        ),
        "people named by a probe": lambda: probes(engine, options.cfp),
    }
    result = {}
    for name, measure in parts.items():
        result[name] = measure()
        print(name, result[name], flush=True)
    options.out.write_text(json.dumps(result, indent=1) + "\n")


if __name__ == "__main__":
    main()
