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
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from types import MappingProxyType
from typing import Any
from urllib.parse import quote

import numpy as np

from mien.arrays import Floats
from mien.errors import StoreError, UnavailableError
from mien.store.database import NO_GALLERY, Database, ReadOnlyError

PAGE_BYTES = 1024
PADDING_BYTES = 990
"""A page of 1,024 bytes holds at most 989 of a row."""
LOCK_WAIT_SECONDS = 60

_PADDING = f"padding BLOB DEFAULT (zeroblob({PADDING_BYTES})),"
_NOT_A_GALLERY = "this file is not a mien gallery"
_REPLACED = "the file was moved, deleted or overwritten while the gallery was open"
_CAUSES: dict[int, tuple[type[StoreError], str]] = {
    sqlite3.SQLITE_BUSY: (UnavailableError, f"another process has kept it locked for {LOCK_WAIT_SECONDS} seconds"),
    sqlite3.SQLITE_CANTOPEN: (
        ReadOnlyError,
        "cannot open the gallery or its journal; is the folder read-only, or the file another's?",
    ),
    sqlite3.SQLITE_CORRUPT: (StoreError, "the gallery is damaged"),
    sqlite3.SQLITE_FULL: (StoreError, "the disk is full"),
    sqlite3.SQLITE_IOERR_WRITE: (StoreError, "a write failed: the disk is full or faulty, or a quota is used up"),
    sqlite3.SQLITE_NOTADB: (StoreError, _NOT_A_GALLERY),
    sqlite3.SQLITE_READONLY: (
        ReadOnlyError,
        "the gallery cannot be changed, since the file or its folder is read-only",
    ),
    sqlite3.SQLITE_READONLY_DBMOVED: (UnavailableError, _REPLACED),
}


class SQLite(Database):
    """It follows its path: whenever the file there has changed, or the process has forked, it connects afresh.

    SQLite alone would stay with a file that another was moved over, and would trust the pages that it has cached from
    one that was overwritten. `prepare` checks or migrates each file that is connected to.
    """

    dialect = "sqlite"
    types = MappingProxyType({"id": "INTEGER", "bytes": "BLOB", "vector": "BLOB", "private": _PADDING})

    def __init__(self, path: Path, create: bool, prepare: Callable[[Database], object]) -> None:
        self.label = str(path)
        self._path, self._prepare = path.absolute(), prepare
        self._lock = threading.RLock()
        self._connected_to: tuple[int, ...] | None = None
        self._connecting = self._closed = False
        try:
            _ensure_file(path, create)
            self._connect(create)
        except OSError as error:
            raise StoreError(f"{path}: cannot keep a gallery there ({error.strerror})") from error

    def run(self, sql: str, *parameters: object) -> list[Any]:
        with self._lock:
            self._follow()
            try:
                return self._connection.execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                raise self._explain(error) from error

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._lock:
            self._follow()
            if self._connection.in_transaction:
                yield
                return
            try:
                self.run("BEGIN IMMEDIATE")
                yield
                self.run("COMMIT")
            finally:
                with suppress(sqlite3.ProgrammingError):  # Closing the connection has rolled it back.
                    self._connection.rollback()

    def has_tables(self) -> bool:
        return bool(self.run("SELECT 1 FROM sqlite_master WHERE name = 'mien_state'"))

    def pack_vector(self, embedding: Floats) -> bytes:
        return embedding.astype("<f4").tobytes()

    def unpack_vectors(self, values: Sequence[bytes]) -> Floats:
        return np.frombuffer(b"".join(values), "<f4").reshape(len(values), -1)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._connection.close()

    def _follow(self) -> None:
        if self._closed:
            raise StoreError(f"{self.label}: the gallery has been closed")
        if self._connecting or (self._connected_to and (self._connection.in_transaction or not self._has_changed())):
            return
        self._connection.close()
        self._connected_to = None
        try:
            self._connect(create=False)
        except (OSError, StoreError) as error:
            reason = error.strerror if isinstance(error, OSError) else str(error).removeprefix(f"{self.label}: ")
            raise UnavailableError(f"{self.label}: {_REPLACED}, and cannot be used now ({reason})") from error

    def _connect(self, create: bool) -> None:
        stamp = self._stamp()
        try:
            self._connection = sqlite3.connect(
                file_uri(self._path), LOCK_WAIT_SECONDS, uri=True, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise self._explain(error) from error
        self._connecting = True
        try:
            self._set_up(create)
        except BaseException:
            self._connection.close()
            raise
        finally:
            self._connecting = False
        self._connected_to = stamp

    def _set_up(self, create: bool) -> None:
        for setting in ("secure_delete = ON", "synchronous = EXTRA", "foreign_keys = ON", "temp_store = MEMORY"):
            self.run(f"PRAGMA {setting}")
        # The reads above have undone the work of any process that was killed while making the tables.
        if self._path.stat().st_size:
            if not self.has_tables():
                raise StoreError(f"{self.label}: {_NOT_A_GALLERY}")
        elif create:
            self.run(f"PRAGMA page_size = {PAGE_BYTES}")
            self.run("PRAGMA auto_vacuum = NONE")
            with suppress(PermissionError):
                self._path.chmod(0o600)
        else:
            raise StoreError(f"{self.label}: {NO_GALLERY}")
        self._prepare(self)

    def _stamp(self) -> tuple[int, ...]:
        found = self._path.stat()
        return os.getpid(), found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns

    def _has_changed(self) -> bool:
        try:
            return self._stamp() != self._connected_to
        except OSError:
            return True

    def _explain(self, error: sqlite3.Error) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0)
        # A file that is overwritten during a statement looks damaged, or without tables.
        unreadable = code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
        if unreadable and self._connected_to and self._has_changed():
            return UnavailableError(f"{self.label}: {_REPLACED} ({error})")
        kind, cause = _CAUSES.get(code) or _CAUSES.get(code & 0xFF) or (StoreError, str(error))
        return kind(f"{self.label}: {cause}")


def file_uri(path: PurePath) -> str:
    """SQLite refuses a URI with a host, which `as_uri` makes of a Windows share. It takes file:////host/share."""
    text = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{text if text.startswith('/') else '/' + text}?mode=rw"


def _ensure_file(path: Path, create: bool) -> None:
    """SQLite gives a journal its database's permissions, so the file is private from its first moment."""
    if path.is_dir():
        raise StoreError(f"{path}: is a folder, and a gallery is a file, such as {path / 'gallery.db'}")
    if path.exists():
        return
    if not create:
        raise StoreError(f"{path}: {NO_GALLERY}")
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
