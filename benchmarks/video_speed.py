"""How fast `watch` runs on 1080p beside the baseline, and whether its memory stays flat.

python benchmarks/video_speed.py LFW/images --baseline MODELS    # results/video-speed.json
python benchmarks/video_speed.py LFW/images --frames 100000      # results/video-memory.json

Fifty people are enrolled. Five faces are always in view, each walking closer for four seconds before another person
takes its place. The long run loops such a clip at 640 x 360, so that it ends in minutes. Its joins are
reported as damaged frames.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
from footage import film, paste, write_result

import mien
from mien.cli.output import complain
from mien.evaluation.datasets import read_people
from mien.evaluation.subjects import Subjects
from mien.vision.pictures import read_picture

RATE, SECONDS, STAY, LANES, ENROLLED = 30, 12, 4, 5, 50
BASELINE_FRAMES = 90


def frames(photos: list[Path], width: int) -> Iterator[np.ndarray]:
    height = width * 9 // 16
    texture = np.random.default_rng(0).integers(60, 180, (27, 48, 3), np.uint8)
    ground = cv2.resize(texture, (width, height), interpolation=cv2.INTER_CUBIC)
    pictures = [read_picture(path).level() for path in photos]
    for index in range(SECONDS * RATE):
        turn, share = divmod(index / RATE / STAY, 1)
        frame = ground.copy()
        for lane in range(LANES):
            photo = pictures[int(turn) * LANES + lane]
            centre = np.array(
                [(lane + 0.5 + 0.1 * np.sin(9 * share + lane)) / LANES * width, (0.3 + 0.4 * share) * height]
            )
            paste(frame, photo, centre, (0.4 + 0.5 * share) * width / LANES / len(photo), 5 * np.sin(12 * share + lane))
        yield frame


def speed(clip: Path, gallery: mien.Gallery, models: Path) -> dict:
    from baseline import Baseline

    def timed(**options: Path) -> tuple[float, list]:
        began = time.perf_counter()
        visits = list(mien.watch(clip, gallery, **options))
        return round(SECONDS * RATE / (time.perf_counter() - began), 1), visits

    rate, visits = sorted((timed() for _ in range(3)), key=lambda run: run[0])[1]
    annotating, _ = timed(annotate=clip.with_name("annotated.mp4"))

    baseline = Baseline(models)
    with av.open(str(clip)) as container:
        container.streams.video[0].cctx.thread_type = "AUTO"
        found = (len(baseline.detect(frame.to_ndarray(format="bgr24"))) for frame in container.decode(video=0))
        next(found)
        began = time.perf_counter()
        faces = list(islice(found, BASELINE_FRAMES))
        baseline_rate = len(faces) / (time.perf_counter() - began)
    return {
        "megabits_per_second": round(clip.stat().st_size * 8e-6 / SECONDS, 1),
        "frames_per_second": rate,
        "frames_per_second_annotating": annotating,
        "faces_in_view": round(sum(visit.end - visit.start for visit in visits) / SECONDS, 2),
        "people": SECONDS // STAY * LANES,
        "events": len(visits),
        "people_named": len({visit.name for visit in visits} - {None}),
        "baseline_frames_per_second": round(baseline_rate, 1),
        "baseline_faces_per_frame": round(float(np.mean(faces)), 2),
        "ratio": round(rate / baseline_rate, 1),
    }


def memory(clip: Path, gallery: mien.Gallery, count: int) -> dict:
    loops, data = -(-count // (SECONDS * RATE)), clip.read_bytes()
    with clip.open("wb") as file:
        file.writelines(data for _ in range(loops))
    sizes, events, began = {}, 0, time.perf_counter()
    for visit in mien.watch(clip, gallery):
        events += 1
        tenth = int(10 * visit.end / (loops * SECONDS))
        sizes[tenth] = max(sizes.get(tenth, 0), round(psutil.Process().memory_info().rss / 1e6, 1))
    return {
        "frames": loops * SECONDS * RATE,
        "seconds": round(time.perf_counter() - began),
        "stays": loops * SECONDS // STAY * LANES,
        "events": events,
        "highest_megabytes_in_each_tenth": list(sizes.values()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("people", type=Path, help="a folder of photos for each person")
    part = parser.add_mutually_exclusive_group(required=True)
    part.add_argument("--baseline", type=Path, help="the folder of the baseline's models")
    part.add_argument("--frames", type=int)
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    engine = mien.Engine()
    people = [(name, paths) for name, paths in read_people(options.people).items() if len(paths) > 1][:ENROLLED]
    # Photos with bystanders would put more than five faces in view.
    alone = (paths[1] for _, paths in people if len(engine.detect(paths[1])) == 1)
    cast = list(islice(alone, SECONDS // STAY * LANES))
    with tempfile.TemporaryDirectory() as work, mien.Gallery(Path(work) / "gallery.db", engine) as gallery:
        portraits = Subjects(engine, complain).of([paths[0] for _, paths in people])
        gallery.enroll_many([(name, face) for (name, _), face in zip(people, portraits, strict=True) if face])
        if options.baseline:
            clip = film(Path(work) / "a.mp4", frames(cast, 1920), RATE, 3, b="6M")
            name, figures = "speed", speed(clip, gallery, options.baseline)
        else:
            clip = film(Path(work) / "a.ts", frames(cast, 640), RATE, 3, b="500k")
            name, figures = "memory", memory(clip, gallery, options.frames)
    write_result(options.out or Path(f"results/video-{name}.json"), engine, figures)


if __name__ == "__main__":
    main()
