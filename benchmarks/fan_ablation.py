"""Short FAN runs on CFP that differ in one choice each, tested on other people. Nothing trained here is shipped.

python benchmarks/fan_ablation.py adaptation|forms|recognition --cfp CFP --baseline MODELS --work FOLDER
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from normalisation import Judge, judged
from PIL import Image

from mien import Engine
from mien.cli.output import say
from mien.evaluation.datasets import Pair
from mien.evaluation.degrading import resized, shrunk
from mien.evaluation.metrics import equal_error_rate
from mien.evaluation.subjects import Subjects
from mien.packs.roles import roles_on
from mien.packs.sources import load_pack
from mien.training.fan import train_fan
from mien.training.settings import CorpusSettings, FanChoices, LossSettings, Settings
from mien.training.siamese import train_siamese
from mien.vision.pictures import read_picture

TRAINED, TESTED = slice(0, 200), slice(400, 500)
CAMERA_HEIGHT, CAMERA_NOISE = 36, 10


def camera_frame(path):
    """A made-up night camera: small, grey, noisy, and with a tone curve that no augmentation has."""
    pixels = read_picture(path).level()
    grey = resized(pixels, CAMERA_HEIGHT / len(pixels)) @ [0.9, 0.1, 0] / 255
    noise = np.random.default_rng(int(path.parts[-3] + path.stem)).normal(0, CAMERA_NOISE, grey.shape)
    return Image.fromarray((255 / (1 + np.exp(8 * (0.5 - grey))) + noise).clip(0, 255).astype(np.uint8))


class Study:
    """Each person's first five frontal pictures are the sharp ones. The other five go through the camera."""

    def __init__(self, options):
        self.work, self.options, self.builtin = options.work, options, load_pack()
        self.people = sorted((options.cfp.resolve() / "Data" / "Images").iterdir())
        for part, people in ("trained", self.people[TRAINED]), ("tested", self.people[TESTED]):
            for path in (path for person in people for path in person.glob("frontal/*.jpg")):
                sharp = int(path.stem) <= 5
                target = self.work / part / ("sharp" if sharp else "camera") / path.parts[-3] / f"{path.stem}.png"
                if not target.exists():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    (Image.open(path) if sharp else camera_frame(path)).save(target, compress_level=1)

    def fan(self, name, start, choices, **settings):
        out = self.work / name
        if not out.exists():
            train_fan(self.work / "trained" / "sharp", out, choices, CorpusSettings(**settings), start, report=say)
        return Engine(out)

    def errors(self, engine):
        """Equal error rates of sharp pictures against each kind of probe."""
        subjects = Subjects(engine, say)
        sharp, camera = (sorted((self.work / "tested" / kind).glob("*/*.png")) for kind in ("sharp", "camera"))
        probes = {"sharp": (sharp, subjects.of(sharp)), "camera": (camera, subjects.of(camera))}
        probes |= {f"{k} px": (sharp, subjects.altered(sharp, lambda crop, k=k: shrunk(crop, k))) for k in (28, 14, 7)}
        enrolled = [(path, face) for path, face in zip(*probes["sharp"], strict=True) if face]
        result = {}
        for kind, (paths, faces) in probes.items():
            found = [(path, face) for path, face in zip(paths, faces, strict=True) if face]
            scores = np.array([face.embedding for _, face in found]) @ np.array([f.embedding for _, f in enrolled]).T
            same = np.array([[a.parent.name == b.parent.name for b, _ in enrolled] for a, _ in found])
            itself = np.array([[a == b for b, _ in enrolled] for a, _ in found])
            result[kind] = equal_error_rate(scores[same & ~itself], scores[~same]).value
        return result

    def adaptation(self):
        arms = {
            "RSA": FanChoices(),
            "RSA and unpaired": FanChoices(camera=self.work / "trained" / "camera"),
            "fixed scale, 28 px": FanChoices(fixed_side=28),
            "RSA without L_enc_dec": FanChoices(enc_dec=False),
        }
        yield "start", self.errors(Engine())
        for number, (name, choices) in enumerate(arms.items()):
            yield name, self.errors(self.fan(f"adaptation-{number}", self.builtin, choices))

    def forms(self):
        """Both forms train Enc_Z and Dec from random weights, for the same few steps."""
        files = {role: spec for role, spec in self.builtin.files.items() if role not in roles_on("space")}
        bare, circle = replace(self.builtin, files=files), self.work / "circle"
        if not circle.exists():
            train_siamese(self.work / "trained" / "sharp", circle, LossSettings("circle"), Settings(40), bare, say)
        tested, pairs = self.people[TESTED], []
        for index, person in enumerate(tested):
            for number, profile in enumerate(sorted(person.glob("profile/*.jpg")), 1):
                for other in person, tested[index - number]:
                    pairs.append(Pair(other / "frontal" / f"{number:02}.jpg", profile, other == person, index // 10))
        judge, length = Judge(self.options.baseline), {"steps": 150, "batch": 8}
        judge.dlib = None
        reduced = self.fan("reduced", load_pack(circle), FanChoices(("1.2",), gan=False), **length)
        yield "reduced", judged(reduced, judge, pairs)
        generated = self.fan("full-1.2", bare, FanChoices(("1.2",)), **length)
        yield "full", judged(self.fan("full", generated.pack, FanChoices(("2",)), steps=40), judge, pairs)
        yield "built-in pack", judged(Engine(), judge, pairs)

    def recognition(self):
        """Stage 1.1 from random weights. The control learns nothing but batch norm's statistics."""
        stage = FanChoices(("1.1",))
        yield "control", self.errors(self.fan("control", self.builtin, stage, steps=25, learning_rate=1e-12))
        yield "stage 1.1", self.errors(self.fan("stage-1.1", self.builtin, stage, steps=150))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["adaptation", "forms", "recognition"])
    for folder in ("cfp", "baseline", "work"):
        parser.add_argument(f"--{folder}", type=Path, required=True)
    options = parser.parse_args()
    result = {}
    for name, figures in getattr(Study(options), options.part)():
        result[name] = figures
        print(name, figures, flush=True)
    Path(f"results/fan-{options.part}.json").write_text(json.dumps(result, indent=1) + "\n")


if __name__ == "__main__":
    main()
