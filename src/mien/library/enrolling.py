"""Enrolling a group of a library by its number."""

import os
from pathlib import Path

from mien.errors import MienError
from mien.gallery import Gallery
from mien.gallery.values import Enrolment
from mien.library.cache import cache_file, content_of, open_cache, stamp_of
from mien.vision.pictures import read_picture

FACES_ENROLLED = 5


def enroll_group(
    folder: str | os.PathLike[str],
    number: int,
    name: str,
    gallery: Gallery,
    *,
    force: bool = False,
    cache: str | os.PathLike[str] | None = None,
) -> list[Enrolment]:
    """Enrol a few faces of the group that had this number when `cluster` last ran. Nothing is grouped anew."""
    folder = Path(folder)
    cache_path = Path(cache or cache_file(folder))
    if not cache_path.exists():
        raise MienError(f"{folder}: has not been grouped yet; run `mien cluster` on it first")
    with open_cache(cache_path) as store:
        shown = store.shown(number)
    if not shown:
        raise MienError(f"{folder}: had no group {number} when it was last grouped")
    unchanged = [face for face in shown if content_of(stamp_of(folder / face.path)) == content_of(face.stamp)]
    if not unchanged:
        raise MienError(f"{folder}: the photos of group {number} have changed or gone; run `mien cluster` again")

    # Spread over the more typical half: the very first are often one burst, and any mistakes come last.
    typical = unchanged[: (len(unchanged) + 1) // 2]
    chosen = typical[:: max(1, len(typical) // FACES_ENROLLED)][:FACES_ENROLLED]
    faces = [gallery.engine.faces_at(read_picture(folder / face.path), face.found)[0] for face in chosen]
    # The first face speaks for the group: if it is refused, no other is tried.
    try:
        first = gallery.enroll(name, faces[0], force=force)
    except MienError as error:
        raise type(error)(f"group {number}: {error}") from error
    others = gallery.enroll_many([(name, face) for face in faces[1:]], force=force)
    return [first, *(result for result in others if isinstance(result, Enrolment))]
