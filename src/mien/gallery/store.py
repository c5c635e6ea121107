"""Reading and writing a gallery's rows. The SQL is the same for every database."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mien.arrays import Floats, Pixels
from mien.gallery.codes import Blocks, blocks_of, span
from mien.gallery.crops import StoredCrop, unpack_crop
from mien.gallery.database import Database
from mien.gallery.errors import NotEnrolledError, StoreError
from mien.gallery.values import Person
from mien.results import Encodings

ROWS_AT_ONCE = 1000
"""Long reads go in pieces, so that they bound their memory and keep no writer waiting."""
MAX_ID = 2**63 - 1

_FACE_AND_PERSON = "mien_faces f JOIN mien_people p ON p.id = f.person"


class State(NamedTuple):
    """Writers take turns and count upwards, so these numbers tell a reader exactly what it has missed."""

    people: int
    faces: int
    last_face: int
    last_removal: int


class StoredFace(NamedTuple):
    name: str
    faces_of_person: int
    quality: float
    embedding: Floats


class Store:
    """Methods that change rows run inside the caller's `with store.writing()`."""

    def __init__(self, database: Database) -> None:
        self.label, self.writing, self.nearest = database.label, database.writing, database.nearest
        self._blocks = Blocks(database)
        self.close, self.codes = database.close, self._blocks.read
        self._database, self._run = database, database.run

    def state(self) -> State:
        return State(*self._run("SELECT people, faces, last_face, last_removal FROM mien_state")[0])

    def namesakes(self, name: str) -> dict[str, int]:
        """The ids of the people who have this name, in any letter case."""
        rows = self._run("SELECT name, id FROM mien_people WHERE bucket = ? ORDER BY id", _name_bucket(name))
        return {found: person for found, person in rows if found.casefold() == name.casefold()}

    def person(self, name: str) -> int:
        found = self.namesakes(name)
        if name not in found:
            hint = f"; did you mean '{next(iter(found))}'?" if found else ""
            raise NotEnrolledError(f"no one named '{name}' is enrolled{hint}")
        return found[name]

    def people(self) -> Iterator[Person]:
        """Everyone, in the order of enrolment."""
        last = 0
        while rows := self._run(
            "SELECT id, name FROM mien_people WHERE id > ? ORDER BY id LIMIT ?", last, ROWS_AT_ONCE
        ):
            faces: dict[int, list[int]] = {}
            sql = "SELECT person, id FROM mien_faces WHERE person > ? AND person <= ?"
            for person, face in self._run(sql, last, rows[-1][0]):
                faces.setdefault(person, []).append(face)
            yield from (Person(name, tuple(sorted(faces.get(person, ())))) for person, name in rows)
            last = rows[-1][0]

    def ensure_person(self, name: str) -> int:
        person = self.namesakes(name).get(name)
        if person is None:
            sql = "UPDATE mien_state SET people = people + 1, last_person = last_person + 1 RETURNING last_person"
            person = self._run(sql)[0][0]
            self._run("INSERT INTO mien_people (id, bucket, name) VALUES (?, ?, ?)", person, _name_bucket(name), name)
        return person

    def rename_person(self, person: int, name: str) -> None:
        self._run("UPDATE mien_people SET bucket = ?, name = ? WHERE id = ?", _name_bucket(name), name, person)

    def merge_people(self, source: int, target: int) -> None:
        """Faces that both have are kept once."""
        for face, digest in self._run("SELECT id, digest FROM mien_faces WHERE person = ?", source):
            if self.twin(target, digest) is None:
                self._run("UPDATE mien_faces SET person = ? WHERE id = ?", target, face)
        self.remove_person(source)

    def remove_person(self, person: int) -> int:
        """Returns how many faces went with them."""
        faces = self.face_ids(person)
        for face in faces:
            self.remove_face(face)
        self._run("DELETE FROM mien_people WHERE id = ?", person)
        self._run("UPDATE mien_state SET people = people - 1")
        return len(faces)

    def face_ids(self, person: int) -> list[int]:
        return sorted(face for (face,) in self._run("SELECT id FROM mien_faces WHERE person = ?", person))

    def first_faces(self, count: int) -> list[int]:
        """The first face of each of up to `count` people, who are chosen by a hash of their names."""
        sql = """SELECT (SELECT min(id) FROM mien_faces WHERE person = p.id) FROM mien_people p
            ORDER BY bucket, id LIMIT ?"""
        return [face for (face,) in self._run(sql, count) if face is not None]

    def twin(self, person: int, digest: bytes) -> int | None:
        """The person's face that has exactly these pixels, if any."""
        sql = "SELECT id FROM mien_faces WHERE person = ? AND bucket = ? AND digest = ?"
        return next((face for (face,) in self._run(sql, person, _bucket(digest), digest)), None)

    def add_face(self, person: int, crop: StoredCrop, encodings: Mapping[str, Encodings]) -> int:
        face = self._run("UPDATE mien_state SET faces = faces + 1, last_face = last_face + 1 RETURNING last_face")[0][0]
        sql = "INSERT INTO mien_faces (id, person, bucket, digest, crop) VALUES (?, ?, ?, ?, ?)"
        self._run(sql, face, person, _bucket(crop.digest), crop.digest, crop.png)
        for encoder, encoding in encodings.items():
            self.add_encodings(encoder, [face], encoding, last_face=face)
        return face

    def remove_face(self, face: int) -> None:
        self._run("DELETE FROM mien_faces WHERE id = ?", face)
        self._blocks.remove(face)
        sql = "UPDATE mien_state SET faces = faces - 1, last_removal = last_removal + 1 RETURNING last_removal"
        self._run("INSERT INTO mien_removals (id, face) VALUES (?, ?)", self._run(sql)[0][0], face)

    def removals(self, after: int, until: int) -> list[int]:
        return [face for (face,) in self._run("SELECT face FROM mien_removals WHERE id > ? AND id <= ?", after, until)]

    def picture(self, face: int) -> tuple[str, bytes]:
        """A face's name and PNG."""
        sql = f"SELECT p.name, f.crop FROM {_FACE_AND_PERSON} WHERE f.id = ?"
        if not (rows := self._run(sql, face) if 0 < face <= MAX_ID else []):
            raise NotEnrolledError(f"no stored face has the id {face}")
        return rows[0]

    def crops(self, faces: Sequence[int]) -> dict[int, Pixels]:
        """The pixels of those of the faces that still exist."""
        crops = {}
        for face, name, png in self._among(f"SELECT f.id, p.name, f.crop FROM {_FACE_AND_PERSON} WHERE f.id", faces):
            if (crop := unpack_crop(png)) is None:
                raise StoreError(f"{self.label}: a picture of '{name}' is damaged; forget them and enrol them again")
            crops[face] = crop
        return crops

    def unencoded(self, encoder: str, after: int, until: int) -> list[int]:
        sql = """SELECT id FROM mien_faces f WHERE id > ? AND id <= ?
            AND NOT EXISTS (SELECT 1 FROM mien_encodings WHERE face = f.id AND encoder = ?) ORDER BY id"""
        return [face for gap in self._blocks.gaps(encoder, after, until) for (face,) in self._run(sql, *gap, encoder)]

    def add_encodings(self, encoder: str, faces: Sequence[int], encodings: Encodings, last_face: int) -> None:
        """Faces that another process has erased or encoded in the meantime are passed over."""
        sql = """INSERT INTO mien_encodings (face, encoder, quality, embedding)
            SELECT id, ?, ?, ? FROM mien_faces WHERE id = ? ON CONFLICT DO NOTHING"""
        for face, embedding, quality in zip(faces, *encodings, strict=True):
            self._run(sql, encoder, float(quality), self._database.pack_vector(embedding), face)
        for block in blocks_of(faces):
            after, until = span(block)
            if until <= last_face and not self.unencoded(encoder, after, until):
                self._blocks.seal(encoder, block)

    def faces(self, encoder: str, faces: Sequence[int]) -> dict[int, StoredFace]:
        """What a decision needs to know of those of the faces that still exist."""
        sql = f"""SELECT f.id, p.name, (SELECT count(*) FROM mien_faces WHERE person = p.id), e.quality, e.embedding
            FROM {_FACE_AND_PERSON} JOIN mien_encodings e ON e.face = f.id WHERE e.encoder = ? AND f.id"""
        rows = list(self._among(sql, faces, encoder))
        embeddings = self._database.unpack_vectors([row[4] for row in rows]) if rows else ()
        return {
            face: StoredFace(name, count, quality, embedding)
            for (face, name, count, quality, _), embedding in zip(rows, embeddings, strict=True)
        }

    def all_encodings(self, face: int) -> dict[str, Encodings]:
        rows = self._run("SELECT encoder, quality, embedding FROM mien_encodings WHERE face = ?", face)
        return {
            encoder: Encodings(self._database.unpack_vectors([value]), np.array([quality], np.float32))
            for encoder, quality, value in rows
        }

    def _among(self, sql: str, ids: Sequence[int], *parameters: object) -> Iterator[Any]:
        """The rows of `sql` followed by "IN (ids)"."""
        for start in range(0, len(ids), ROWS_AT_ONCE):
            some = ids[start : start + ROWS_AT_ONCE]
            yield from self._run(f"{sql} IN ({', '.join('?' * len(some))})", *parameters, *some)


def _bucket(data: bytes) -> int:
    return zlib.crc32(data) & 0xFFFF


def _name_bucket(name: str) -> int:
    return _bucket(name.casefold().encode())
