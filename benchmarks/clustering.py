"""How well `cluster` groups a labelled folder, and what a large library costs.

python benchmarks/clustering.py LFW/images                   # results/clustering.json
python benchmarks/clustering.py LFW/images --faces 200000    # results/clustering-scale.json

Every face is grouped, bystanders too; the face nearest each photo's centre is the one that is scored. The large
library is synthetic: its cache is filled with embeddings that vary, between and within people, as the folder's do.
`mien cluster` then runs on it in a process of its own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path

import numpy as np
from footage import write_result
from PIL import Image

import mien
from mien.arrays import unit
from mien.evaluation.datasets import read_people
from mien.library import Library, PhotoFace
from mien.library.cache import open_cache, stamp_of
from mien.library.reading import networks_of

FACES_PER_PHOTO = 2
MEASURED = """
import atexit, pathlib, sys
from mien.cli import main
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(status.read_text().split("VmHWM:")[1].split()[0], file=sys.stderr))
main()
"""
"""The command line, ending with its peak memory in KiB. `getrusage` would count that of the process that started it."""


def pairwise(truths: list[Hashable], labels: list[Hashable]) -> dict:
    """A label of None is a face in no group."""

    def pairs(keys: Iterable[Hashable]) -> int:
        return sum(count * (count - 1) // 2 for count in Counter(keys).values())

    grouped = [(truth, label) for truth, label in zip(truths, labels, strict=True) if label is not None]
    right = pairs(grouped)
    return {
        "precision": round(right / pairs(label for _, label in grouped), 4),
        "recall": round(right / pairs(truths), 4),
    }


def subjects(library: Library) -> dict[Path, tuple[PhotoFace, int | None]]:
    """Each photo's central face, and its group."""
    faces = [(face, group.number) for group in library.groups for face in group.faces]
    faces += [(face, None) for face in library.ungrouped]

    def off_centre(face: PhotoFace) -> float:
        with Image.open(face.path) as photo:
            return float(np.linalg.norm(face.box.reshape(2, 2).sum(0) - photo.size))

    return {face.path: (face, number) for face, number in sorted(faces, key=lambda each: -off_centre(each[0]))}


def accuracy(folder: Path, engine: mien.Engine, cache: Path) -> dict:
    seconds = []
    for _ in range(2):
        began = time.perf_counter()
        library = mien.cluster(folder, engine=engine, cache=cache)
        seconds.append(round(time.perf_counter() - began, 1))
    numbers = {path: number for path, (_, number) in subjects(library).items()}
    labelled = [(name, numbers.get(path)) for name, paths in read_people(folder).items() for path in paths]
    return {
        "photos": library.photos,
        "faces": sum(len(group.faces) for group in library.groups) + len(library.ungrouped),
        "subjects_in_no_group": sum(number is None for _, number in labelled),
        **pairwise(*map(list, zip(*labelled, strict=True))),
        "seconds": seconds[0],
        "seconds_again": seconds[1],
    }


def invented(library: Library, engine: mien.Engine, count: int) -> Iterator[mien.Face]:
    """Faces whose boxes hold their person's number. A few people have thousands, and most have one or two."""
    with open_cache(library.cache) as cache:
        ids, _, _, (embeddings, qualities) = cache.faces(engine.encoder.dimensions)
    row_of = {face: row for row, face in enumerate(ids)}
    groups = [[row_of[face.id] for face in group.faces] for group in library.groups if len(group.faces) >= 5]
    embeddings = embeddings.astype(np.float32)
    means = np.array([embeddings[rows].mean(0) for rows in groups])
    departures = np.concatenate([embeddings[rows] - mean for rows, mean in zip(groups, means, strict=True)])
    qualities = qualities[np.concatenate(groups)]

    random = np.random.default_rng(0)
    sizes = random.zipf(1.9, count).clip(max=5000)
    people = random.permutation(np.repeat(np.arange(count), sizes)[:count])
    spread = np.cov(embeddings.T)
    centres = unit(random.multivariate_normal(embeddings.mean(0), spread, people.max() + 1).astype(np.float32))
    centres *= np.linalg.norm(means, axis=1).mean()
    within = np.linalg.cholesky(np.cov(departures.T) + 1e-9 * np.eye(len(spread))).T.astype(np.float32)
    box, landmarks, crop = np.zeros(4), np.zeros((5, 2)), np.zeros((0, 0, 3), np.uint8)
    for person, row in zip(people.tolist(), random.integers(len(departures), size=count), strict=True):
        departure = unit(random.standard_normal(len(within), np.float32) @ within) * np.linalg.norm(departures[row])
        yield mien.Face(box + person, landmarks, 1.0, float(qualities[row]), unit(centres[person] + departure), crop)


def scale(folder: Path, engine: mien.Engine, cache: Path, count: int, work: Path) -> dict:
    library = mien.cluster(folder, engine=engine, cache=cache)
    large, faces = work / "large", invented(library, engine, count)
    large.mkdir()
    with open_cache(library.cache) as real, open_cache(work / "large.db") as store:
        thumbnail = real.thumbnail(library.groups[0].faces[0].id)

        def photo(number: int) -> tuple:
            (path := large / f"{number}.jpg").touch()
            return path.name, stamp_of(path), [(next(faces), thumbnail) for _ in range(FACES_PER_PHOTO)]

        store.use_networks(networks_of(engine.pack))
        store.add(map(photo, range(count // FACES_PER_PHOTO)))

    began = time.perf_counter()
    command = [sys.executable, "-c", MEASURED, "cluster", large, "--json", "--cache", work / "large.db"]
    run = subprocess.run(
        command, capture_output=True, check=True, env=os.environ | {"MIEN_GALLERY": str(work / "g.db")}
    )
    seconds = time.perf_counter() - began
    labelled = [
        (f["box"][0], group["group"]) for group in map(json.loads, run.stdout.splitlines()) for f in group["faces"]
    ]
    return {
        "faces": len(labelled),
        "people": len({person for person, _ in labelled}),
        "peak_megabytes": round(int(run.stderr.split()[-1]) * 1024 / 1e6),
        "seconds": round(seconds),
        "cache_megabytes": round((work / "large.db").stat().st_size / 1e6),
        **pairwise(*map(list, zip(*labelled, strict=True))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("people", type=Path, help="a folder of photos for each person")
    parser.add_argument("--faces", type=int, help="the size of the synthetic library")
    parser.add_argument("--cache", type=Path, help="keep the folder's cache here, to read its photos only once")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    engine = mien.Engine()
    with tempfile.TemporaryDirectory() as work:
        cache = options.cache or Path(work) / "cache.db"
        if options.faces:
            name, figures = "clustering-scale", scale(options.people, engine, cache, options.faces, Path(work))
        else:
            name, figures = "clustering", accuracy(options.people, engine, cache)
    write_result(options.out or Path(f"results/{name}.json"), engine, figures)


if __name__ == "__main__":
    main()
