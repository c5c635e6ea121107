"""The key that every request needs."""

import os
import secrets
from pathlib import Path
from typing import NamedTuple

from mien.errors import MienError
from mien.files import write_atomically
from mien.store.locations import data_folder


class Key(NamedTuple):
    secret: str
    file: Path | None
    """Where it is kept, unless it came from the environment."""
    new: bool


def load_key() -> Key:
    """`MIEN_API_KEY`, or else this user's own key, which is made at the first start."""
    if secret := os.environ.get("MIEN_API_KEY", "").strip():
        return Key(secret, None, new=False)
    file = data_folder() / "api-key"
    try:
        if file.exists() and (secret := file.read_text(encoding="utf-8-sig").strip()):
            return Key(secret, file, new=False)
    except (OSError, UnicodeError) as error:
        raise MienError(f"{file}: the key cannot be read; delete the file, or set MIEN_API_KEY") from error
    secret = secrets.token_hex(24)
    write_atomically(file, f"{secret}\n".encode(), private=True)
    return Key(secret, file, new=True)
