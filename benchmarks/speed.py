"""mien beside the tuned peer and the baseline, in one run, on all cores and on one. Writes results/speed.json.

python benchmarks/speed.py --baseline MODELS --lfw LFW --fddb FDDB [--everything]

Every picture is read from its JPEG file, except the video frames, and every face in it is encoded. --everything goes on
to the video, HTTP, gallery and cold start benchmarks.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice, product
from pathlib import Path

import cv2
import numpy as np
from baseline import Baseline, TunedPeer, TunedPeerInBulk

from mien import Engine
from mien.evaluation.datasets import read_fddb
from mien.evaluation.detection import tiled_scenes
from mien.files import picture_files

ROUNDS = 3
PICTURES_A_TURN = 150
FOLDER = "folder of portraits"
ON_ONE_CORE = ("portrait", "1,000 px scene")


def make_inputs(lfw, fddb, folder):
    """Lists of files by kind. The large ones are FDDB's pictures enlarged, with a camera's noise."""
    random, faces = np.random.default_rng(0), read_fddb(fddb)
    portraits, scenes = picture_files(lfw / "images"), list(faces)

    def saved(name, pictures):
        paths = []
        for number, bgr in enumerate(pictures):
            paths.append(folder / f"{name}-{number}.jpg")
            cv2.imwrite(paths[-1], bgr, [cv2.IMWRITE_JPEG_QUALITY, 90])
        return paths

    def enlarged(path, width, height):
        bgr = cv2.imread(path)
        bgr = cv2.resize(bgr[: bgr.shape[1] * height // width], (width, height), interpolation=cv2.INTER_CUBIC)
        return cv2.add(bgr, random.integers(0, 8, bgr.shape, np.uint8))

    wide = [path for path in scenes[::7] if np.divide(*cv2.imread(path).shape[:2]) < 0.75]
    return {
        "portrait": portraits[::100],
        "news photo": scenes[::40],
        "1,000 px scene": saved("scene", (enlarged(path, 1000, 750) for path in wide[20:80])),
        "1080p frame": saved("frame", (enlarged(path, 1920, 1080) for path in wide[:16])),
        "12 MP JPEG": saved("large", (enlarged(path, 4000, 3000) for path in wide[16:20])),
        "crowd": saved("crowd", (rgb[..., ::-1] for rgb, _ in islice(tiled_scenes(faces), 4))),
        FOLDER: portraits[::12],
    }


def timed(runners, rounds=ROUNDS):
    """The median round of each (work, pictures). `work` takes some pictures and gives each one's faces.

    The runners take turns, so that a machine whose speed drifts treats them alike.
    """
    seconds, faces = ({name: np.zeros(rounds) for name in runners} for _ in range(2))
    for work, pictures in runners.values():
        list(work(pictures[:1]))
    for number, first in product(range(rounds), range(0, len(pictures), PICTURES_A_TURN)):
        for name, (work, pictures) in runners.items():
            time.sleep(0.2)  # Lets the last runner's threads stop spinning.
            start = time.perf_counter()
            faces[name][number] += sum(map(len, work(pictures[first : first + PICTURES_A_TURN])))
            seconds[name][number] += time.perf_counter() - start
    count = len(pictures)
    return {
        name: {"ms": round(1000 * np.median(seconds[name]) / count, 2), "faces": int(faces[name][0]), "pictures": count}
        for name in runners
    }


def compare(inputs, models, cores):
    """Runs in a process of its own, since libraries count the cores once."""
    if cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
        cv2.setNumThreads(cores)
    engine, baseline, peer = Engine(), Baseline(models, cores), TunedPeer(models)
    peers = TunedPeerInBulk(models, engine.runtime.threads)
    results = {}
    for kind, paths in inputs.items():
        if cores and kind not in ON_ONE_CORE:
            continue
        theirs, ours, read = paths, paths, cv2.imread
        if kind == "1080p frame":
            theirs, read = [cv2.imread(path) for path in paths], np.asarray
            ours = [cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB) for bgr in theirs]

        def through(other, read=read):
            return lambda pictures: (other.detect(read(picture)) for picture in pictures)

        runners = {
            "baseline": (through(baseline), theirs),
            "tuned peer, one call at a time": (through(peer), theirs),
            "tuned peer, in bulk": (partial(peers.detect_many, read=read), theirs),
            "mien, one call at a time": (partial(map, engine.detect), ours),
            "mien, in bulk": (engine.detect_many, ours),
        }
        row = timed(runners, 1 if kind == FOLDER else ROUNDS)
        for way in ("one call at a time", "in bulk"):
            own = row[f"mien, {way}"]
            own["times the tuned peer"] = round(row[f"tuned peer, {way}"]["ms"] / own["ms"], 2)
            own["times the baseline"] = round(row["baseline"]["ms"] / own["ms"], 2)
        results[kind] = row
        print(kind, json.dumps(row), flush=True)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for folder in ("baseline", "lfw", "fddb"):
        parser.add_argument(f"--{folder}", type=Path, required=True)
    parser.add_argument("--everything", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("results/speed.json"))
    options = parser.parse_args()
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        inputs = make_inputs(options.lfw, options.fddb, Path(folder))
        settings = {"all cores": None, "one core": 1} if hasattr(os, "sched_setaffinity") else {"all cores": None}
        for name, cores in settings.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                results[name] = process.submit(compare, inputs, options.baseline, cores).result()
    options.out.write_text(json.dumps(results, indent=1) + "\n")
    if options.everything:
        people = options.lfw / "images"
        others = {"video_speed": [people, "--baseline", options.baseline], "serving": [people]}
        for script, arguments in (others | {"gallery_search": [], "cold_start": []}).items():
            subprocess.run([sys.executable, Path(__file__).with_name(f"{script}.py"), *arguments], check=True)


if __name__ == "__main__":
    main()
