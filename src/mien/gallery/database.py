"""The tables of a gallery, and what the store needs from a database that holds them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from mien.arrays import Floats
from mien.gallery.errors import StoreError

FORMAT = 1

# A column that says anything about a person comes after {private}, and is in no index: see sqlite.py for why.
# Look-ups go by `bucket`, a 16-bit hash of the name or crop, which is too short to tell whose it was.
_SCHEMA = f"""
CREATE TABLE mien_state (
    format INTEGER NOT NULL, people {{id}} NOT NULL, faces {{id}} NOT NULL,
    last_person {{id}} NOT NULL, last_face {{id}} NOT NULL, last_removal {{id}} NOT NULL
);
CREATE TABLE mien_people (id {{id}} PRIMARY KEY, bucket INTEGER NOT NULL, {{private}} name TEXT NOT NULL);
CREATE TABLE mien_faces (
    id {{id}} PRIMARY KEY, person {{id}} NOT NULL REFERENCES mien_people ON DELETE CASCADE, bucket INTEGER NOT NULL,
    {{private}} digest {{bytes}} NOT NULL, crop {{bytes}} NOT NULL
);
CREATE TABLE mien_encodings (
    face {{id}} NOT NULL REFERENCES mien_faces ON DELETE CASCADE, encoder TEXT NOT NULL,
    {{private}} quality DOUBLE PRECISION NOT NULL, embedding {{vector}} NOT NULL,
    PRIMARY KEY (face, encoder)
);
CREATE TABLE mien_blocks (
    block {{id}} NOT NULL, encoder TEXT NOT NULL, {{private}} faces {{bytes}} NOT NULL, codes {{bytes}} NOT NULL,
    PRIMARY KEY (block, encoder)
);
CREATE TABLE mien_removals (id {{id}} PRIMARY KEY, face {{id}} NOT NULL);
CREATE INDEX mien_people_by_name ON mien_people (bucket);
CREATE INDEX mien_faces_by_person ON mien_faces (person, bucket);
INSERT INTO mien_state VALUES ({FORMAT}, 0, 0, 0, 0, 0)
"""


class Database(ABC):
    """A database that any number of threads may use. Its failures are raised as `StoreError`."""

    label: str
    """What messages call it. It never holds a password."""

    @abstractmethod
    def run(self, sql: str, *parameters: object) -> list[Any]:
        """The rows of one statement, whose parameters are marked `?`. Inside `writing`, it is part of that."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[None]:
        """A transaction that is durable once it ends. Writers take turns; a nested one joins the outer one."""

    @abstractmethod
    def pack_vector(self, embedding: Floats) -> object:
        """An embedding as a statement's parameter."""

    @abstractmethod
    def unpack_vectors(self, values: Sequence[bytes]) -> Floats:
        """One or more values of the embedding column as (N, D)."""

    @abstractmethod
    def close(self) -> None: ...

    def nearest(self, encoder: str, embedding: Floats, count: int) -> list[int] | None:
        """The ids of the faces closest to an embedding, or None if this database cannot search."""
        return None

    def _create_tables(self, **types: str) -> None:
        for statement in _SCHEMA.format(**types).split(";"):
            self.run(statement)

    def _check_format(self) -> None:
        found = self.run("SELECT max(format) FROM mien_state")[0][0]
        if not isinstance(found, int):
            raise StoreError(f"{self.label}: the gallery is damaged (it has no format version)")
        if found > FORMAT:
            raise StoreError(f"{self.label}: gallery format {found} is from a newer mien; this reads up to {FORMAT}")
