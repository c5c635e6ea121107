"""Bringing a library's cache up to date with its folder."""

import io
import time
from collections import defaultdict
from pathlib import Path

from PIL import Image

from mien.engine import Engine
from mien.errors import MienError
from mien.files import picture_files
from mien.library.cache import Cache, content_of, stamp_of, status_of
from mien.packs.manifest import Pack
from mien.packs.roles import encoder_key, roles_on
from mien.packs.sources import load_pack
from mien.progress import with_progress
from mien.results import Face

THUMBNAIL_SIDE = 80
SECONDS_PER_COMMIT = 2.0


def photos_in(folder: Path) -> dict[str, str]:
    """The status of each photo, by its path from the folder."""
    if not folder.is_dir():
        raise MienError(f"{folder}: {'is not a folder' if folder.exists() else 'no such folder'}")
    # An empty folder may be a disk that is not mounted, which is no reason to empty the cache.
    return {str(path.relative_to(folder)): status_of(path) for path in picture_files(folder, required=True)}


def refresh(cache: Cache, folder: Path, photos: dict[str, str], engine: Engine) -> tuple[int, list[MienError]]:
    """Read the photos that are new or changed. Returns how many were read, and the errors of those that were not."""
    cache.use_networks(networks_of(engine.pack))
    due = _carry_over(cache, folder, photos)

    errors, batch, saved = [], [], time.monotonic()
    results = with_progress(engine.detect_many([folder / path for path in due]), "Reading photos", len(due))
    try:
        for path, faces in zip(due, results, strict=True):
            if isinstance(faces, MienError):
                # The error's traceback would keep the file's bytes in memory.
                errors.append(type(faces)(str(faces)))
                continue
            # The status is the one from before the reading, so that a change since then shows next time.
            stamp = photos[path] + stamp_of(folder / path).rpartition(" ")[2]
            batch.append((path, stamp, [(face, _thumbnail(face)) for face in faces]))
            if time.monotonic() - saved > SECONDS_PER_COMMIT:
                cache.add(batch)
                batch, saved = [], time.monotonic()
    finally:
        cache.add(batch)
    return len(due) - len(errors), errors


def _carry_over(cache: Cache, folder: Path, photos: dict[str, str]) -> list[str]:
    """Keep the photos that are unchanged, wherever they now are, and forget the rest. Returns the paths to read."""
    known = cache.stamps()
    doubtful = [path for path, status in photos.items() if not (status and known.get(path, "").startswith(status))]
    stale = known.keys() - (photos.keys() - set(doubtful))
    by_content = defaultdict(list)
    for path in sorted(stale, reverse=True):
        by_content[content_of(known[path])].append(path)
    sizes_and_times = {content[:2] for content in by_content if content}
    moved, due = {}, []
    # A photo that has stayed in its place comes before a new link to it.
    for path in sorted(doubtful, key=lambda path: path not in known):
        stamp = stamp_of(folder / path) if content_of(photos[path]) in sizes_and_times else ""
        if stamp and (earlier := by_content[content_of(stamp)]):
            moved[earlier.pop()] = path, stamp
        else:
            due.append(path)
    cache.forget(stale - moved.keys())
    if moved:
        cache.move(moved)
    return sorted(due)


def networks_of(pack: Pack) -> str:
    """Differs between packs that would find or encode faces differently."""
    finder = pack if "detector" in pack.files else load_pack("builtin")
    detector = [finder.files[role].sha256 for role in roles_on("detector") if role in finder.files]
    return " ".join([encoder_key(pack), *detector])


def _thumbnail(face: Face) -> bytes:
    file = io.BytesIO()
    Image.fromarray(face.crop).resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE)).save(file, "JPEG", quality=80)
    return file.getvalue()
