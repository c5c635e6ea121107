"""A pack on disk: a folder of files, and the manifest that says what each one is."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from mien.errors import PackError

FORMAT = 1
MANIFEST = "pack.json"


@dataclass(frozen=True)
class Preprocessing:
    """The network takes floats (N, 3, H, W): (pixel - mean) / std, in this channel order."""

    channels: Literal["rgb", "bgr"] = "rgb"
    mean: float = 127.5
    std: float = 127.5


@dataclass(frozen=True)
class FileSpec:
    """One file of a pack."""

    file: str
    sha256: str
    kind: str
    """How to read the file's outputs, such as "yunet" or "mien" for a detector."""
    licence: str
    training_data: str
    preprocessing: Preprocessing | None = None
    """None where a network takes uint8 RGB (N, H, W, 3) as it is."""


@dataclass(frozen=True)
class Pack:
    """A loaded manifest. `files` maps a role, such as "encoder", to its file in `folder`."""

    folder: Path
    name: str
    description: str
    files: Mapping[str, FileSpec]
    calibration: Mapping[str, Any] = field(default_factory=dict)

    def spec(self, role: str) -> FileSpec:
        if role not in self.files:
            raise PackError(f"the pack '{self.name}' has no {role}")
        return self.files[role]

    def path(self, role: str) -> Path:
        return self.folder / self.spec(role).file

    def read(self, role: str) -> bytes:
        """The file's bytes, checked against the manifest's hash."""
        path = self.path(role)
        try:
            data = path.read_bytes()
        except OSError as error:
            raise PackError(f"{path}: the pack is damaged ({error.strerror})") from error
        if sha256(data) != self.spec(role).sha256:
            raise PackError(f"{path}: the pack is damaged (the file does not match its sha256 in {MANIFEST})")
        return data

    def manifest(self) -> str:
        body = {
            "format": FORMAT,
            "name": self.name,
            "description": self.description,
            "files": {role: asdict(spec) for role, spec in self.files.items()},
            "calibration": self.calibration,
        }
        return json.dumps(body, indent=2) + "\n"


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read_manifest(folder: Path) -> Pack:
    path = folder / MANIFEST
    try:
        body = json.loads(path.read_text(encoding="utf-8-sig"))
        if body["format"] > FORMAT:
            raise PackError(f"{path}: pack format {body['format']} is from a newer mien; this one reads up to {FORMAT}")
        files = {role: _file_spec(**entry) for role, entry in body["files"].items()}
        return Pack(folder, body["name"], body.get("description", ""), files, body.get("calibration", {}))
    except KeyError as error:
        raise PackError(f"{path}: the manifest lacks {error}") from error
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise PackError(f"{path}: not a readable pack manifest ({error})") from error


def _file_spec(preprocessing: dict[str, Any] | None = None, **fields: str) -> FileSpec:
    return FileSpec(**fields, preprocessing=None if preprocessing is None else Preprocessing(**preprocessing))
