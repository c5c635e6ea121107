"""Face verification (1:1) and recognition (1:K) from one photo a person."""

from importlib import import_module
from typing import TYPE_CHECKING

from mien.engine import Engine
from mien.errors import AmbiguousFaceError, GalleryError, MienError, NoFaceError, PackError, PictureError
from mien.gallery import Gallery
from mien.matching.decisions import Policy
from mien.results import Face, Match, Verdict

if TYPE_CHECKING:
    from mien.library import cluster
    from mien.video import watch

_LOADED_ON_USE = {"cluster": "mien.library", "watch": "mien.video"}

__all__ = [
    "AmbiguousFaceError",
    "Engine",
    "Face",
    "Gallery",
    "GalleryError",
    "Match",
    "MienError",
    "NoFaceError",
    "PackError",
    "PictureError",
    "Policy",
    "Verdict",
    "cluster",
    "watch",
]


def __getattr__(name: str) -> object:
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module 'mien' has no attribute '{name}'")
    return getattr(import_module(_LOADED_ON_USE[name]), name)
