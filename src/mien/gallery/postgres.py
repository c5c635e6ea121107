"""A gallery in PostgreSQL with pgvector, which many machines can share."""

import threading
import weakref
from collections.abc import Iterator, Sequence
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
from mien.gallery.database import Database
from mien.gallery.errors import StoreError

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


class Postgres(Database):
    def __init__(self, url: str, create: bool) -> None:
        settings = _parse(url)
        user, port = settings.get("user"), settings.get("port")
        place = f"{f'{user}@' if user else ''}{settings.get('host', '')}{f':{port}' if port else ''}"
        self.label = f"postgresql://{place}/{settings.get('dbname', '')}"
        self._held = threading.local()
        options = {**_DEFAULTS, **settings, "autocommit": True}
        # The first connection is made directly, since a pool would hide the reason why it fails.
        with self._explained(), psycopg.connect(**options) as connection, self._holding(connection):
            self._set_up(create)
        self._pool = ConnectionPool(
            kwargs=options,
            min_size=1,
            max_size=MAX_CONNECTIONS,
            open=True,
            configure=_configure,
            timeout=CONNECT_SECONDS,
            # Giving up soon and starting afresh at the next request keeps the wait after an outage short.
            reconnect_timeout=1,
        )
        # A pool that is still open when Python ends holds it up.
        self._close = weakref.finalize(self, self._pool.close)

    def _set_up(self, create: bool) -> None:
        exists = "SELECT 1 FROM pg_class WHERE relname = 'mien_state' AND pg_table_is_visible(oid)"
        if not self.run(exists):
            if not create:
                raise StoreError(f"{self.label}: there is no gallery here; `mien enroll` makes one")
            with self._transaction(self._held.connection):
                if not self.run(exists):
                    self._create()
        self._check_format()

    def _create(self) -> None:
        try:
            self.run("CREATE EXTENSION IF NOT EXISTS vector")
        except StoreError as error:
            raise StoreError(f"{error}; install pgvector, and run CREATE EXTENSION vector as a superuser") from None
        self._create_tables(id="BIGINT", bytes="BYTEA", vector="VECTOR", private="")
        # Embeddings stay in their rows, where a scan finds them, and neither PNG nor codes compress.
        self.run("ALTER TABLE mien_encodings ALTER embedding SET STORAGE MAIN")
        self.run("ALTER TABLE mien_faces ALTER crop SET STORAGE EXTERNAL")
        self.run("ALTER TABLE mien_blocks ALTER codes SET STORAGE EXTERNAL")

    def run(self, sql: str, *parameters: object) -> list[Any]:
        with self._explained():
            if connection := getattr(self._held, "connection", None):
                return _rows(connection, sql, parameters)
            # Outside a transaction the store only reads, so a statement that met a restart can be run again.
            with self._pool.connection() as connection:
                try:
                    return _rows(connection, sql, parameters)
                except psycopg.Error:
                    if not connection.broken:
                        raise
            self._pool.drain()
            with self._pool.connection() as connection:
                return _rows(connection, sql, parameters)

    @contextmanager
    def writing(self) -> Iterator[None]:
        if getattr(self._held, "connection", None):
            yield
            return
        self.run("SELECT 1")  # Replaces the connections, if a restart has cut them.
        with (
            self._explained(),
            self._pool.connection() as connection,
            self._holding(connection),
            self._transaction(connection),
        ):
            yield

    def pack_vector(self, embedding: Floats) -> Floats:
        return embedding

    def unpack_vectors(self, values: Sequence[bytes]) -> Floats:
        # pgvector sends four bytes of header, then big-endian floats.
        return np.frombuffer(b"".join(values), ">f4").reshape(len(values), -1)[:, 1:].astype(np.float32)

    def nearest(self, encoder: str, embedding: Floats, count: int) -> list[int]:
        sql = "SELECT face FROM mien_encodings WHERE encoder = ? ORDER BY embedding <#> ? LIMIT ?"
        return [face for (face,) in self.run(sql, encoder, embedding, count)]

    def close(self) -> None:
        self._close()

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
            raise StoreError(f"{self.label}: the database does not answer") from None
        except psycopg.Error as error:
            reason = str(error).strip().partition("\n")[0]
            raise StoreError(f"{self.label}: {reason}") from None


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


def _configure(connection: psycopg.Connection[Any]) -> None:
    connection.execute(_SESSION)
    register_vector(connection)
    connection.adapters.register_loader("vector", _RawVector)


def _rows(connection: psycopg.Connection[Any], sql: str, parameters: Sequence[object]) -> list[Any]:
    cursor = connection.execute(sql.replace("?", "%s").encode(), parameters, binary=True)
    return cursor.fetchall() if cursor.rownumber is not None else []
