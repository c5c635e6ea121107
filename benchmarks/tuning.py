"""What `mien train siamese` and `mien train head` achieve. Each part writes results/tuning-PART.json.

python benchmarks/tuning.py scratch --cfp CFP
python benchmarks/tuning.py shifted --cfp CFP --lfw LFW
python benchmarks/tuning.py small --people ORL --lfw LFW
python benchmarks/tuning.py heads --lfw LFW

LFW is the folder that holds pairs.txt. Nothing trained here is shipped.
"""

import argparse
import csv
import json
import tempfile
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import torch
from PIL import Image

from mien import Engine
from mien.cli.output import complain, say
from mien.evaluation.datasets import read_pairs
from mien.evaluation.degrading import resized, shrunk
from mien.evaluation.metrics import best_threshold, equal_error_rate, fold_accuracy, fold_outcomes, true_accepts
from mien.evaluation.subjects import Subjects
from mien.matching.heads import HEAD_KINDS
from mien.results import Encodings
from mien.training.data.faces import LabelledFaces
from mien.training.data.people import People, load_people
from mien.training.harness.run import Run
from mien.training.recipes.head import HEAD_RATE, FrozenHead
from mien.training.recipes.separation import pair_scores
from mien.training.settings import LossName, LossSettings, Settings
from mien.training.siamese import train_on_people, train_siamese
from mien.vision.alignment import CROP_SIDE

SCRATCH_PEOPLE, SCRATCH_STEPS = 300, 75
SHIFTED_TESTED, SHIFTED_SIDE, SHIFTED_NOISE = 100, 32, 20
GALLERY_SIZE = 1000


class Lfw:
    """The faces of LFW's pairs, found once. Tuning keeps the detector, so every pack here would cut the same crops."""

    def __init__(self, folder: Path, engine: Engine) -> None:
        pairs = read_pairs(folder / "pairs.txt")
        paths = sorted({path for pair in pairs for path in pair[:2]})
        faces = {path: face for path, face in zip(paths, Subjects(engine, complain).of(paths), strict=True) if face}
        rows = {path: row for row, path in enumerate(faces)}
        self.people = People.of(np.stack([face.crop for face in faces.values()]), (path.parent.name for path in faces))
        self.first, self.second = np.array([[rows.get(path, -1) for path in pair[:2]] for pair in pairs]).T
        self.same, self.folds = np.array([pair.same for pair in pairs]), np.array([pair.fold for pair in pairs])
        self.names = np.array([[path.parent.name for path in pair[:2]] for pair in pairs])
        self.found = (self.first >= 0) & (self.second >= 0)

    def accuracy(self, scores: np.ndarray) -> dict:
        """A pair that lacks a face counts as an error."""
        right = fold_outcomes(np.where(self.found, scores, np.nan), self.same, self.folds)
        return asdict(fold_accuracy(right, self.folds))

    def measure(self, engine: Engine) -> dict:
        crops = self.people.crops
        faces = engine.encode(crops)
        small = engine.encode(np.stack([shrunk(crops[row], 14) for row in self.second]))
        firsts = faces.embeddings[self.first]
        return {
            "accuracy": self.accuracy((firsts * faces.embeddings[self.second]).sum(1)),
            "accuracy, one crop at 14 px": self.accuracy((firsts * small.embeddings).sum(1)),
            "median quality": float(np.median(faces.qualities)),
            "median quality at 14 px": float(np.median(small.qualities)),
            f"strangers named among {GALLERY_SIZE}": self._strangers_named(engine, faces),
        }

    def _strangers_named(self, engine: Engine, faces: Encodings) -> float:
        rows = np.random.default_rng(0).permutation([own[0] for own in self.people.rows])
        enrolled, strangers = rows[:GALLERY_SIZE], rows[GALLERY_SIZE:]
        nearest = enrolled[(faces.embeddings[strangers] @ faces.embeddings[enrolled].T).argmax(1)]
        sides = (Encodings(faces.embeddings[side], faces.qualities[side]) for side in (strangers, nearest))
        return float(np.mean([verdict.decision == "same" for verdict in engine.matcher.judge(*sides, GALLERY_SIZE)]))


def errors(engine: Engine, people: People) -> dict:
    """Over all pairs of these people's pictures, by the pack as exported."""
    rows, labels = people.labelled()
    embeddings = engine.encode(people.crops[rows]).embeddings
    genuine, impostor = pair_scores(embeddings @ embeddings.T, labels)
    return {
        "equal error rate": asdict(equal_error_rate(genuine, impostor)),
        "false rejects at 1 false accept in 1,000": 1 - float(true_accepts(genuine, impostor, 1e-3)),
    }


def tune(source: Path, out: Path, engine: Engine, loss: LossSettings, settings: Settings) -> tuple[Engine, dict]:
    started = time.monotonic()
    outcome = train_siamese(source, out, loss, settings, engine.pack, say)
    [figures] = outcome.stages.values()
    run = {
        "step": figures["step"],
        "people trained on": figures["trained_people"],
        "seconds": time.monotonic() - started,
    }
    return Engine(outcome.pack), run


def frontal_list(cfp: Path, work: Path, people: int | None = None) -> Path:
    table = work / f"cfp-frontal-{people or 'all'}.csv"
    folders = sorted((cfp.resolve() / "Data" / "Images").iterdir())[:people]
    rows = [(folder.name, photo) for folder in folders for photo in sorted(folder.glob("frontal/*.jpg"))]
    with table.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("name", "path"), *rows])
    return table


def scratch(engine: Engine, work: Path, options: argparse.Namespace) -> dict:
    """Each loss from random weights. The control learns nothing but batch norm's statistics."""
    table, cache = frontal_list(options.cfp, work, SCRATCH_PEOPLE), work / "aligned-faces"
    _, held = load_people(table, engine, cache, say).split(Settings.hold_out, Settings.seed)
    runs = {"control": (LossSettings(), Settings(25, learning_rate=1e-12, from_scratch=True))}
    runs |= {
        name: (LossSettings(name), Settings(options.steps or SCRATCH_STEPS, from_scratch=True))
        for name in get_args(LossName)
    }
    result = {"people tested": len(held)}
    for name, (loss, settings) in runs.items():
        trained, run = tune(table, work / f"scratch-{name}", engine, loss, settings)
        result[name] = run | errors(trained, held)
    return result


def night_camera(crop: np.ndarray, random: np.random.Generator) -> np.ndarray:
    small = resized(crop, SHIFTED_SIDE / CROP_SIDE).mean(2)
    noisy = (small + random.normal(0, SHIFTED_NOISE, small.shape)).clip(0, 255).astype(np.uint8)
    return resized(np.dstack([noisy] * 3), CROP_SIDE / SHIFTED_SIDE)


def shifted(engine: Engine, work: Path, options: argparse.Namespace) -> dict:
    """Tuning on grey, small, noisy crops. The people tested take no part in training, stopping or calibration."""
    sharp = load_people(frontal_list(options.cfp, work), engine, work / "aligned-faces", say)
    random = np.random.default_rng(0)
    people = People(np.stack([night_camera(crop, random) for crop in sharp.crops]), sharp.names, sharp.rows)
    given = len(people) - SHIFTED_TESTED
    for name, rows in zip(people.names[:given], people.rows[:given], strict=True):
        (work / "night" / name).mkdir(parents=True, exist_ok=True)
        for row in rows:
            Image.fromarray(people.crops[row, ..., 0]).save(work / "night" / name / f"{row}.pgm")
    tuned, run = tune(work / "night", work / "shifted", engine, LossSettings(), Settings(options.steps, aligned=True))
    tested = people.only(range(given, len(people)))
    before, after = errors(engine, tested), errors(tuned, tested)
    cut = 1 - after["equal error rate"]["value"] / before["equal error rate"]["value"]
    result = run | {"people tested": len(tested), "before": before, "after": after, "share of the error cut": cut}
    return result | ({"lfw after": Lfw(options.lfw, engine).measure(tuned)} if options.lfw else {})


def small(engine: Engine, work: Path, options: argparse.Namespace) -> dict:
    """What tuning with default settings on a small set does to other faces."""
    tuned, run = tune(options.people, work / "small", engine, LossSettings(), Settings(options.steps))
    lfw = Lfw(options.lfw, engine)
    return run | {"lfw before": lfw.measure(engine), "lfw after": lfw.measure(tuned)}


def heads(engine: Engine, work: Path, options: argparse.Namespace) -> dict:
    """Each fold is scored by a head, and at a threshold, that have met none of its people."""
    lfw = Lfw(options.lfw, engine)
    embeddings = engine.encode(lfw.people.crops).embeddings
    a, b = embeddings[lfw.first], embeddings[lfw.second]
    result = {"euclidean": lfw.accuracy(-np.linalg.norm(a - b, axis=1))}
    for kind in HEAD_KINDS:
        right, right_at_half = np.zeros((2, len(a)), bool)
        for fold in np.unique(lfw.folds):
            tested, others = lfw.found & (lfw.folds == fold), lfw.found & (lfw.folds != fold)
            unseen = set(lfw.names[lfw.folds == fold].flat)
            people = lfw.people.only(label for label, name in enumerate(lfw.people.names) if name not in unseen)
            faces, settings = LabelledFaces(*people.split(Settings.hold_out, 0)), Settings()
            run = Run(work / f"{kind}-{fold}", engine.pack, settings, lambda *_, faces=faces: faces, say)
            recipe = train_on_people(run, settings, partial(FrozenHead, faces, settings, kind, embeddings), HEAD_RATE)
            logits = recipe.criterion.head().pair_logits(a, b)
            right[tested] = ((logits > best_threshold(logits[others], lfw.same[others])) == lfw.same)[tested]
            right_at_half[tested] = ((logits > 0) == lfw.same)[tested]
        result[kind] = asdict(fold_accuracy(right, lfw.folds))
        result[f"{kind}, at probability 0.5"] = asdict(fold_accuracy(right_at_half, lfw.folds))
    return result


PARTS = {scratch: ["cfp"], shifted: ["cfp"], small: ["people", "lfw"], heads: ["lfw"]}


def main() -> None:
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    for folder in ("cfp", "lfw", "people", "work", "out"):
        parser.add_argument(f"--{folder}", type=Path)
    parser.add_argument(
        "--steps", type=int, help=f"by default {SCRATCH_STEPS} from scratch; validation stops the others"
    )
    options = parser.parse_args()
    part = parts[options.part]
    if missing := [f"--{name}" for name in PARTS[part] if getattr(options, name) is None]:
        parser.error(f"{options.part} needs {' and '.join(missing)}")
    engine = Engine()
    with tempfile.TemporaryDirectory() as temporary:
        work = options.work or Path(temporary)
        work.mkdir(parents=True, exist_ok=True)
        figures = part(engine, work, options)
    about = {
        "pack": engine.pack.name,
        "encoder": engine.pack.spec("encoder").sha256,
        "threads": torch.get_num_threads(),
    }
    text = json.dumps(about | figures, indent=2)
    (options.out or Path(f"results/tuning-{options.part}.json")).write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
