"""A gallery in one SQLite file.

Erasing leaves no byte of a person, without rewriting the file. That takes three things:

- `secure_delete`, which zeroes a row when it is deleted.
- A rollback journal, which is gone after each commit. A write-ahead log would keep old pages.
- Padding. When SQLite balances a tree it moves rows between pages, and leaves copies that `secure_delete` never
  sees. Only the start of a long row lies in the tree; the rest is on overflow pages, which never move. So each row
  starts with more zeros than a page can hold.
"""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from mien.arrays import Floats
from mien.gallery.database import Database
from mien.gallery.errors import StoreError

PAGE_BYTES = 1024
PADDING_BYTES = 990
"""A page of 1,024 bytes holds at most 989 of a row."""
LOCK_WAIT_SECONDS = 60

_READ_ONLY = "the gallery cannot be changed, since the file or its folder is read-only"
_CAUSES = {
    sqlite3.SQLITE_BUSY: f"another process has kept the gallery locked for {LOCK_WAIT_SECONDS} seconds",
    sqlite3.SQLITE_CANTOPEN: "cannot open the gallery or its journal; is the folder read-only, or the file another's?",
    sqlite3.SQLITE_CORRUPT: "the gallery is damaged",
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_IOERR_WRITE: "a write failed: the disk is full or faulty, or a quota is used up",
    sqlite3.SQLITE_NOTADB: "this file is not a mien gallery",
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_READONLY_DBMOVED: "the file was moved or deleted while the gallery was open",
}


class SQLite(Database):
    def __init__(self, path: Path, create: bool) -> None:
        self.label = str(path)
        self._lock = threading.RLock()
        try:
            _ensure_file(path, create)
            self._connection = sqlite3.connect(
                f"{path.absolute().as_uri()}?mode=rw",
                LOCK_WAIT_SECONDS,
                uri=True,
                isolation_level=None,
                check_same_thread=False,
            )
        except OSError as error:
            raise StoreError(f"{path}: cannot keep a gallery there ({error.strerror})") from error
        except sqlite3.Error as error:
            raise self._explain(error) from error
        try:
            self._set_up(path)
        except BaseException:
            self.close()
            raise

    def _set_up(self, path: Path) -> None:
        for setting in ("secure_delete = ON", "synchronous = EXTRA", "foreign_keys = ON", "temp_store = MEMORY"):
            self.run(f"PRAGMA {setting}")
        # The reads above have undone the work of any process that was killed while making these tables.
        if not path.stat().st_size:
            self.run(f"PRAGMA page_size = {PAGE_BYTES}")
            self.run("PRAGMA auto_vacuum = NONE")
            with suppress(PermissionError):
                path.chmod(0o600)
            with self.writing():
                if not self.run("SELECT 1 FROM sqlite_master"):
                    padding = f"padding BLOB DEFAULT (zeroblob({PADDING_BYTES})),"
                    self._create_tables(id="INTEGER", bytes="BLOB", vector="BLOB", private=padding)
        if not self.run("SELECT 1 FROM sqlite_master WHERE name = 'mien_state'"):
            raise StoreError(f"{path}: {_CAUSES[sqlite3.SQLITE_NOTADB]}")
        self._check_format()

    def run(self, sql: str, *parameters: object) -> list[Any]:
        with self._lock:
            try:
                return self._connection.execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                raise self._explain(error) from error

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._lock:
            if self._in_transaction():
                yield
                return
            try:
                self.run("BEGIN IMMEDIATE")
                yield
                self.run("COMMIT")
            finally:
                if self._in_transaction():
                    self.run("ROLLBACK")

    def pack_vector(self, embedding: Floats) -> bytes:
        return embedding.astype("<f4").tobytes()

    def unpack_vectors(self, values: Sequence[bytes]) -> Floats:
        return np.frombuffer(b"".join(values), "<f4").reshape(len(values), -1)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _in_transaction(self) -> bool:
        try:
            return self._connection.in_transaction
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def _explain(self, error: sqlite3.Error) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0)
        return StoreError(f"{self.label}: {_CAUSES.get(code) or _CAUSES.get(code & 0xFF) or error}")


def _ensure_file(path: Path, create: bool) -> None:
    """SQLite gives a journal its database's permissions, so the file is private from its first moment."""
    if path.is_dir():
        raise StoreError(f"{path}: is a folder, and a gallery is a file, such as {path / 'gallery.db'}")
    if path.exists():
        return
    if not create:
        raise StoreError(f"{path}: there is no gallery here; `mien enroll` makes one")
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
