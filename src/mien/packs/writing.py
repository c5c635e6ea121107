"""Making a new pack. It appears whole or not at all, and never replaces another."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mien.errors import PackError
from mien.packs.manifest import MANIFEST, FileSpec, Pack, Preprocessing, sha256


@dataclass(frozen=True)
class NewFile:
    """A file's bytes and its entry in the manifest."""

    spec: FileSpec
    data: bytes


def new_file(
    file: str, data: bytes, *, kind: str, licence: str, training_data: str, preprocessing: Preprocessing | None = None
) -> NewFile:
    return NewFile(FileSpec(file, sha256(data), kind, licence, training_data, preprocessing), data)


def files_of(pack: Pack, *roles: str) -> dict[str, NewFile]:
    """Those of `roles` that `pack` has (or all its files), ready to go into another pack."""
    return {
        role: NewFile(replace(spec, file=Path(spec.file).name), pack.read(role))
        for role, spec in pack.files.items()
        if not roles or role in roles
    }


def check_free(folder: Path) -> None:
    """Call this before long work whose result goes to `folder`."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise PackError(f"{folder}: already exists, and a pack never replaces another; choose a new folder")


def write_pack(folder: Path, description: str, files: Mapping[str, NewFile], calibration: Mapping[str, Any]) -> Pack:
    check_free(folder)
    pack = Pack(folder, folder.name, description, {role: new.spec for role, new in files.items()}, calibration)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".pack-", dir=folder.parent) as scratch:
            draft = Path(scratch) / folder.name
            draft.mkdir()
            for new in files.values():
                (draft / new.spec.file).write_bytes(new.data)
            (draft / MANIFEST).write_text(pack.manifest(), encoding="utf-8")
            if folder.exists():
                folder.rmdir()
            draft.rename(folder)
    except OSError as error:
        raise PackError(f"{folder}: cannot write the pack ({error.strerror})") from error
    return pack


@contextmanager
def draft_pack(files: Mapping[str, NewFile]) -> Iterator[Pack]:
    """An uncalibrated pack of these files, for as long as the block lasts."""
    with tempfile.TemporaryDirectory() as scratch:
        yield write_pack(Path(scratch) / "draft", "", files, {})
