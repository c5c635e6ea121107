"""Every error that mien raises on purpose. Each message is one line that names the input and the cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class MienError(Exception):
    """Base of all of mien's errors."""


class PictureError(MienError):
    """A picture is missing, unreadable, of the wrong form or past a limit."""


class NoFaceError(MienError):
    """A face was needed and the picture has none."""


class AmbiguousFaceError(MienError):
    """One face was needed and the picture has several of nearly the same size."""


class PackError(MienError):
    """A pack is missing, damaged, or lacks what the call needs."""


class GalleryError(MienError):
    """A gallery cannot be opened, or refuses a change."""


class StoreError(GalleryError):
    """A gallery's file or database cannot be read or written."""


class UnavailableError(StoreError):
    """The database is down, or the file is locked, gone or being replaced. The same call may work later."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional part, so that a missing library gives the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MienError(
            f"this needs the '{extra}' extra ({error.name} is not installed): "
            f'in mien\'s source folder, run pip install ".[{extra}]"'
        ) from error
