"""Faces in video: decoding, tracking, and one event for each visit."""

from mien.video.visits import Visit
from mien.video.watching import watch

__all__ = ["Visit", "watch"]
