"""People's templates, which the store keeps in step with their faces so that no search has to read those.

Each is kept twice: exactly, in a row of its own, and as codes in one block for each run of 256 person ids. Rows lie
scattered among the crops, and reading 100,000 of them takes seconds; the blocks load in a tenth of one.
"""

import itertools
import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mien.matching.templates import Templates, templates_of
from mien.progress import with_progress
from mien.results import Encodings
from mien.store.codes import Codes, Ids, to_codes
from mien.store.database import Database

BLOCK_PEOPLE = 256
"""Part of the gallery's format."""


class Block(NamedTuple):
    revision: int
    people: Ids
    """The owner of each row of `codes`."""
    codes: Codes


class TemplateTables:
    def __init__(self, database: Database) -> None:
        self._database, self._run = database, database.run

    def of(self, encoder: str, people: Sequence[int]) -> tuple[dict[int, str], dict[int, Templates]]:
        """The names and the templates of those of the people who exist and have a face."""
        sql = """SELECT t.person, t.number, p.name, t.embedding, t.quality, t.length
            FROM mien_templates t JOIN mien_people p ON p.id = t.person WHERE t.encoder = ? AND t.person"""
        names, found = {}, defaultdict(list)
        for person, _, name, *template in sorted(self._database.run_in(sql, people, encoder)):
            names[person] = name
            found[person].append(template)
        return names, {person: Templates(*self._database.columns(rows)) for person, rows in found.items()}

    def revisions(self, encoder: str) -> dict[int, int]:
        """The revision of each block."""
        return dict(self._run("SELECT block, revision FROM mien_template_blocks WHERE encoder = ?", encoder))

    def block(self, encoder: str, number: int) -> Block | None:
        sql = "SELECT revision, people, codes FROM mien_template_blocks WHERE encoder = ? AND block = ?"
        for revision, people, codes in self._run(sql, encoder, number):
            ids = np.frombuffer(people, "<i8")
            return Block(revision, ids, np.frombuffer(codes, np.int8).reshape(len(ids), -1))
        return None

    def update(self, encoder: str, people: Iterable[int]) -> None:
        """Make these people's templates anew, from the faces that they have now."""
        for number, members in itertools.groupby(sorted(people), lambda person: person // BLOCK_PEOPLE):
            self._update_block(encoder, number, list(members))

    def rebuild(self) -> None:
        """Make everyone's anew. Every migration ends so, which lets a new format change how templates are made."""
        self._run("DELETE FROM mien_template_blocks")
        people = [person for (person,) in self._run("SELECT id FROM mien_people ORDER BY id")]
        starts = range(0, len(people), BLOCK_PEOPLE)
        for (encoder,) in self._run("SELECT encoder FROM mien_encoders"):
            for start in with_progress(starts, "Upgrading the gallery", len(starts)):
                self.update(encoder, people[start : start + BLOCK_PEOPLE])
        self._run("UPDATE mien_state SET revision = ?", new_revision())

    def _update_block(self, encoder: str, number: int, people: list[int]) -> None:
        rows, owners, codes = [], [], []
        if old := self.block(encoder, number):
            others = ~np.isin(old.people, people)
            owners, codes = old.people[others].tolist(), [old.codes[others]]
        sql = """SELECT e.embedding, e.quality FROM mien_faces f JOIN mien_encodings e ON e.face = f.id
            WHERE f.person = ? AND e.encoder = ? ORDER BY f.id"""
        for person in people:
            if faces := self._run(sql, person, encoder):
                templates = templates_of(Encodings(*self._database.columns(faces)))
                for place, (embedding, quality, length) in enumerate(zip(*templates, strict=True)):
                    vector = self._database.pack_vector(embedding)
                    rows.append((person, encoder, place, float(quality), float(length), vector))
                    owners.append(person)
                codes.append(to_codes(templates.embeddings))
        self._database.run_in("DELETE FROM mien_templates WHERE encoder = ? AND person", people, encoder)
        self._database.insert("mien_templates (person, encoder, number, quality, length, embedding)", rows)
        self._run("DELETE FROM mien_template_blocks WHERE encoder = ? AND block = ?", encoder, number)
        if owners:
            block = encoder, number, new_revision(), np.array(owners, "<i8").tobytes(), np.concatenate(codes).tobytes()
            self._database.insert("mien_template_blocks (encoder, block, revision, people, codes)", [block])


def new_revision() -> int:
    """Random, not counted: a restored backup that is then changed must not pass for what a reader saw before."""
    return secrets.randbits(63)
