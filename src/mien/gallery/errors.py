"""The kinds of `GalleryError` that a caller may want to tell apart."""

from mien.errors import GalleryError, StoreError, UnavailableError

__all__ = [
    "BadNameError",
    "ConflictError",
    "NotEnrolledError",
    "PoorFaceError",
    "StoreError",
    "StrangerError",
    "UnavailableError",
]


class BadNameError(GalleryError):
    """A name is empty, too long or not plain text."""


class NotEnrolledError(GalleryError):
    """The gallery has no such person or face."""


class PoorFaceError(GalleryError):
    """A face shows too little of its person to enrol."""


class ConflictError(GalleryError):
    """A face belongs to another name, or a name to another person."""


class StrangerError(ConflictError):
    """A face is plainly not the person who has this name."""
