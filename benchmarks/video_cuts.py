"""Whether a cut from one person to another, with the face in the same place, gives a visit for each.

python benchmarks/video_cuts.py LFW/images

The first person stays for 1.6 or 6 s, and the second for 0.8 s. Their eyes, nose and mouth are put in the same place,
which is the hardest case for a tracker. As a control, cuts to another photo of the same person should give one visit.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from footage import film, write_result

import mien
from mien.cli.output import complain
from mien.evaluation.datasets import read_people
from mien.evaluation.subjects import Subjects
from mien.progress import with_progress

RATE, NOISE, SIDE = 10, 3, 144
FIRST_STAYS, SECOND_STAY = (1.6, 6), 0.8
CROP_SIDES = (112, 56, 28)


def frames(first: np.ndarray, second: np.ndarray, side: int, first_stay: float) -> Iterator[np.ndarray]:
    for index in range(round((first_stay + SECOND_STAY) * RATE)):
        time = index / RATE
        sway = cv2.getRotationMatrix2D((56, 56), 3 * np.sin(3 * time), 1)
        sway[:, 2] += (SIDE - 112) / 2 + 3 * np.sin(2 * time)
        frame = cv2.warpAffine(first if time < first_stay else second, sway, (SIDE, SIDE), borderValue=(110,) * 3)
        yield cv2.resize(frame, None, fx=side / 112, fy=side / 112, interpolation=cv2.INTER_AREA)


def count_visits(pairs: list[tuple[mien.Face, mien.Face]], side: int, gallery: mien.Gallery, clip: Path) -> dict:
    """Pairs of which a face goes unseen are counted apart, since they say nothing of the tracker."""
    counts = {"one_visit": 0, "two_visits": 0, "more": 0, "a_face_unseen": 0}
    for index, (first, second) in enumerate(with_progress(pairs, "Watching")):
        stay = FIRST_STAYS[index % 2]
        visits = list(mien.watch(film(clip, frames(first.crop, second.crop, side, stay), RATE, NOISE), gallery))
        is_seen = visits and min(v.start for v in visits) < stay - 0.05 < max(v.end for v in visits)
        counts[list(counts)[min(len(visits), 3) - 1] if is_seen else "a_face_unseen"] += 1
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("people", type=Path, help="a folder of photos for each person")
    parser.add_argument("--pairs", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path("results/video-cuts.json"))
    options = parser.parse_args()
    engine, people = mien.Engine(), [paths for paths in read_people(options.people).values() if len(paths) > 1]
    chosen = [people[index] for index in np.random.default_rng(0).permutation(len(people))[: options.pairs]]
    firsts, seconds = (Subjects(engine, complain).of([paths[photo] for paths in chosen]) for photo in (0, 1))
    cuts = {
        "to_another_person": [(a, b) for a, b in zip(firsts, seconds[1:] + seconds[:1], strict=True) if a and b],
        "to_the_same_person": [(a, b) for a, b in zip(firsts, seconds, strict=True) if a and b][: options.pairs // 4],
    }
    with tempfile.TemporaryDirectory() as work, mien.Gallery(Path(work) / "gallery.db", engine) as gallery:
        figures = {
            cut: {f"crop_{side}_px": count_visits(pairs, side, gallery, Path(work) / "a.mp4") for side in CROP_SIDES}
            for cut, pairs in cuts.items()
        }
    write_result(options.out, engine, figures)


if __name__ == "__main__":
    main()
