"""The programs that some tests need. Where one is absent its tests are skipped, or under CI=true they fail."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

PASSWORD = "s3cret-of-the-test"


def absent(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None) or absent("needs Chromium on PATH")


class PostgresServer:
    """A PostgreSQL of the tests' own, on loopback, in a temporary folder."""

    def __init__(self):
        self._bin = os.environ.get("MIEN_TEST_POSTGRES_BIN") or _pg_config("pg_config", "--bindir")
        shared = self._bin and _pg_config(Path(self._bin, "pg_config"), "--sharedir")
        if not shared or not Path(shared, "extension", "vector.control").exists():
            absent("needs PostgreSQL with pgvector: put its pg_config on PATH, or set MIEN_TEST_POSTGRES_BIN")
        self._folder = Path(tempfile.mkdtemp(prefix="mien-postgres-"))
        self._user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # It refuses to run as root.
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, self._user)
        self.port = free_port()
        self._run("initdb", "-U", "mien", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-locale", "-N")
        self.start()

    def start(self):
        settings = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        self._run("pg_ctl", "start", "-l", "log", "-o", settings)

    def crash(self):
        """Stop without a checkpoint, so that the next start has to recover."""
        self._run("pg_ctl", "stop", "-m", "immediate")

    def remove(self):
        self.crash()
        shutil.rmtree(self._folder)

    def new_gallery(self):
        """The URL of the database, emptied of any earlier gallery and of the extension."""
        import psycopg

        url = f"postgresql://mien:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        with psycopg.connect(url) as connection:
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        return url

    def _run(self, program, *arguments):
        command = [Path(self._bin, program), "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)


@pytest.fixture(scope="session")
def postgres():
    server = PostgresServer()
    yield server
    server.remove()


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """A place for a new gallery, once on each store."""
    if request.param == "sqlite":
        return str(tmp_path / "gallery.db")
    return request.getfixturevalue("postgres").new_gallery()


def _pg_config(program, option):
    found = shutil.which(program)
    return found and subprocess.run([found, option], capture_output=True, text=True, check=False).stdout.strip()
