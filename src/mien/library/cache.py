"""What has been read from a library's photos, and the numbers that its groups were last shown under."""

import hashlib
import os
import sqlite3
import stat
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mien.arrays import Floats
from mien.errors import MienError
from mien.files import cache_folder
from mien.results import Encodings, Face
from mien.vision.boxes import Detections

APPLICATION_ID = int.from_bytes(b"mieL")
FORMAT = 1
TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, value);
CREATE TABLE IF NOT EXISTS photos (id INTEGER PRIMARY KEY, path BLOB UNIQUE, stamp TEXT);
CREATE TABLE IF NOT EXISTS faces (
    id INTEGER PRIMARY KEY AUTOINCREMENT, photo INTEGER REFERENCES photos ON DELETE CASCADE,
    quality REAL, geometry BLOB, embedding BLOB
);
CREATE INDEX IF NOT EXISTS faces_by_photo ON faces (photo);
CREATE TABLE IF NOT EXISTS thumbnails (face INTEGER PRIMARY KEY REFERENCES faces ON DELETE CASCADE, jpeg BLOB);
CREATE TABLE IF NOT EXISTS shown (face INTEGER PRIMARY KEY REFERENCES faces ON DELETE CASCADE, number INT, rank INT);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
GEOMETRY = struct.Struct("<15f")
"""A face's box, landmarks and score."""
SAMPLES, SAMPLE_BYTES = 8, 4096


class CachedFaces(NamedTuple):
    """All N faces of a library, in order of path. The embeddings are half precision."""

    ids: list[int]
    paths: list[str]
    """From the library's folder."""
    boxes: Floats
    encodings: Encodings


class ShownFace(NamedTuple):
    path: str
    stamp: str
    found: Detections


def cache_file(folder: Path) -> Path:
    """Where a library's cache is kept by default."""
    return cache_folder() / "libraries" / f"{hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]}.db"


def status_of(path: Path) -> str:
    """The start of a file's stamp. It differs once the file has changed, and also after `chmod` or a new link."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} " if stat.S_ISREG(status.st_mode) else ""


def stamp_of(path: Path) -> str:
    """A file's status, then a hash of samples from its start to its end: editors can put back a file's time."""
    if not (status := status_of(path)):
        return ""
    digest, last = hashlib.sha256(), max(0, int(status.split()[0]) - SAMPLE_BYTES)
    try:
        with path.open("rb", buffering=0) as file:
            for sample in range(SAMPLES):
                file.seek(last * sample // (SAMPLES - 1))
                digest.update(file.read(SAMPLE_BYTES))
    except OSError:
        return ""
    return status + digest.hexdigest()[:32]


def content_of(stamp: str) -> tuple[str, ...]:
    """The size, time of modification and hash, which a photo keeps when it is renamed, linked or given new rights."""
    fields = stamp.split()
    return (*fields[:2], *fields[3:])


@contextmanager
def open_cache(path: Path) -> Iterator["Cache"]:
    """Open the cache, or make one that only its owner can read."""
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    except OSError as error:
        raise MienError(f"{path}: cannot keep the library's cache there ({error.strerror})") from error
    try:
        with closing(sqlite3.connect(path.absolute(), timeout=60)) as connection:
            yield Cache(connection, path)
    except sqlite3.OperationalError as error:
        raise MienError(f"{path}: the library's cache cannot be used ({error})") from error
    except sqlite3.DatabaseError as error:
        raise MienError(f"{path}: is not a library's cache, or is a damaged one, which can be deleted") from error


class Cache:
    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._db = connection
        connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
        marks = [connection.execute(f"PRAGMA {mark}").fetchone()[0] for mark in ("application_id", "user_version")]
        if not path.stat().st_size:
            connection.executescript(TABLES)
        elif marks != [APPLICATION_ID, FORMAT]:
            raise MienError(f"{path}: is not a library's cache that this version of mien can read")

    def stamps(self) -> dict[str, str]:
        return {os.fsdecode(path): stamp for path, stamp in self._db.execute("SELECT path, stamp FROM photos")}

    def forget(self, paths: Iterable[str]) -> None:
        with self._db:
            self._db.executemany("DELETE FROM photos WHERE path = ?", ((os.fsencode(path),) for path in paths))

    def move(self, photos: Mapping[str, tuple[str, str]]) -> None:
        """Give each of these paths' photos a new (path, stamp). They keep their faces, and so their groups."""
        with self._db:
            ids = {os.fsdecode(path): photo for path, photo in self._db.execute("SELECT path, id FROM photos")}
            rows = [(os.fsencode(new), stamp, ids[old]) for old, (new, stamp) in photos.items() if old in ids]
            # Two photos may have swapped names, so all give up theirs first.
            self._db.executemany("UPDATE photos SET path = NULL WHERE id = ?", (row[2:] for row in rows))
            self._db.executemany("UPDATE OR REPLACE photos SET path = ?, stamp = ? WHERE id = ?", rows)

    def use_networks(self, networks: str) -> None:
        """Start afresh if the faces here came from other networks. Group numbers are not used again."""
        if self._state("networks") != networks:
            with self._db:
                self._db.execute("DELETE FROM photos")
                self._set_state("networks", networks)

    def add(self, photos: Iterable[tuple[str, str, Sequence[tuple[Face, bytes]]]]) -> None:
        """Store (path, stamp, faces) of some photos in one transaction. Each face comes with its thumbnail."""
        with self._db:
            for path, stamp, faces in photos:
                self._db.execute("DELETE FROM photos WHERE path = ?", (os.fsencode(path),))
                photo = self._db.execute("INSERT INTO photos VALUES (NULL, ?, ?)", (os.fsencode(path), stamp)).lastrowid
                for face, thumbnail in faces:
                    geometry = GEOMETRY.pack(*face.box, *face.landmarks.ravel(), face.score)
                    row = photo, face.quality, geometry, face.embedding.astype("<f2").tobytes()
                    added = self._db.execute("INSERT INTO faces VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
                    self._db.execute("INSERT INTO thumbnails VALUES (?, ?)", (added, thumbnail))

    def faces(self, dimensions: int) -> CachedFaces:
        with self._db:
            self._db.execute("BEGIN")
            (count,) = self._db.execute("SELECT count(*) FROM faces").fetchone()
            encodings = Encodings(np.empty((count, dimensions), np.float16), np.empty(count, np.float32))
            faces = CachedFaces([], [], np.empty((count, 4), np.float32), encodings)
            rows = self._db.execute(
                "SELECT faces.id, path, quality, geometry, embedding"
                " FROM photos CROSS JOIN faces ON photo = photos.id ORDER BY path, faces.id"
            )
            for index, (face, path, quality, geometry, embedding) in enumerate(rows):
                faces.ids.append(face)
                faces.paths.append(os.fsdecode(path))
                faces.boxes[index] = GEOMETRY.unpack(geometry)[:4]
                encodings.embeddings[index], encodings.qualities[index] = np.frombuffer(embedding, "<f2"), quality
        return faces

    def thumbnail(self, face: int) -> bytes:
        row = self._db.execute("SELECT jpeg FROM thumbnails WHERE face = ?", (face,)).fetchone()
        return row[0] if row else b""

    def numbers(self) -> tuple[dict[int, int], int]:
        """Each face's group number when last shown, and the highest number ever given."""
        return dict(self._db.execute("SELECT face, number FROM shown")), int(self._state("highest") or 0)

    def show(self, groups: Iterable[tuple[int, Sequence[int]]], highest: int) -> None:
        """Record each group's number and its faces, the most typical first."""
        rows = ((number, rank, face) for number, faces in groups for rank, face in enumerate(faces))
        with self._db:
            self._db.execute("DELETE FROM shown")
            self._db.executemany("INSERT INTO shown SELECT id, ?, ? FROM faces WHERE id = ?", rows)
            self._set_state("highest", highest)

    def shown(self, number: int) -> list[ShownFace]:
        """The faces that were last shown as this group, the most typical first."""
        rows = self._db.execute(
            "SELECT path, stamp, geometry FROM shown JOIN faces ON faces.id = face JOIN photos ON photos.id = photo"
            " WHERE number = ? ORDER BY rank",
            (str(number),),
        )
        faces = []
        for path, stamp, geometry in rows:
            values = np.array([GEOMETRY.unpack(geometry)], np.float32)
            found = Detections(values[:, :4], values[:, 4:14].reshape(1, 5, 2), values[:, 14])
            faces.append(ShownFace(os.fsdecode(path), stamp, found))
        return faces

    def _state(self, key: str) -> str | int | None:
        row = self._db.execute("SELECT value FROM state WHERE key = ?", (key,)).fetchone()
        return row and row[0]

    def _set_state(self, key: str, value: str | int) -> None:
        self._db.execute("INSERT OR REPLACE INTO state VALUES (?, ?)", (key, value))
