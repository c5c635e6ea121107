"""Results as JSON: the same on the command line, in events and over HTTP, whose OpenAPI document reads these types."""

from typing import Any, NotRequired

from typing_extensions import TypedDict  # Before Python 3.12, pydantic cannot read the standard one.

from mien.results import Decision, Face, Match, Verdict

Record = dict[str, Any]


class FaceRecord(TypedDict):
    """`box` is left, top, right and bottom, in pixels of the picture as displayed. `landmarks` are the eyes, the nose
    and the mouth's corners. `score` is how sure the detector is, and `quality` how much of the person the face shows;
    both run from 0 to 1.
    """

    box: list[float]
    landmarks: list[list[float]]
    score: float
    quality: float
    embedding: NotRequired[list[float]]


class VerdictRecord(TypedDict):
    """`threshold` is the similarity that this pair needed to be "same". "unsure" is never a match."""

    decision: Decision
    similarity: float
    distance: float
    threshold: float


class MatchRecord(VerdictRecord, FaceRecord):
    """A face, and the verdict on the closest enrolled person. `name` is null if the face is not recognised."""

    name: str | None


def face_record(face: Face, *, embedding: bool = False) -> FaceRecord:
    record = FaceRecord(
        box=face.box.astype(float).round(1).tolist(),
        landmarks=face.landmarks.astype(float).round(1).tolist(),
        score=round(float(face.score), 4),
        quality=round(float(face.quality), 4),
    )
    if embedding:
        record["embedding"] = face.embedding.tolist()
    return record


def verdict_record(verdict: Verdict) -> VerdictRecord:
    return VerdictRecord(
        decision=verdict.decision,
        similarity=round(float(verdict.similarity), 4),
        distance=round(float(verdict.distance), 4),
        threshold=round(float(verdict.threshold), 4),
    )


def match_record(match: Match) -> MatchRecord:
    return {"name": match.name, **verdict_record(match), **face_record(match.face)}


def caption(match: Match) -> str:
    """Who a face is, in words."""
    return match.name or ("unsure" if match.decision == "unsure" else "not recognised")
