"""CompreFace's routes that look at pictures and embeddings."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from mien.gallery import Candidate, Gallery
from mien.matching.search import SHORTLIST
from mien.records import Record
from mien.results import Encodings, Match, Verdict
from mien.server.compreface.protocol import (
    Options,
    encodings_from,
    finding,
    new_router,
    read_files,
    similarity,
    takes_files,
)
from mien.server.problems import Problem
from mien.server.workers import Workers

MAX_EMBEDDINGS = 1000
MAX_SHORTLIST = 1000
NO_ONE = {"subject": "unknown", "similarity": 0.0}
"""Viseron reads the first subject without looking, so even an empty gallery offers one."""

Embedding = list[Annotated[float, Field(ge=-1e6, le=1e6)]]
Embeddings = Annotated[list[Embedding], Field(min_length=1, max_length=MAX_EMBEDDINGS)]
Given = Annotated[Options, Depends()]
Predictions = Annotated[int, Query(ge=1, description="The most subjects to report for each face.")]


class EmbeddingList(BaseModel):
    embeddings: Embeddings


class EmbeddingPairs(BaseModel):
    source: Embedding
    targets: Embeddings


def recognition_routes(gallery: Gallery, on_worker: Workers) -> APIRouter:
    router, engine = new_router(), gallery.engine

    @on_worker
    def answer(options: Options, work: Callable[[], list[Record]]) -> Response:
        start = time.perf_counter()
        return JSONResponse(options.reply(engine, work(), time.perf_counter() - start))

    def stored(image_id: UUID, problem: Problem) -> tuple[str, Encodings]:
        with finding(image_id, problem):
            return gallery.stored_face(image_id.int)

    def closest(queries: Encodings, people: int) -> list[list[Candidate]]:
        return gallery.candidates(queries, min(SHORTLIST * people, MAX_SHORTLIST))

    def compared(source: Encodings, options: Options, data: bytes, field: str) -> list[Record]:
        faces = options.faces(engine, data, field)
        verdicts = engine.matcher.judge(source, Encodings.of(faces))
        return [options.describe(f) | {"similarity": similarity(v)} for f, v in zip(faces, verdicts, strict=True)]

    @router.post("/recognition/recognize", openapi_extra=takes_files("file"))
    async def recognize(
        request: Request, options: Given, prediction_count: Predictions = 1, detect_faces: bool = True
    ) -> Any:
        (data,) = await read_files(request, "file")

        def work() -> list[Record]:
            # A face that the client has cut out still has to be found, since landmarks align it.
            asked = options if detect_faces else replace(options, limit=1, det_prob_threshold=0)
            matches = gallery.match(asked.faces(engine, data))
            shortlists = closest(Encodings.of([match.face for match in matches]), prediction_count)
            return [
                options.describe(match.face) | {"subjects": _subjects(shortlist, prediction_count, match)}
                for match, shortlist in zip(matches, shortlists, strict=True)
            ]

        return await answer(options, work)

    @router.post("/detection/detect", openapi_extra=takes_files("file"))
    async def detect(request: Request, options: Given) -> Any:
        (data,) = await read_files(request, "file")
        return await answer(options, lambda: [options.describe(face) for face in options.faces(engine, data)])

    @router.post("/verification/verify", openapi_extra=takes_files("source_image", "target_image"))
    async def verify(request: Request, options: Given) -> Any:
        source, target = await read_files(request, "source_image", "target_image")

        def work() -> list[Record]:
            face = options.only_face(engine, source, "source_image")
            matches = compared(face.encodings, options, target, "target_image")
            return [{"source_image_face": options.describe(face), "face_matches": matches}]

        return await answer(options, work)

    @router.post("/recognition/faces/{image_id}/verify", openapi_extra=takes_files("file"))
    async def verify_stored(request: Request, image_id: UUID, options: Given) -> Any:
        (data,) = await read_files(request, "file")

        def work() -> list[Record]:
            name, source = stored(image_id, Problem.unknown_picture)
            return [record | {"subject": name} for record in compared(source, options, data, "file")]

        return await answer(options, work)

    @router.post("/recognition/embeddings/recognize")
    @on_worker
    def recognize_embeddings(body: EmbeddingList, prediction_count: Predictions = 1) -> Record:
        shortlists = closest(encodings_from(body.embeddings, engine.encoder.dimensions), prediction_count)
        pairs = zip(body.embeddings, shortlists, strict=True)
        return {"result": [{"embedding": e, "similarities": _subjects(s, prediction_count)} for e, s in pairs]}

    @router.post("/recognition/embeddings/faces/{image_id}/verify")
    @on_worker
    def verify_embeddings_with_stored(image_id: UUID, body: EmbeddingList) -> Record:
        targets = encodings_from(body.embeddings, engine.encoder.dimensions)
        return _scored(body.embeddings, engine.matcher.judge(stored(image_id, Problem.unknown_embedding)[1], targets))

    @router.post("/verification/embeddings/verify")
    @on_worker
    def verify_embeddings(body: EmbeddingPairs) -> Record:
        source, targets = (encodings_from(each, engine.encoder.dimensions) for each in ([body.source], body.targets))
        return _scored(body.targets, engine.matcher.judge(source, targets))

    return router


def _subjects(shortlist: list[Candidate], count: int, match: Match | None = None) -> list[Record]:
    """The closest people. With `match`, only its name scores as one, so that a name goes to one face of a picture."""
    scores: dict[str, float] = {}
    for candidate in shortlist:
        matched = None if match is None else candidate.name == match.name and candidate.verdict.decision == "same"
        scores[candidate.name] = max(scores.get(candidate.name, 0), similarity(candidate.verdict, matched))
    ranked = sorted(scores.items(), key=lambda pair: -pair[1])[:count]
    return [{"subject": name, "similarity": score} for name, score in ranked] or [NO_ONE]


def _scored(embeddings: list[list[float]], verdicts: list[Verdict]) -> Record:
    pairs = zip(embeddings, verdicts, strict=True)
    return {"result": [{"embedding": embedding, "similarity": similarity(verdict)} for embedding, verdict in pairs]}
