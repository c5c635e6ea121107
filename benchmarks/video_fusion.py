"""Whether a fused track names more people than its best frame does, at the same stranger rate.

python benchmarks/video_fusion.py LFW/images

One photo enrols each person. Another is filmed for a second, drifting and swaying, with sensor noise and H.264
compression: once with the face small, once sharp, and once coming closer. Strangers are filmed likewise. The pose never
changes, as a real head's would, so this shows only what fusing does about noise and alignment.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from footage import film, paste, write_result

import mien
from mien.cli.output import complain
from mien.evaluation.datasets import read_people
from mien.evaluation.subjects import Subjects
from mien.progress import with_progress
from mien.video import Visit
from mien.vision.pictures import read_picture

FACE_WIDTHS = {"small": ((12, 20), 1), "sharp": ((56, 72), 1), "approaching": ((28, 36), 2)}
"""The range of widths in pixels at the end of a shot, and by how much they have grown since its start."""
RATE, FRAMES, NOISE, COMPRESSION = 15, 15, 4, "23"
COLUMNS, ROWS = 6, 4
EQUAL_RATES = (0.005, 0.02)

Shot = tuple[Path, mien.Face]


def frames(shots: list[Shot], size: str, tile: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    widths, growth = FACE_WIDTHS[size]
    photos = [read_picture(path).level() for path, _ in shots]
    scales = [random.uniform(*widths) / (face.box[2] - face.box[0]) for _, face in shots]
    drifts, phases = random.uniform(-8, 8, (len(shots), 2)), random.uniform(0, 2 * np.pi, len(shots))
    for time in np.linspace(-0.5, 0.5, FRAMES):
        tiles = np.full((ROWS * COLUMNS, tile, tile, 3), 110, np.uint8)
        for place, photo in enumerate(photos):
            scale = float(scales[place] * growth ** (time - 0.5))
            paste(tiles[place], photo, tile / 2 + time * drifts[place], scale, 4 * np.sin(phases[place] + 6 * time))
        yield np.vstack([np.hstack(row) for row in tiles.reshape(ROWS, COLUMNS, tile, tile, 3)])


def visits_of(shots: list[Shot], size: str, gallery: mien.Gallery, clip: Path) -> Iterator[list[Visit]]:
    """For each shot, the visits at the middle of its tile. Photos have bystanders too."""
    random, widest = np.random.default_rng(0), FACE_WIDTHS[size][0][1]
    tile = max(80, 2 * widest)
    for start in with_progress(range(0, len(shots), COLUMNS * ROWS), f"Watching {size} faces"):
        batch = shots[start : start + COLUMNS * ROWS]
        tiles: list[list[Visit]] = [[] for _ in batch]
        for visit in mien.watch(film(clip, frames(batch, size, tile, random), RATE, NOISE, crf=COMPRESSION), gallery):
            (column, row), offset = np.divmod(visit.face.box.reshape(2, 2).mean(0), tile)
            if np.abs(offset - tile / 2).max() < 0.45 * widest and (place := int(row * COLUMNS + column)) < len(batch):
                tiles[place].append(visit)
        yield from tiles


def outcome(names: list[str | None], faces: list[list[mien.Face]], gallery: mien.Gallery) -> dict:
    """`names` has None for a stranger. A person who gave no visit counts as not named."""
    margins, right = np.full(len(names), -np.inf), np.zeros(len(names), bool)
    for index, (name, own) in enumerate(zip(names, faces, strict=True)):
        for best in (candidate for face in own for candidate in gallery.candidates(face.encodings)[0]):
            if (margin := best.verdict.similarity - best.verdict.threshold) > margins[index]:
                margins[index], right[index] = margin, best.name == name
    known = np.array([name is not None for name in names])
    strangers = margins[~known & np.isfinite(margins)]

    def named(bar: float) -> float:
        return round(float((right & (margins > bar))[known].mean()), 4)

    return {
        "default": {"named": named(0), "strangers_named": int((strangers > 0).sum()), "strangers": len(strangers)},
        "median_margin_over_strangers": round(float(np.median(margins[known]) - np.quantile(strangers, 0.98)), 4),
        "named_at_stranger_rate": {rate: named(np.quantile(strangers, 1 - rate)) for rate in EQUAL_RATES},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("people", type=Path, help="a folder of photos for each person")
    parser.add_argument("--enrolled", type=int, default=144)
    parser.add_argument("--strangers", type=int, default=216)
    parser.add_argument("--sizes", nargs="+", choices=FACE_WIDTHS, default=list(FACE_WIDTHS))
    parser.add_argument("--out", type=Path, default=Path("results/video-fusion.json"))
    options = parser.parse_args()
    engine, people = mien.Engine(), read_people(options.people)
    subjects = Subjects(engine, complain)
    order = np.random.default_rng(0).permutation(list(people)).tolist()
    known = [name for name in order if len(people[name]) > 1][: options.enrolled]
    strangers = [name for name in order if name not in known][: options.strangers]

    with tempfile.TemporaryDirectory() as work, mien.Gallery(Path(work) / "gallery.db", engine) as gallery:
        portraits = zip(known, subjects.of([people[name][0] for name in known]), strict=True)
        gallery.enroll_many([(name, face) for name, face in portraits if face], force=True)
        enrolled = [person.name for person in gallery.people()]
        cast = [(name, people[name][1]) for name in enrolled] + [(None, people[name][0]) for name in strangers]
        faces = subjects.of([path for _, path in cast])
        names = [name for (name, _), face in zip(cast, faces, strict=True) if face]
        shots = [(path, face) for (_, path), face in zip(cast, faces, strict=True) if face]
        figures: dict = {"enrolled": len(enrolled), "people_filmed": len(shots)}
        for size in options.sizes:
            visits = list(visits_of(shots, size, gallery, Path(work) / "a.mp4"))
            figures[size] = {
                "with_no_event": sum(not own for own in visits),
                "with_several_events": sum(len(own) > 1 for own in visits),
                "best_frame": outcome(names, [[visit.face for visit in own] for own in visits], gallery),
                "fused": outcome(names, [[visit.fused for visit in own] for own in visits], gallery),
            }
    write_result(options.out, engine, figures)


if __name__ == "__main__":
    main()
