"""Reading and writing a gallery's people and faces. The SQL is the same for every database."""

import threading
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from mien.arrays import Pixels
from mien.errors import StoreError
from mien.results import Encodings
from mien.store.crops import StoredCrop, unpack_crop
from mien.store.database import ROWS_AT_ONCE, Database
from mien.store.templates import TemplateTables, new_revision

MAX_ID = 2**63 - 1

_FACE_AND_PERSON = "mien_faces f JOIN mien_people p ON p.id = f.person"
_UNENCODED = "mien_faces f WHERE NOT EXISTS (SELECT 1 FROM mien_encodings WHERE face = f.id AND encoder = ?)"


@dataclass(frozen=True)
class Person:
    name: str
    face_ids: tuple[int, ...]
    """The person's stored faces, oldest first. A gallery never uses an id twice."""
    id: int
    """It survives renaming, and the gallery never gives it to anyone else."""


@dataclass(frozen=True)
class Totals:
    people: int
    faces: int


class State(NamedTuple):
    people: int
    faces: int
    revision: int
    """Different after every change."""


class Store:
    """Methods that change rows run inside the caller's `with store.writing()`.

    `totals`, `last_person`, `people`, `crops` and `all_encodings` read every format, since import uses them on a
    source that it must not change.
    """

    def __init__(self, database: Database) -> None:
        self.label, self.close = database.label, database.close
        self.can_search, self.nearest = database.dialect == "postgres", database.nearest
        self.templates = TemplateTables(database)
        self._database, self._run = database, database.run
        self._transaction = threading.local()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction, at whose end the templates of everyone whose faces it changed are made anew."""
        if hasattr(self._transaction, "changed"):
            yield
            return
        with self._database.writing():
            self._transaction.changed = defaultdict(set)
            try:
                yield
                for encoder, people in self._transaction.changed.items():
                    self.templates.update(encoder, people)
                self._run("UPDATE mien_state SET revision = ?", new_revision())
            finally:
                del self._transaction.changed

    def state(self) -> State:
        return State(*self._run("SELECT people, faces, revision FROM mien_state")[0])

    def totals(self) -> Totals:
        return Totals(*self._run("SELECT people, faces FROM mien_state")[0])

    def last_person(self) -> int:
        """The highest id that was ever given."""
        return self._run("SELECT last_person FROM mien_state")[0][0]

    def retire_ids(self, last: int) -> None:
        """Give no new person an id up to this one."""
        self._run("UPDATE mien_state SET last_person = ? WHERE last_person < ?", last, last)

    def namesakes(self, name: str) -> dict[str, int]:
        """The ids of the people who have this name, in any letter case."""
        rows = self._run("SELECT name, id FROM mien_people WHERE bucket = ? ORDER BY id", _name_bucket(name))
        return {found: person for found, person in rows if found.casefold() == name.casefold()}

    def name_of(self, person: int) -> str:
        return self._run("SELECT name FROM mien_people WHERE id = ?", person)[0][0]

    def people(self) -> Iterator[Person]:
        """Everyone, in the order of their ids."""
        last = 0
        while rows := self._run(
            "SELECT id, name FROM mien_people WHERE id > ? ORDER BY id LIMIT ?", last, ROWS_AT_ONCE
        ):
            faces = defaultdict(list)
            sql = "SELECT person, id FROM mien_faces WHERE person > ? AND person <= ?"
            for person, face in self._run(sql, last, rows[-1][0]):
                faces[person].append(face)
            yield from (Person(name, tuple(sorted(faces[person])), person) for person, name in rows)
            last = rows[-1][0]

    def ensure_person(self, name: str, wanted_id: int = 0) -> int:
        """The id of the person with this name. Someone new gets `wanted_id` if no id as high was ever given."""
        person = self.namesakes(name).get(name)
        if person is None:
            person = max(self.last_person() + 1, wanted_id)
            self._run("UPDATE mien_state SET people = people + 1, last_person = ?", person)
            self._database.insert("mien_people (id, bucket, name)", [(person, _name_bucket(name), name)])
        return person

    def rename_person(self, person: int, name: str) -> None:
        self._run("UPDATE mien_people SET bucket = ?, name = ? WHERE id = ?", _name_bucket(name), name, person)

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

    def first_faces(self, count: int) -> list[tuple[int, int]]:
        """The first face of each of up to `count` people, with the hash of their name by which they are chosen."""
        sql = """SELECT (SELECT min(id) FROM mien_faces WHERE person = p.id), bucket FROM mien_people p
            ORDER BY bucket, id LIMIT ?"""
        return [(face, bucket) for face, bucket in self._run(sql, count) if face is not None]

    def copies(self, digest: bytes) -> dict[int, int]:
        """The faces that have exactly these pixels, by their person."""
        sql = "SELECT person, id FROM mien_faces WHERE bucket = ? AND digest = ? ORDER BY id"
        return dict(self._run(sql, _bucket(digest), digest))

    def add_face(self, person: int, crop: StoredCrop, encodings: Mapping[str, Encodings]) -> int:
        sql = "UPDATE mien_state SET faces = faces + 1, last_face_id = last_face_id + 1 RETURNING last_face_id"
        face = self._run(sql)[0][0]
        row = face, person, _bucket(crop.digest), crop.digest, crop.png
        self._database.insert("mien_faces (id, person, bucket, digest, crop)", [row])
        for encoder, encoding in encodings.items():
            self.add_encodings(encoder, [face], encoding)
        return face

    def move_face(self, face: int, person: int) -> None:
        """If the person has these very pixels already, they keep their own copy."""
        digest = self._run("SELECT digest FROM mien_faces WHERE id = ?", face)[0][0]
        if self.copies(digest).get(person, face) != face:
            self.remove_face(face)
            return
        for encoder in self._note_change(face):
            self._transaction.changed[encoder].add(person)
        self._run("UPDATE mien_faces SET person = ? WHERE id = ?", person, face)

    def remove_face(self, face: int) -> None:
        for encoder in self._note_change(face):
            self._run("UPDATE mien_encoders SET faces = faces - 1 WHERE encoder = ?", encoder)
        self._run("DELETE FROM mien_faces WHERE id = ?", face)
        self._run("UPDATE mien_state SET faces = faces - 1")

    def picture(self, face: int) -> tuple[str, bytes] | None:
        """A face's name and PNG."""
        sql = f"SELECT p.name, f.crop FROM {_FACE_AND_PERSON} WHERE f.id = ?"
        return next(iter(self._run(sql, face)), None) if 0 < face <= MAX_ID else None

    def crops(self, faces: Sequence[int]) -> dict[int, Pixels]:
        """The pixels of those of the faces that still exist."""
        crops = {}
        sql = f"SELECT f.id, p.name, f.crop FROM {_FACE_AND_PERSON} WHERE f.id"
        for face, name, png in self._database.run_in(sql, faces):
            if (crop := unpack_crop(png)) is None:
                raise StoreError(
                    f"{self.label}: a picture of '{name}' is damaged; erase it with `mien forget --face {face}`"
                )
            crops[face] = crop
        return crops

    def unencoded(self, encoder: str, faces: Sequence[int] | None = None) -> list[int]:
        """Those of the faces, by default of all, that lack this encoder's embedding."""
        if faces is not None:
            return [face for (face,) in self._database.run_in(f"SELECT id FROM {_UNENCODED} AND id", faces, encoder)]
        sql = "SELECT faces - coalesce((SELECT faces FROM mien_encoders WHERE encoder = ?), 0) FROM mien_state"
        # They are mostly the newest, so knowing how many there are spares a look at the rest.
        if not (missing := self._run(sql, encoder)[0][0]):
            return []
        sql = f"SELECT id FROM {_UNENCODED} ORDER BY id DESC LIMIT ?"
        return sorted(face for (face,) in self._run(sql, encoder, missing))

    def add_encodings(self, encoder: str, faces: Sequence[int], encodings: Encodings) -> None:
        """Faces that another process has erased or encoded in the meantime are passed over."""
        owners = dict(self._database.run_in(f"SELECT id, person FROM {_UNENCODED} AND id", faces, encoder))
        rows = [
            (face, encoder, float(quality), self._database.pack_vector(embedding))
            for face, embedding, quality in zip(faces, *encodings, strict=True)
            if face in owners
        ]
        self._database.insert("mien_encodings (face, encoder, quality, embedding)", rows)
        sql = """INSERT INTO mien_encoders VALUES (?, ?)
            ON CONFLICT (encoder) DO UPDATE SET faces = mien_encoders.faces + excluded.faces"""
        self._run(sql, encoder, len(rows))
        self._transaction.changed[encoder].update(owners.values())

    def encodings(self, encoder: str, faces: Sequence[int]) -> Encodings | None:
        """Those of the faces that exist and are encoded, oldest first."""
        sql = "SELECT face, embedding, quality FROM mien_encodings WHERE encoder = ? AND face"
        rows = sorted(self._database.run_in(sql, faces, encoder))
        return Encodings(*self._database.columns([row[1:] for row in rows])) if rows else None

    def all_encodings(self, face: int) -> dict[str, Encodings]:
        rows = self._run("SELECT encoder, embedding, quality FROM mien_encodings WHERE face = ?", face)
        return {encoder: Encodings(*self._database.columns([row])) for encoder, *row in rows}

    def _note_change(self, face: int) -> list[str]:
        """Mark the templates that a face is part of as out of date, and return their encoders."""
        sql = "SELECT e.encoder, f.person FROM mien_faces f JOIN mien_encodings e ON e.face = f.id WHERE f.id = ?"
        rows = self._run(sql, face)
        for encoder, person in rows:
            self._transaction.changed[encoder].add(person)
        return [encoder for encoder, _ in rows]


def _bucket(data: bytes) -> int:
    return zlib.crc32(data) & 0xFFFF


def _name_bucket(name: str) -> int:
    return _bucket(name.casefold().encode())
