"""How fast a large gallery opens and is searched, and whether the search finds the true closest faces.

python benchmarks/gallery_search.py --faces 100000
python benchmarks/gallery_search.py --faces 1000000 --blank-crops
python benchmarks/gallery_search.py --faces 1000000 --blank-crops --gallery postgresql://.../AN_EMPTY_DATABASE

The embeddings are random, which costs a search the same as real ones. Each run adds its figures to
results/gallery-search.json. A gallery given with --gallery is kept, and a later run with that pack fills in the rest.
"""

import argparse
import json
import os
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

import mien
from mien import samples
from mien.arrays import Floats, unit
from mien.packs.roles import encoder_key
from mien.results import Encodings
from mien.store.crops import pack_crop
from mien.store.locations import is_url, open_database
from mien.store.store import Store

BLOCK = 1000
QUERIES = 200
CLOSEST = 10


def blocks(faces: int, dimensions: int, first: int = 0) -> Iterator[tuple[int, Floats]]:
    for start in range(first, faces, BLOCK):
        yield start, unit(np.random.default_rng(start).standard_normal((BLOCK, dimensions), np.float32))


def fill(location: str, engine: mien.Engine, face: mien.Face, faces: int) -> None:
    """Writes many rows a statement, since a million enrolments would take far longer than what is measured."""
    crop, encoder = pack_crop(face.crop), encoder_key(engine.pack)
    with closing(open_database(location, create=True)) as database:
        store = Store(database)
        for start, embeddings in blocks(faces, len(face.embedding), store.totals().faces):
            end = start + BLOCK
            ids = range(start + 1, end + 1)
            with store.writing():
                database.insert("mien_people (id, bucket, name)", [(i, i & 0xFFFF, f"person {i - 1}") for i in ids])
                rows = [(i, i, i & 0xFFFF, *crop) for i in ids]
                database.insert("mien_faces (id, person, bucket, crop, digest)", rows)
                store.add_encodings(encoder, ids, Encodings(embeddings, np.full(BLOCK, face.quality, np.float32)))
                sql = "UPDATE mien_state SET people = ?, faces = ?, last_person = ?, last_face_id = ?"
                database.run(sql, *[end] * 4)


def opening_seconds(location: str, engine: mien.Engine, face: mien.Face) -> float:
    """From nothing to the first answer."""
    start = time.perf_counter()
    with mien.Gallery(location, engine) as gallery:
        gallery.match([face])
        return round(time.perf_counter() - start, 3)


def measure(location: str, engine: mien.Engine, face: mien.Face, faces: int) -> dict[str, object]:
    figures: dict[str, object] = {}
    if not is_url(location):
        figures["file_mb"] = Path(location).stat().st_size // 10**6
        with Path(location).open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        figures["first_answer_from_disk_s"] = opening_seconds(location, engine, face)
    figures["first_answer_s"] = sorted(opening_seconds(location, engine, face) for _ in range(3))[1]

    queries = unit(np.random.default_rng(1).standard_normal((QUERIES, len(face.embedding)), np.float32))
    with mien.Gallery(location, engine) as gallery:
        start = time.perf_counter()
        gallery.load()
        figures["load_s"] = round(time.perf_counter() - start, 3)
        times, cpu_start = [], time.process_time()
        for query in queries:
            start = time.perf_counter()
            gallery.match([replace(face, embedding=query)])
            times.append(1000 * (time.perf_counter() - start))
        figures["search_cpu_ms"] = round(1000 * (time.process_time() - cpu_start) / QUERIES, 2)
        figures["peak_memory_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000
        found = gallery.candidates(Encodings(queries, np.full(QUERIES, face.quality, np.float32)), CLOSEST)
    figures["search_ms"] = {f"p{q}": round(float(np.percentile(times, q)), 2) for q in (50, 99)}
    scores = np.concatenate([queries @ block.T for _, block in blocks(faces, len(face.embedding))], axis=1)
    truth = [{f"person {number}" for number in np.argpartition(row, -CLOSEST)[-CLOSEST:]} for row in scores]
    hits = sum(candidate.name in names for names, some in zip(truth, found, strict=True) for candidate in some)
    return figures | {"recall_at_10": hits / (QUERIES * CLOSEST), "dimensions": len(face.embedding)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--faces", type=int, default=100_000, help=f"a multiple of {BLOCK}")
    parser.add_argument("--gallery", help="a file or URL for this benchmark alone; a temporary file by default")
    parser.add_argument("--blank-crops", action="store_true", help="saves about 25 kB of disk a face")
    parser.add_argument("--out", type=Path, default=Path("results/gallery-search.json"))
    options = parser.parse_args()
    engine = mien.Engine()
    face = engine.main_face(samples.COLLINS)
    with tempfile.TemporaryDirectory() as folder:
        location = options.gallery or f"{folder}/gallery.db"
        fill(location, engine, replace(face, crop=face.crop * (not options.blank_crops)), options.faces)
        figures = measure(location, engine, face, options.faces) | {
            "pack": engine.pack.name,
            "blank_crops": options.blank_crops,
        }
    print(json.dumps(figures, indent=2))
    results = json.loads(options.out.read_text()) if options.out.exists() else {}
    results[f"{'postgres' if is_url(location) else 'sqlite'}-{options.faces}"] = figures
    options.out.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
