"""Results as JSON-ready dictionaries: the same on the command line, in events and over HTTP."""

from typing import Any

from mien.results import Face, Match, Verdict

Record = dict[str, Any]


def face_record(face: Face, *, embedding: bool = False) -> Record:
    record = {
        "box": face.box.astype(float).round(1).tolist(),
        "landmarks": face.landmarks.astype(float).round(1).tolist(),
        "score": round(float(face.score), 4),
        "quality": round(float(face.quality), 4),
    }
    return record | {"embedding": face.embedding.tolist()} if embedding else record


def verdict_record(verdict: Verdict) -> Record:
    return {
        "decision": verdict.decision,
        "similarity": round(float(verdict.similarity), 4),
        "distance": round(float(verdict.distance), 4),
        "threshold": round(float(verdict.threshold), 4),
    }


def match_record(match: Match) -> Record:
    return {"name": match.name} | verdict_record(match) | face_record(match.face)


def caption(match: Match) -> str:
    """Who a face is, in words."""
    return match.name or ("unsure" if match.decision == "unsure" else "not recognised")
