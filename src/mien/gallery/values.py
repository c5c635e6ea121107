"""The frozen values that a gallery returns."""

from dataclasses import dataclass

from mien.results import Verdict


@dataclass(frozen=True)
class Enrolment:
    name: str
    face_id: int
    quality: float
    new: bool
    """False if the person had this very face already."""
    moved_from: str | None = None
    """The name that a forced enrolment took this very face from."""


@dataclass(frozen=True)
class Candidate:
    """An enrolled person, and the verdict on them against a face that was searched for."""

    name: str
    person_id: int
    verdict: Verdict
