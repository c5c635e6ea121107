"""How CompreFace's clients send pictures, and how they expect faces and scores back."""

import base64
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any
from uuid import UUID

import numpy as np
from fastapi import APIRouter, Query, Request
from starlette.datastructures import UploadFile

from mien.arrays import unit
from mien.engine import Engine
from mien.errors import AmbiguousFaceError, NoFaceError, PictureError
from mien.gallery.errors import NotEnrolledError
from mien.records import Record
from mien.results import Encodings, Face, Verdict
from mien.server.problems import COMPREFACE, ComprefaceFailure, Problem, Refusal
from mien.vision.pictures import read_picture

MATCH = 0.6
"""Where mien's own threshold lands. Double Take matches from 0.6."""
BEST_MISMATCH = 0.49
"""Viseron matches from 0.5, so whatever mien does not match stays below that."""
LEAST_PROBABILITY = 0.8
"""Clients ask for 0.8, so that is where the least sure face that mien reports lands."""


def new_router() -> APIRouter:
    failure = {"model": ComprefaceFailure, "description": "Refused; the message names the cause."}
    return APIRouter(prefix=COMPREFACE, tags=["CompreFace"], responses={"4XX": failure, "503": failure})


@dataclass
class Options:
    limit: Annotated[int, Query(ge=0, description="The most faces to report, largest first; 0 means all.")] = 0
    det_prob_threshold: Annotated[float, Query(ge=0, le=1)] = 0
    face_plugins: Annotated[str, Query(description="`landmarks` and `calculator`; others are ignored.")] = ""
    status: bool = False

    def faces(self, engine: Engine, data: bytes, field: str = "file") -> list[Face]:
        every = engine.detect(read_picture(data, field))
        found = [face for face in every if probability(face) >= self.det_prob_threshold]
        if not found:
            raise NoFaceError("No face is found in the given image")
        return found[: self.limit or None]

    def only_face(self, engine: Engine, data: bytes, field: str = "file") -> Face:
        found = Options(det_prob_threshold=self.det_prob_threshold).faces(engine, data, field)
        if len(found) > 1:
            raise AmbiguousFaceError(f"{field}: has {len(found)} faces, where one is needed")
        return engine.main_face(found[0])

    def describe(self, face: Face) -> Record:
        edges = zip(("x_min", "y_min", "x_max", "y_max"), map(round, face.box.tolist()), strict=True)
        record: Record = {"box": {"probability": probability(face), **dict(edges)}}
        if self._wants("landmarks"):
            record["landmarks"] = face.landmarks.round().astype(int).tolist()
        if self._wants("calculator"):
            # The protocol has no field for quality, and a poor face must not come back as a clear one.
            record["embedding"] = (face.embedding * max(face.quality, 1e-3)).tolist()
        return record

    def reply(self, engine: Engine, result: list[Record], seconds: float) -> Record:
        if not self.status:
            return {"result": result}
        # mien times the whole of a request, and reports it under the first step.
        timing = {"execution_time": {"detector": round(1000 * seconds, 1), "calculator": 0.0}}
        versions = dict.fromkeys(("detector", "calculator"), f"mien.{engine.pack.name}")
        return {"result": [record | timing for record in result], "plugins_versions": versions}

    def _wants(self, plugin: str) -> bool:
        return plugin in map(str.strip, self.face_plugins.split(","))


def probability(face: Face) -> float:
    return round(LEAST_PROBABILITY + (1 - LEAST_PROBABILITY) * face.score, 5)


def similarity(verdict: Verdict, matched: bool | None = None) -> float:
    """A score on CompreFace's scale, from which its clients reach mien's decision. `matched` overrides that."""
    score, threshold = verdict.similarity, verdict.threshold
    if verdict.decision == "same" if matched is None else matched:
        shortfall = min(max((1 - score) / max(1 - threshold, 1e-6), 0), 1)
        return round(1 - (1 - MATCH) * shortfall**3, 5)
    return round(BEST_MISMATCH * min(max(score / max(threshold, 1e-6), 0), 1), 5)


@contextmanager
def finding(image_id: UUID, problem: Problem = Problem.unknown_picture) -> Iterator[None]:
    """An image id is a stored face's id, written as a UUID."""
    try:
        yield
    except NotEnrolledError:
        raise Refusal(problem, f"no stored face has the id {image_id}") from None


def encodings_from(embeddings: list[list[float]], dimensions: int) -> Encodings:
    """An embedding's length is its face's quality, as in `Options.describe`."""
    if any(len(embedding) != dimensions for embedding in embeddings):
        raise Refusal(Problem.invalid, f"an embedding must have {dimensions} numbers, as this server's do")
    vectors = np.array(embeddings, np.float32)
    lengths = np.linalg.norm(vectors, axis=1)
    if lengths.min() < 1e-6:
        raise Refusal(Problem.invalid, "an embedding cannot be all zeros")
    return Encodings(unit(vectors), np.minimum(lengths, np.float32(1)))


async def read_files(request: Request, *fields: str) -> list[bytes]:
    """Files sent as multipart, or as base64 in JSON under the same names."""
    if not request.headers.get("content-type", "").lower().startswith("application/json"):
        async with request.form() as form:
            return [await _upload(field, form.get(field)) for field in fields]
    try:
        body = json.loads(await request.body())
    except (ValueError, RecursionError):
        raise Refusal(Problem.invalid, "the body is not valid JSON") from None
    return [_decoded(field, body.get(field) if isinstance(body, dict) else None) for field in fields]


def takes_files(*fields: str) -> dict[str, Any]:
    """OpenAPI's account of a body that `read_files` reads."""
    forms = {"multipart/form-data": "binary", "application/json": "byte"}
    schemas = {kind: {field: {"type": "string", "format": form} for field in fields} for kind, form in forms.items()}
    content = {k: {"schema": {"type": "object", "required": list(fields), "properties": v}} for k, v in schemas.items()}
    return {"requestBody": {"required": True, "content": content}}


async def _upload(field: str, part: UploadFile | str | None) -> bytes:
    if not isinstance(part, UploadFile):
        raise Refusal(Problem.missing_file, f"{field}: is required, as an uploaded file")
    return await part.read()


def _decoded(field: str, text: object) -> bytes:
    if text is None:
        raise Refusal(Problem.missing_file, f"{field}: is required")
    try:
        # Encoders wrap their lines, and browsers put "data:image/jpeg;base64," first.
        return base64.b64decode("".join(str(text).rpartition(";base64,")[2].split()), validate=True)
    except ValueError:
        raise PictureError(f"{field}: is not base64") from None
