"""Results as JSON: the same on the command line, in events and over HTTP, whose OpenAPI document reads these types."""

from typing import Any, NotRequired

from typing_extensions import TypedDict  # Before Python 3.12, pydantic cannot read the standard one.

from mien.results import Decision, Face, Flaw, Match, Verdict

Record = dict[str, Any]


class PoseRecord(TypedDict):
    """In degrees."""

    yaw: float
    pitch: float
    roll: float


class FaceRecord(TypedDict):
    """`box` is left, top, right and bottom, in pixels of the picture as displayed. `landmarks` are the eyes, the nose
    and the mouth's corners. `score` is how sure the detector is, and `quality` how much of the person the face shows;
    both run from 0 to 1. `index` is the face's number in its picture, largest first, and `others` counts the rest.
    """

    box: list[float]
    landmarks: list[list[float]]
    score: float
    quality: float
    pose: PoseRecord
    flaws: list[Flaw]
    index: int
    others: int
    embedding: NotRequired[list[float]]


class VerdictRecord(TypedDict):
    """`threshold` is the similarity that this pair needed to be "same". "unsure" is never a match."""

    decision: Decision
    similarity: float
    distance: float
    threshold: float


class NameRecord(TypedDict):
    name: str


class ComparisonRecord(VerdictRecord):
    """A verdict, and what was compared: a face from each picture, or a face and an enrolled person."""

    a: FaceRecord
    b: FaceRecord | NameRecord


class MatchRecord(VerdictRecord, FaceRecord):
    """A face, and the verdict on the closest enrolled person. `name` is null if the face is not recognised."""

    name: str | None


def face_record(face: Face, *, embedding: bool = False) -> FaceRecord:
    yaw, pitch, roll = (round(angle, 1) for angle in face.pose)
    record = FaceRecord(
        box=face.box.astype(float).round(1).tolist(),
        landmarks=face.landmarks.astype(float).round(1).tolist(),
        score=round(float(face.score), 4),
        quality=round(float(face.quality), 4),
        pose=PoseRecord(yaw=yaw, pitch=pitch, roll=roll),
        flaws=list(face.flaws),
        index=face.index,
        others=face.others,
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


def comparison_record(verdict: Verdict, a: Face, b: Face | str) -> ComparisonRecord:
    other = NameRecord(name=b) if isinstance(b, str) else face_record(b)
    return {**verdict_record(verdict), "a": face_record(a), "b": other}


def match_record(match: Match) -> MatchRecord:
    return {"name": match.name, **verdict_record(match), **face_record(match.face)}


def caption(match: Match) -> str:
    """Who a face is, in words."""
    return match.name or ("unsure" if match.decision == "unsure" else "not recognised")
