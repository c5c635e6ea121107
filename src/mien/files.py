"""Finding picture files, with the names that folders and lists give them, and writing a file safely."""

import itertools
import logging
import os
import re
import secrets
import unicodedata
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from mien.errors import MienError
from mien.tables import Row, find_header, read_rows

PathLike = str | os.PathLike[str]

PICTURE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".heic", ".heif", ".hif"}
    | {".tif", ".tiff", ".bmp", ".gif", ".pgm", ".ppm", ".pnm", ".jp2"}
)
UNREAD_SUFFIXES = frozenset(
    {".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw", ".psd", ".pdf"}
    | {".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".3gp", ".mpg", ".mpeg", ".wmv"}
)
"""Files that may show faces, so that passing over them is worth a warning."""
SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "#recycle", "$RECYCLE.BIN", "System Volume Information"})
NAME_HEADINGS = ("name", "fullname", "personname", "person", "subject", "identity", "label", "id")
PICTURE_HEADINGS = (
    *("path", "filepath", "imagepath", "photopath", "picturepath"),
    *("file", "filename", "imagefile", "photofile", "photo", "picture", "image", "img"),
)
SIGNATURE_BYTES = 65_536


class OutputKind(NamedTuple):
    """A kind of file that mien writes, and may write again in the same place."""

    name: str
    signature: bytes
    """A regular expression that matches the start of such a file, and of no file that anything else writes."""
    private: bool = True


def picture_files(paths: PathLike | Iterable[PathLike], *, required: bool = False) -> list[Path]:
    """The files given, and the pictures anywhere in the folders given, in order of name and each once.

    Hidden and system files in folders are passed over. A path that is missing or cannot be listed stays in the
    result, so that reading it names the cause. With `required`, finding nothing is an error.
    """
    given = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    found: list[Path] = []
    seen: set[object] = set()
    unread: Counter[str] = Counter()
    for path in given:
        if not os.path.isdir(path):  # noqa: PTH112 (never raises)
            found += [path] if _is_new(_file_identity(path), seen) else []
        else:
            found += sorted(_walk(path, seen, unread), key=lambda each: each.parts)
    places = ", ".join(map(str, given[:3])) + ", ..." * (len(given) > 3)
    if unread:
        counts = ", ".join(f"{count:,} {suffix}" for suffix, count in unread.most_common())
        logging.getLogger("mien").warning("%s: passed over files that are not read as pictures: %s", places, counts)
    if required and not found:
        raise MienError(f"{places}: holds no pictures")
    return found


def labelled_pictures(source: PathLike) -> list[tuple[str, Path]]:
    """(name, picture) pairs from a folder or a CSV file.

    In a folder, a subfolder's pictures take its name, and a loose picture takes its own. A CSV has a name and a
    path in each row; the paths start from the CSV's folder.
    """
    source = Path(source)
    if os.path.isdir(source):  # noqa: PTH112 (never raises)
        pairs = [(_name_in(source, path), path) for path in picture_files(source) if path != source]
    else:
        pairs = _listed_pictures(source)
    if not pairs:
        raise MienError(f"{source}: holds no pictures")
    return list(dict.fromkeys((unicodedata.normalize("NFC", name), path) for name, path in pairs))


def listed_path(cell: str, folder: Path) -> Path:
    """The file that a list in `folder` means, whichever system's slashes and Unicode form it was written with."""
    spellings = (cell, *(unicodedata.normalize(form, cell.replace("\\", "/")) for form in ("NFC", "NFD")))
    paths = [folder / os.path.expanduser(spelling) for spelling in spellings]  # noqa: PTH111 (never raises)
    return next(filter(os.path.exists, paths), paths[0])


def is_picture_name(name: str) -> bool:
    return Path(name).suffix.lower() in PICTURE_SUFFIXES


def cache_folder() -> Path:
    """Where mien keeps what it can make or fetch again: `MIEN_CACHE`, or else the user's cache folder."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("MIEN_CACHE") or user_cache_path("mien", appauthor=False))


def check_output(path: Path, kind: OutputKind | None = None) -> None:
    """The rule for every output: it replaces only an empty file, or one that mien wrote as the same `kind`."""
    if not os.path.lexists(path):
        return
    with _writing(path):
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(SIGNATURE_BYTES)
            if not start or (kind and re.match(kind.signature, start, re.DOTALL)):
                return
    reason = f"is not {kind.name} that mien wrote" if kind else "would be lost"
    raise MienError(f"{path}: already exists and {reason}; choose another name")


def write_output(path: Path, data: bytes, kind: OutputKind) -> None:
    """Write to a path that the user chose. Call `check_output` too before any long work."""
    check_output(path, kind)
    write_atomically(path.resolve() if os.path.islink(path) else path, data, private=kind.private)  # noqa: PTH114


def write_atomically(path: Path, data: bytes, *, private: bool = False) -> None:
    """Write one of mien's own files whole or not at all. Only its owner can read a `private` one."""
    draft = path.parent / f".{secrets.token_hex(8)}.part"
    with _writing(path):
        _make_folder_of(path)
        try:
            draft.touch(0o600 if private else 0o666, exist_ok=False)
            draft.write_bytes(data)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_new(path: Path, data: bytes) -> Path:
    """Write a private file that replaces no other. A name that is taken gets a number; the path used is returned."""
    with _writing(path):
        _make_folder_of(path)
        for number in itertools.count(1):
            free = path.with_stem(f"{path.stem}-{number}") if number > 1 else path
            with suppress(FileExistsError):
                free.touch(0o600, exist_ok=False)
                break
    try:
        write_atomically(free, data, private=True)
    except BaseException:
        free.unlink()
        raise
    return free


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MienError(f"{path}: cannot be written ({error.strerror})") from error


def _make_folder_of(path: Path) -> None:
    # `mkdir(parents=True)` recurses, and fails on a tree that is a thousand levels deep.
    for folder in reversed(list(itertools.takewhile(lambda each: not each.exists(), path.parents))):
        folder.mkdir(exist_ok=True)


def _walk(top: Path, seen: set[object], unread: Counter[str]) -> Iterator[Path]:
    """Links are followed last, so that a file that can be reached both ways keeps its real path."""
    waiting = deque([top])
    while waiting:
        path = waiting.popleft()
        if not os.path.isdir(path):  # noqa: PTH112 (never raises)
            if is_picture_name(path.name) and _is_new(_file_identity(path), seen):
                yield path
            continue
        if not _is_new(folder := _folder_identity(path), seen):
            continue
        try:
            with os.scandir(path) as listing:
                entries = [(each.name, each.is_symlink(), each.is_dir(follow_symlinks=False)) for each in listing]
        except OSError:
            yield path
            continue
        for name, is_link, is_folder in sorted(entries):
            if name.startswith(".") or name in SYSTEM_FOLDERS:
                continue
            entry = path / name
            if is_folder and not os.access(entry, os.F_OK):
                yield entry
            elif is_folder:
                waiting.appendleft(entry)
            elif entry.suffix.lower() in UNREAD_SUFFIXES:
                unread[entry.suffix.lower()] += 1
            elif is_link:
                waiting.append(entry)
            elif is_picture_name(name) and _is_new((folder, name), seen):
                yield entry


def _is_new(identity: object, seen: set[object]) -> bool:
    new = identity not in seen
    seen.add(identity)
    return new


def _folder_identity(folder: Path) -> object:
    status = folder.stat()
    # Some network file systems number no file.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(folder)


def _file_identity(path: Path) -> object:
    try:
        real = Path(os.path.realpath(path)) if path.is_symlink() else path
        return _folder_identity(real.parent), real.name
    except (OSError, ValueError):
        return path


def _name_in(folder: Path, path: Path) -> str:
    top, *below = path.relative_to(folder).parts
    return top if below else path.stem


def _listed_pictures(table: Path) -> list[tuple[str, Path]]:
    if is_picture_name(table.name):
        raise MienError(f"{table}: is a picture, where a folder or a CSV file is wanted")
    rows = read_rows(table)
    if not rows:
        return []
    columns, rows = find_header(rows, {"name": NAME_HEADINGS, "path": PICTURE_HEADINGS}) or _guess_columns(table, rows)
    pairs = []
    for line, cells in rows:
        name, path = (cells[columns[key]] if columns[key] < len(cells) else "" for key in ("name", "path"))
        if not name or not path:
            raise MienError(f"{table}, line {line}: has no {'picture' if name else 'name'}; fill it in or drop the row")
        pairs.append((name, listed_path(path, table.parent)))
    return pairs


def _guess_columns(table: Path, rows: list[Row]) -> tuple[dict[str, int], list[Row]]:
    """Without known headings, only a list of two columns is clear. It starts at the first row that has a picture."""
    for start, row in enumerate(rows):
        is_picture = [is_picture_name(cell) for cell in row.cells]
        if any(is_picture):
            if is_picture.count(False) == 1 and all(len(later.cells) <= 2 for later in rows[start:]):
                return {"name": is_picture.index(False), "path": is_picture.index(True)}, rows[start:]
            break
    raise MienError(f"{table}: cannot tell which columns to read; head them 'name' and 'path'")
