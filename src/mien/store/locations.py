"""From what a user typed to an open database."""

import os
import re
from pathlib import Path

from mien.errors import StoreError, needs_extra
from mien.store.database import Database
from mien.store.migrations import format_of, migrate
from mien.store.sqlite import SQLite

Location = str | os.PathLike[str]


def data_folder() -> Path:
    """Where this user's gallery and server key are kept."""
    from platformdirs import user_data_path

    return user_data_path("mien", appauthor=False)


def is_url(location: Location) -> bool:
    # A URL that has been through `Path` is left with one slash.
    return bool(re.match(r"\s*\w[\w+.-]+:/", os.fspath(location)))


def open_database(location: Location | None, create: bool, upgrade: bool = True) -> Database:
    """None means `MIEN_GALLERY` or, failing that, a file in the user's data folder.

    Without `upgrade`, an older format is left as it is.
    """
    prepare = migrate if upgrade else format_of
    if location is None:
        location = os.environ.get("MIEN_GALLERY") or data_folder() / "gallery.db"
    text = os.fspath(location)
    if text.startswith(("postgresql://", "postgres://")):
        with needs_extra("postgres"):
            from mien.store.postgres import Postgres
        return Postgres(text, create, prepare)
    if is_url(text) or "password=" in text or text in ("", ":memory:"):
        raise StoreError("a gallery is a file's path, or a URL that starts with postgresql://")
    return SQLite(Path(text).expanduser(), create, prepare)
