"""The frozen values that a gallery returns."""

from dataclasses import dataclass

from mien.results import Verdict


@dataclass(frozen=True)
class Person:
    name: str
    face_ids: tuple[int, ...]
    """The person's stored faces, oldest first. A gallery never uses an id twice."""


@dataclass(frozen=True)
class Enrolment:
    name: str
    face_id: int
    quality: float
    new: bool
    """False if the person had this very face already."""


@dataclass(frozen=True)
class Candidate:
    """A stored face, and the verdict on it against a face that was searched for."""

    name: str
    face_id: int
    verdict: Verdict


@dataclass(frozen=True)
class Totals:
    people: int
    faces: int
