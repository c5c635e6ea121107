"""The commands of the four guides, each timed from a cold start on a job of its usual size. Writes results/jobs.json.

python benchmarks/jobs.py CFP [--mien .venv/bin/mien]

The photos are CFP's frontal ones. The door's video and the phone's pictures are made from them.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from footage import film, paste

from mien.vision.pictures import read_picture

COMMANDS = {
    "door camera": [
        "enroll --from people",
        "watch door.mp4 --csv attendance.csv --crops visits",
        "watch door.mp4 --annotate checked.mp4",
        "people",
        "forget 050",
    ],
    "photo folder": [
        "cluster pictures --sheet people.html",
        "cluster pictures --enroll 1 --name Ada",
        "cluster pictures --sheet people.html",
        "identify pictures",
    ],
    "ID check": ["verify card.jpg selfie.jpg", "verify card.jpg stranger.jpg"],
    "tuning": [
        "train siamese own --out tuned",
        "evaluate others --models tuned",
        "identify selfie.jpg --models tuned",
    ],
}


def make_inputs(cfp: Path, folder: Path) -> None:
    def photo(person: int, number: int) -> Path:
        return cfp / "Data" / "Images" / f"{person:03}" / "frontal" / f"{number:02}.jpg"

    def copy(person: int, number: int, name: str) -> None:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(photo(person, number), folder / name)

    def view(width: int, height: int, source: Path, side: float, across: float = 0.5) -> np.ndarray:
        frame, pixels = np.full((height, width, 3), (150, 140, 120), np.uint8), read_picture(source).level()
        paste(frame, pixels, np.array([across * width, 0.45 * height]), side / len(pixels))
        return frame

    def snap(name: str, frame: np.ndarray) -> None:
        grain = np.random.default_rng(0).integers(0, 8, frame.shape, np.uint8)
        cv2.imwrite(folder / name, cv2.add(frame, grain)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])

    def passers_by():
        """In 10 of 30 seconds, someone comes nearer: eight of the enrolled, then two strangers."""
        empty = np.full((1080, 1920, 3), (150, 140, 120), np.uint8)
        for person in [*range(1, 9), 61, 62]:
            yield from (view(1920, 1080, photo(person, 2), 50 + 4 * step, 0.3 + step / 100) for step in range(25))
            yield from [empty] * 50

    for person in range(1, 51):
        copy(person, 1, f"people/{person:03}.jpg")
    for number in range(1, 11):
        for person in range(101, 191):
            copy(person, number, f"pictures/{2010 + number}/{person}.jpg")
        for person in range(191, 201):
            snap(f"pictures/{2010 + number}/{person}.jpg", view(4000, 3000, photo(person, number), 600))
        for person in range(301, 361):
            copy(person, number, f"{'own' if person <= 340 else 'others'}/{person}/{number}.jpg")
    film(folder / "door.mp4", passers_by(), 25, noise=2)
    snap("card.jpg", view(4000, 3000, photo(1, 3), 700, 0.25))
    snap("selfie.jpg", view(3000, 4000, photo(1, 4), 2000))
    snap("stranger.jpg", view(3000, 4000, photo(63, 1), 2000))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cfp", type=Path)
    parser.add_argument("--mien", type=Path, help="an installed command; this Python's by default")
    parser.add_argument("--out", type=Path, default=Path("results/jobs.json"))
    options = parser.parse_args()
    mien = [options.mien.absolute()] if options.mien else [sys.executable, "-m", "mien"]
    results = []
    with tempfile.TemporaryDirectory() as folder:
        make_inputs(options.cfp, Path(folder))
        for job, commands in COMMANDS.items():
            gallery = "family.db" if job == "photo folder" else "door.db"
            environment = os.environ | {"MIEN_GALLERY": gallery, "MIEN_CACHE": f"{folder}/cache"}
            for command in commands:
                start = time.perf_counter()
                ran = subprocess.run(
                    [*mien, *shlex.split(command)], cwd=folder, env=environment, capture_output=True, text=True
                )
                seconds = round(time.perf_counter() - start, 2)
                results.append({"job": job, "command": f"mien {command}", "seconds": seconds, "exit": ran.returncode})
                print(results[-1], *ran.stdout.splitlines()[:14], *ran.stderr.splitlines()[-8:], sep="\n", flush=True)
    options.out.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
