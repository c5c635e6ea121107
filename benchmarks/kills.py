"""Kill processes at random moments of enrol, erase, import, re-encode and upgrade, and check what each leaves.

python benchmarks/kills.py
"""

import argparse
import json
import multiprocessing
import random
import shutil
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

import mien
from mien import samples
from mien.gallery import shortlists, transfer
from mien.store import migrations, templates
from mien.store.crops import unpack_crop
from mien.store.sqlite import PAGE_BYTES, SQLite

JOBS = ("enrol", "erase", "import", "re-encode", "upgrade")
FACES_EACH = 3
BATCH = 12
"""Far fewer faces a transaction than usual, so that kills meet many commits."""
shortlists.CROPS_AT_ONCE = transfer.FACES_PER_COMMIT = templates.BLOCK_PEOPLE = BATCH


def work(job: str, path: Path, template: Path, faces: dict[str, list[mien.Face]], report: Connection) -> None:
    """Runs in the process that gets killed. It reports each name once the call that deals with it has returned."""
    engine = mien.Engine(threads=1)
    engine.embed(np.zeros((1, 112, 112, 3), np.uint8))
    report.send(None)
    with mien.Gallery(path, engine) as gallery:
        if job == "import":
            gallery.import_from(template)
        elif job == "re-encode":
            gallery.load()
        elif job != "upgrade":
            for name, own in faces.items():
                if job == "enrol":
                    gallery.enroll_many([(name, face) for face in own], force=True)
                else:
                    gallery.remove(name)
                report.send(name)
    report.send(True)


def write_format_1(source: Path, path: Path) -> None:
    """The people of a gallery, in the tables of the first format."""
    with closing(sqlite3.connect(path)) as old, old:
        old.execute(f"PRAGMA page_size = {PAGE_BYTES}")
        old.executescript(migrations.MIGRATIONS[0].sql.format(**SQLite.types))
        old.execute("ATTACH ? AS new", [str(source)])
        for table in "mien_people", "mien_faces", "mien_encodings":
            old.execute(f"INSERT INTO {table} SELECT * FROM new.{table}")
        state = "SELECT people, faces, last_person, last_face_id FROM new.mien_state"
        old.execute(f"UPDATE mien_state SET (people, faces, last_person, last_face) = ({state})")


class Trial:
    def __init__(self, folder: Path, people: int) -> None:
        self.engine = mien.Engine()
        self.path, self.template, self.unencoded = (folder / name for name in ("killed", "template", "unencoded"))
        face, noise = self.engine.main_face(samples.COLLINS), np.random.default_rng(0)
        self.faces = {}
        for person in range(people):
            crops = face.crop ^ noise.integers(0, 16, (FACES_EACH, *face.crop.shape), np.uint8)
            pairs = zip(crops, self.engine.encode(crops).embeddings, strict=True)
            self.faces[f"person-{person:05}"] = [replace(face, crop=crop, embedding=e) for crop, e in pairs]
        with mien.Gallery(self.template, self.engine) as gallery:
            gallery.enroll_many([(name, face) for name, own in self.faces.items() for face in own], force=True)
        with closing(sqlite3.connect(shutil.copy(self.template, self.unencoded))) as database, database:
            for table in "mien_encodings", "mien_encoders", "mien_templates", "mien_template_blocks":
                database.execute(f"UPDATE {table} SET encoder = 'an earlier one'")
        self.starts = {"erase": self.template, "re-encode": self.unencoded, "upgrade": folder / "format-1"}
        write_format_1(self.template, self.starts["upgrade"])
        self.processes = multiprocessing.get_context("forkserver")
        self.processes.set_forkserver_preload(["mien"])

    def run(self, job: str, kill_after: float) -> tuple[list[str], float | None]:
        """The names that were acknowledged, and the job's duration if it ended before the kill."""
        self.path.unlink(missing_ok=True)
        if job in self.starts:
            shutil.copy(self.starts[job], self.path)
        hear, report = self.processes.Pipe(duplex=False)
        process = self.processes.Process(target=work, args=(job, self.path, self.template, self.faces, report))
        process.start()
        report.close()
        hear.recv()
        start = time.perf_counter()
        process.join(kill_after)
        seconds = time.perf_counter() - start
        process.kill()
        process.join()
        if process.exitcode not in (0, -9):
            raise RuntimeError(f"{job} failed by itself")
        heard = []
        with suppress(EOFError):
            while True:
                heard.append(hear.recv())
        return (heard[:-1], seconds) if True in heard else (heard, None)

    def faults(self, job: str, acknowledged: list[str]) -> list[str]:
        with mien.Gallery(self.path, self.engine) as gallery:
            people = {person.name: person.face_ids for person in gallery.people()}
            untouched = list(self.faces)[len(acknowledged) + 1 :]
            wanted = {"enrol": acknowledged, "erase": untouched, "import": []}.get(job, self.faces)
            data = b"".join(file.read_bytes() for file in self.path.parent.glob("killed*"))
            checks = {
                "a person is lost": all(name in people for name in wanted),
                "an erased person remains": job != "erase" or not any(name.encode() in data for name in acknowledged),
                "a person is half made": all(len(ids) == FACES_EACH for ids in people.values()),
                "the totals are wrong": gallery.totals().faces == FACES_EACH * len(people),
            }
            if job == "import":
                gallery.import_from(self.template)
                checks["a second import does not finish it"] = gallery.totals().faces == FACES_EACH * len(self.faces)
            gallery.load()
            stored = gallery.candidates(self.faces["person-00000"][0].encodings, len(self.faces))[0]
            checks["a search misses a person"] = len(stored) == gallery.totals().people
            checks["a stored face has changed"] = all(
                np.array_equal(unpack_crop(gallery.picture(face_id)), face.crop)
                and gallery.stored_face(face_id)[1].embeddings[0] @ face.embedding > 0.999
                for name, ids in people.items()
                for face_id, face in zip(ids, self.faces[name], strict=False)
            )
        with closing(sqlite3.connect(self.path)) as database:
            checks["the file is damaged"] = database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return [f"{job}: {fault}" for fault, passed in checks.items() if not passed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--people", type=int, default=20)
    parser.add_argument("--out", type=Path, default=Path("results/kills.json"))
    options = parser.parse_args()
    chance = random.Random(0)
    kills: Counter[str] = Counter()
    faults, in_transaction = [], 0
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(Path(folder), options.people)
        durations = {job: trial.run(job, 600)[1] or 0 for job in JOBS}
        while kills.total() < options.kills:
            job = JOBS[kills.total() % len(JOBS)]
            acknowledged, finished = trial.run(job, chance.uniform(0, durations[job]))
            if finished is None:
                kills[job] += 1
                in_transaction += Path(f"{trial.path}-journal").exists()
                faults += trial.faults(job, acknowledged)
    result = json.dumps({"kills": kills, "kills_inside_a_transaction": in_transaction, "faults": faults}, indent=2)
    options.out.write_text(result + "\n")
    print(result)
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
