"""A gallery in PostgreSQL with pgvector, which many machines can share."""

import logging
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import psycopg
from pgvector.psycopg import register_vector
from psycopg.adapt import Buffer, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format
from psycopg_pool import ConnectionPool, PoolTimeout

from mien.arrays import Floats
from mien.errors import StoreError, UnavailableError
from mien.store.database import NO_GALLERY, Database, ReadOnlyError

WRITERS_LOCK = int.from_bytes(b"mien")
MAX_CONNECTIONS = 16
CONNECT_SECONDS = 5

_DEFAULTS = {
    "application_name": "mien",
    "client_encoding": "utf8",
    "connect_timeout": CONNECT_SECONDS,
    # A database that vanishes without closing its connections is noticed within a minute.
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}
# An enrolment is acknowledged only once it is on disk, and a writer that has lost its network frees the others.
_SESSION = """SELECT set_config('lock_timeout', '60s', false),
    set_config('idle_in_transaction_session_timeout', '10min', false),
    set_config('default_transaction_isolation', 'read committed', false),
    CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', false) END"""
_VECTOR_SCHEMA = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"
_ERRORS = (
    (psycopg.errors.ReadOnlySqlTransaction, ReadOnlyError),
    (psycopg.errors.InsufficientPrivilege, ReadOnlyError),
    (psycopg.OperationalError, UnavailableError),
    (psycopg.Error, StoreError),
)
# Without a handler, Python prints psycopg's warning about each failed connection. Callers get one error instead.
_QUIET = logging.NullHandler()


class Postgres(Database):
    """`prepare` checks or migrates the tables."""

    dialect = "postgres"

    def __init__(self, url: str, create: bool, prepare: Callable[[Database], object]) -> None:
        settings = _parse(url)
        user, port = settings.get("user"), settings.get("port")
        place = f"{f'{user}@' if user else ''}{settings.get('host', '')}{f':{port}' if port else ''}"
        self.label = f"postgresql://{place}/{settings.get('dbname', '')}"
        logging.getLogger("psycopg").addHandler(_QUIET)
        self._held = threading.local()
        self._options: dict[str, Any] = {**_DEFAULTS, **settings, "autocommit": True}
        self._pools: dict[int, ConnectionPool] = {}
        # A pool that is still open when Python ends holds it up.
        self._close = weakref.finalize(self, _close_own, self._pools)
        # The first connection is made directly, since a pool would hide the reason why it fails.
        with self._explained(), psycopg.connect(**self._options) as connection, self._holding(connection):
            if not create and not self.has_tables():
                raise StoreError(f"{self.label}: {NO_GALLERY}")
            self._vector_schema = self._ensure_pgvector()
        self.types = {"id": "BIGINT", "bytes": "BYTEA", "vector": f"{self._vector_schema}.vector", "private": ""}
        try:
            prepare(self)
        except BaseException:
            self.close()
            raise

    def _ensure_pgvector(self) -> str:
        """The quoted name of the schema that it is in."""
        if not self.run(_VECTOR_SCHEMA):
            try:
                with self._transaction(self._held.connection):
                    self.run("CREATE EXTENSION IF NOT EXISTS vector")
            except StoreError as error:
                raise StoreError(f"{error}; install pgvector, and run CREATE EXTENSION vector as a superuser") from None
        return self.run(_VECTOR_SCHEMA)[0][0]

    def run(self, sql: str, *parameters: object) -> list[Any]:
        with self._explained():
            if connection := getattr(self._held, "connection", None):
                return _rows(connection, sql, parameters)
            # Outside a transaction the store only reads, so a statement that met a restart can be run again.
            with self._pool().connection() as connection:
                try:
                    return _rows(connection, sql, parameters)
                except psycopg.Error:
                    if not connection.broken:
                        raise
            self._pool().drain()
            with self._pool().connection() as connection:
                return _rows(connection, sql, parameters)

    @contextmanager
    def writing(self) -> Iterator[None]:
        if getattr(self._held, "connection", None):
            yield
            return
        self.run("SELECT 1")  # Replaces the connections, if a restart has cut them.
        with (
            self._explained(),
            self._pool().connection() as connection,
            self._holding(connection),
            self._transaction(connection),
        ):
            yield

    def has_tables(self) -> bool:
        return bool(self.run("SELECT 1 FROM pg_class WHERE relname = 'mien_state' AND pg_table_is_visible(oid)"))

    def pack_vector(self, embedding: Floats) -> Floats:
        return embedding

    def unpack_vectors(self, values: Sequence[bytes]) -> Floats:
        # pgvector sends four bytes of header, then big-endian floats.
        return np.frombuffer(b"".join(values), ">f4").reshape(len(values), -1)[:, 1:].astype(np.float32)

    def nearest(self, encoder: str, embedding: Floats, count: int) -> list[int]:
        closeness = f"embedding OPERATOR({self._vector_schema}.<#>) ?"
        sql = f"SELECT person FROM mien_templates WHERE encoder = ? ORDER BY {closeness} LIMIT ?"
        return [person for (person,) in self.run(sql, encoder, embedding, count)]

    def close(self) -> None:
        self._close()

    def _pool(self) -> ConnectionPool:
        """This process's own. A forked child has none of its parent's threads, and must leave its connections alone."""
        if not self._close.alive:
            raise StoreError(f"{self.label}: the gallery has been closed")
        if (process := os.getpid()) not in self._pools:
            pool = ConnectionPool(
                kwargs=self._options,
                min_size=1,
                max_size=MAX_CONNECTIONS,
                open=True,
                configure=_configure,
                timeout=CONNECT_SECONDS,
                # Giving up soon and starting afresh at the next request keeps the wait after an outage short.
                reconnect_timeout=1,
            )
            if self._pools.setdefault(process, pool) is not pool:
                pool.close()
        return self._pools[process]

    @contextmanager
    def _transaction(self, connection: psycopg.Connection[Any]) -> Iterator[None]:
        with connection.transaction():
            self.run("SELECT pg_advisory_xact_lock(?)", WRITERS_LOCK)
            yield

    @contextmanager
    def _holding(self, connection: psycopg.Connection[Any]) -> Iterator[None]:
        """Send this thread's statements through one connection."""
        self._held.connection = connection
        try:
            yield
        finally:
            self._held.connection = None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except PoolTimeout:
            raise UnavailableError(f"{self.label}: the database does not answer") from None
        except psycopg.Error as error:
            reason = str(error).strip().partition("\n")[0]
            kind = next(ours for theirs, ours in _ERRORS if isinstance(error, theirs))
            raise kind(f"{self.label}: {reason}") from None


class _RawVector(Loader):
    """Leaves vectors as bytes, so that a thousand of them become one array in one step."""

    format = Format.BINARY

    def load(self, data: Buffer) -> bytes:
        return bytes(data)


def _parse(url: str) -> dict[str, Any]:
    """The URL's settings. Nothing of a URL that may have been misread is repeated, since any part may be a password."""
    bad = StoreError("the gallery's URL is not valid; in a password, write @ as %40, / as %2F and % as %25")
    try:
        settings = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        raise bad from None
    misplaced = "@" in f"{settings.get('host')}{settings.get('dbname')}"
    if misplaced or not str(settings.get("port", "")).replace(",", "0").rjust(1, "0").isdecimal():
        raise bad
    return settings


def _close_own(pools: dict[int, ConnectionPool]) -> None:
    if pool := pools.get(os.getpid()):
        pool.close()


def _configure(connection: psycopg.Connection[Any]) -> None:
    connection.execute(_SESSION)
    # pgvector's schema joins the search path only for this look-up, since it may hold another gallery's tables.
    with connection.transaction():
        connection.execute(f"SELECT set_config('search_path', ({_VECTOR_SCHEMA}), true)")
        register_vector(connection)
    connection.adapters.register_loader("vector", _RawVector)


def _rows(connection: psycopg.Connection[Any], sql: str, parameters: Sequence[object]) -> list[Any]:
    cursor = connection.execute(sql.replace("?", "%s").encode(), parameters, binary=True)
    return cursor.fetchall() if cursor.rownumber is not None else []
