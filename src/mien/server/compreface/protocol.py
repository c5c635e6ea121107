"""The options of CompreFace's routes, and how its clients expect faces and scores back."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Annotated
from uuid import UUID

import numpy as np
from fastapi import Query
from starlette.datastructures import UploadFile

from mien.arrays import unit
from mien.engine import Engine
from mien.errors import AmbiguousFaceError, NoFaceError
from mien.gallery.errors import NotEnrolledError
from mien.records import Record
from mien.results import Encodings, Face, Verdict
from mien.server.problems import Problem, Refusal
from mien.server.workers import uploaded

MATCH = 0.6
"""Where mien's own threshold lands. Double Take matches from 0.6."""
BEST_MISMATCH = 0.49
"""Viseron matches from 0.5, so whatever mien does not match stays below that."""
LEAST_PROBABILITY = 0.8
"""Clients ask for 0.8, so that is where the least sure face that mien reports lands."""


@dataclass
class Options:
    limit: Annotated[int, Query(ge=0, description="The most faces to report, largest first; 0 means all.")] = 0
    det_prob_threshold: Annotated[float, Query(ge=0, le=1)] = 0
    face_plugins: Annotated[str, Query(description="`landmarks` and `calculator`; others are ignored.")] = ""
    status: bool = False

    def __post_init__(self) -> None:
        self._start = time.perf_counter()

    def faces(self, engine: Engine, file: UploadFile) -> list[Face]:
        every = engine.detect(uploaded(file))
        found = [face for face in every if probability(face) >= self.det_prob_threshold]
        if not found:
            raise NoFaceError("No face is found in the given image")
        return found[: self.limit or None]

    def only_face(self, engine: Engine, file: UploadFile) -> Face:
        found = engine.usable(replace(self, limit=0).faces(engine, file))
        if len(found) > 1:
            raise AmbiguousFaceError(f"{file.filename}: has {len(found)} faces, where one is needed")
        return found[0]

    def describe(self, face: Face) -> Record:
        edges = zip(("x_min", "y_min", "x_max", "y_max"), map(round, face.box.tolist()), strict=True)
        record: Record = {"box": {"probability": probability(face), **dict(edges)}}
        if self._wants("landmarks"):
            record["landmarks"] = face.landmarks.round().astype(int).tolist()
        if self._wants("calculator"):
            # The protocol has no field for quality, and a poor face must not come back as a clear one.
            record["embedding"] = (face.embedding * max(face.quality, 1e-3)).tolist()
        return record

    def reply(self, engine: Engine, result: list[Record]) -> Record:
        if not self.status:
            return {"result": result}
        # mien times the whole of a request, and reports it under the first step.
        milliseconds = round(1000 * (time.perf_counter() - self._start), 1)
        timing = {"execution_time": {"detector": milliseconds, "calculator": 0.0}}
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
