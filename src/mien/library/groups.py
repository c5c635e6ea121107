"""The frozen values that `cluster` returns."""

from dataclasses import dataclass, field
from pathlib import Path

from mien.arrays import Floats
from mien.errors import MienError
from mien.records import Record


@dataclass(frozen=True, eq=False, slots=True)
class PhotoFace:
    """A face in one of a library's photos."""

    path: Path
    box: Floats
    quality: float
    id: int = field(repr=False)
    """Its row in the library's cache."""


@dataclass(frozen=True, eq=False)
class Group:
    """One person."""

    number: int
    """Stays the same from run to run, and never passes to another person."""
    name: str | None
    """None unless the person is enrolled."""
    faces: tuple[PhotoFace, ...]
    """One a photo, the most typical first."""

    @property
    def photos(self) -> list[Path]:
        return [face.path for face in self.faces]


@dataclass(frozen=True, eq=False)
class Library:
    folder: Path
    groups: tuple[Group, ...]
    """The largest first. Someone who is in one photo only is a group of one."""
    ungrouped: tuple[PhotoFace, ...]
    """Faces that match no group and are too poor to start one."""
    photos: int
    read: int
    """How many of the photos were new or changed."""
    errors: tuple[MienError, ...]
    """One for each file that could not be read."""
    cache: Path

    @property
    def people(self) -> tuple[Group, ...]:
        """The groups that have a name or several photos."""
        return tuple(group for group in self.groups if group.name or len(group.faces) > 1)

    @property
    def singles(self) -> tuple[Group, ...]:
        """The other groups. In a family's photos most of them are passers-by."""
        return tuple(group for group in self.groups if not group.name and len(group.faces) == 1)


def group_record(group: Group | tuple[PhotoFace, ...]) -> Record:
    """A group or, with neither number nor name, the faces that are in none."""
    number, name, faces = (group.number, group.name, group.faces) if isinstance(group, Group) else (None, None, group)
    return {
        "group": number,
        "name": name,
        "faces": [
            {"path": str(face.path), "box": face.box.astype(float).round(1).tolist(), "quality": round(face.quality, 4)}
            for face in faces
        ],
    }
