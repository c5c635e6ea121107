"""Bringing a library's cache up to date with its folder."""

import io
import time
from pathlib import Path

from PIL import Image

from mien.engine import Engine
from mien.errors import MienError
from mien.files import picture_files
from mien.library.cache import Cache, stamp_of
from mien.packs.manifest import Pack
from mien.packs.roles import encoder_key, roles_on
from mien.packs.sources import load_pack
from mien.progress import with_progress
from mien.results import Face

THUMBNAIL_SIDE = 80
SECONDS_PER_COMMIT = 2.0


def photos_in(folder: Path) -> dict[str, str]:
    """The stamp of each photo, by its path from the folder."""
    if not folder.is_dir():
        raise MienError(f"{folder}: {'is not a folder' if folder.exists() else 'no such folder'}")
    # An empty folder may be a disk that is not mounted, which is no reason to empty the cache.
    return {str(path.relative_to(folder)): stamp_of(path) for path in picture_files(folder, required=True)}


def refresh(cache: Cache, folder: Path, photos: dict[str, str], engine: Engine) -> tuple[int, list[MienError]]:
    """Read the photos that are new or changed. Returns how many were read, and the errors of those that were not."""
    cache.use_networks(networks_of(engine.pack))
    known = cache.stamps()
    cache.forget(path for path, stamp in known.items() if photos.get(path) != stamp)
    due = [path for path, stamp in photos.items() if known.get(path) != stamp]

    errors, batch, saved = [], [], time.monotonic()
    results = with_progress(engine.detect_many([folder / path for path in due]), "Reading photos", len(due))
    try:
        for path, faces in zip(due, results, strict=True):
            if isinstance(faces, MienError):
                # The error's traceback would keep the file's bytes in memory.
                errors.append(type(faces)(str(faces)))
                continue
            batch.append((path, photos[path], [(face, _thumbnail(face)) for face in faces]))
            if time.monotonic() - saved > SECONDS_PER_COMMIT:
                cache.add(batch)
                batch, saved = [], time.monotonic()
    finally:
        cache.add(batch)
    return len(due) - len(errors), errors


def networks_of(pack: Pack) -> str:
    """Differs between packs that would find or encode faces differently."""
    finder = pack if "detector" in pack.files else load_pack("builtin")
    detector = [finder.files[role].sha256 for role in roles_on("detector") if role in finder.files]
    return " ".join([encoder_key(pack), *detector])


def _thumbnail(face: Face) -> bytes:
    file = io.BytesIO()
    Image.fromarray(face.crop).resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE)).save(file, "JPEG", quality=80)
    return file.getvalue()
