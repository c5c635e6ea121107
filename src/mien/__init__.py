"""Face verification (1:1) and recognition (1:K) from one photo a person."""

from mien.engine import Engine
from mien.errors import AmbiguousFaceError, GalleryError, MienError, NoFaceError, PackError, PictureError
from mien.gallery import Gallery
from mien.library import cluster
from mien.matching.decisions import Policy
from mien.results import Face, Match, Verdict
from mien.video import watch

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
