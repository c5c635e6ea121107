"""What the store needs from a database."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal

import numpy as np

from mien.arrays import Floats
from mien.errors import StoreError

ROWS_AT_ONCE = 1000
"""Long reads and writes go in pieces, so that they bound their memory and keep no writer waiting."""
NO_GALLERY = "there is no gallery here; `mien enroll` makes one"


class ReadOnlyError(StoreError):
    """The database can be read, but not changed."""


class Database(ABC):
    """A database that any number of threads may use. Its failures are raised as `StoreError`."""

    label: str
    """What messages call it. It never holds a password."""
    dialect: Literal["sqlite", "postgres"]
    types: Mapping[str, str]
    """Its words for the placeholders in the migrations' SQL."""

    @abstractmethod
    def run(self, sql: str, *parameters: object) -> list[Any]:
        """The rows of one statement, whose parameters are marked `?`. Inside `writing`, it is part of that."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[None]:
        """A transaction that is durable once it ends. Writers take turns; a nested one joins the outer one."""

    @abstractmethod
    def has_tables(self) -> bool: ...

    @abstractmethod
    def pack_vector(self, embedding: Floats) -> object:
        """An embedding as a statement's parameter."""

    @abstractmethod
    def unpack_vectors(self, values: Sequence[bytes]) -> Floats:
        """One or more values of an embedding column as (N, D)."""

    @abstractmethod
    def close(self) -> None: ...

    def nearest(self, encoder: str, embedding: Floats, count: int) -> list[int]:
        """The owners of the templates closest to an embedding, in order. Only PostgreSQL can tell."""
        raise NotImplementedError

    def run_in(self, sql: str, ids: Sequence[int], *parameters: object) -> list[Any]:
        """The rows of `sql` followed by "IN (ids)"."""
        rows = []
        for start in range(0, len(ids), ROWS_AT_ONCE):
            some = ids[start : start + ROWS_AT_ONCE]
            rows += self.run(f"{sql} IN ({', '.join('?' * len(some))})", *parameters, *some)
        return rows

    def columns(self, rows: Sequence[Sequence[Any]]) -> list[Floats]:
        """One or more rows of an embedding and some numbers, as an array for each column."""
        vectors, *numbers = zip(*rows, strict=True)
        return [self.unpack_vectors(vectors), *np.array(numbers, np.float32)]

    def insert(self, table_and_columns: str, rows: Sequence[Sequence[object]]) -> None:
        for start in range(0, len(rows), ROWS_AT_ONCE):
            some = rows[start : start + ROWS_AT_ONCE]
            marks = ", ".join([f"({', '.join('?' * len(some[0]))})"] * len(some))
            self.run(f"INSERT INTO {table_and_columns} VALUES {marks}", *itertools.chain.from_iterable(some))
