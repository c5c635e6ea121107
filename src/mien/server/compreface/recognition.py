"""CompreFace's routes that look at pictures and embeddings."""

from dataclasses import replace
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Depends, Query, UploadFile
from pydantic import BaseModel, Field

from mien.gallery import Candidate, Gallery
from mien.matching.search import SHORTLIST
from mien.records import Record
from mien.results import Encodings, Match, Verdict
from mien.server.compreface.protocol import Options, encodings_from, finding, similarity
from mien.server.intake import Upload
from mien.server.problems import Problem
from mien.server.workers import Workers

MAX_EMBEDDINGS = 1000
MAX_SUBJECTS = 10_000
"""In one reply, over all its faces."""
NO_ONE = {"subject": "unknown", "similarity": 0.0}
"""Viseron reads the first subject without looking, so even an empty gallery offers one."""

# Without `fail_fast`, pydantic would describe each of millions of wrong numbers.
Embedding = Annotated[list[Annotated[float, Field(ge=-1e6, le=1e6)]], Field(fail_fast=True)]
Embeddings = Annotated[list[Embedding], Field(min_length=1, max_length=MAX_EMBEDDINGS)]
Given = Annotated[Options, Depends()]
Predictions = Annotated[int, Query(ge=1, description="The most subjects to report for each face.")]


class EmbeddingList(BaseModel):
    embeddings: Embeddings


class EmbeddingPairs(BaseModel):
    source: Embedding
    targets: Embeddings


def add_recognition_routes(router: APIRouter, gallery: Gallery, on_worker: Workers) -> None:
    engine = gallery.engine

    def stored(image_id: UUID, problem: Problem) -> tuple[str, Encodings]:
        with finding(image_id, problem):
            return gallery.stored_face(image_id.int)

    def compared(source: Encodings, options: Options, file: UploadFile) -> list[Record]:
        faces = options.faces(engine, file)
        verdicts = engine.matcher.judge(source, Encodings.of(faces))
        return [options.describe(f) | {"similarity": similarity(v)} for f, v in zip(faces, verdicts, strict=True)]

    @router.post("/recognition/recognize")
    @on_worker
    def recognize(file: Upload, options: Given, prediction_count: Predictions = 1, detect_faces: bool = True) -> Record:
        # A face that the client has cut out still has to be found, since landmarks align it.
        asked = options if detect_faces else replace(options, limit=1, det_prob_threshold=0)
        faces = asked.faces(engine, file)
        count = min(prediction_count, MAX_SUBJECTS // len(faces))
        results = [
            options.describe(match.face) | {"subjects": _subjects(candidates, count, match)}
            for match, candidates in gallery.search(faces, max(count, SHORTLIST))
        ]
        return options.reply(engine, results)

    @router.post("/detection/detect")
    @on_worker
    def detect(file: Upload, options: Given) -> Record:
        return options.reply(engine, [options.describe(face) for face in options.faces(engine, file)])

    @router.post("/verification/verify")
    @on_worker
    def verify(source_image: Upload, target_image: Upload, options: Given) -> Record:
        face = options.only_face(engine, source_image)
        matches = compared(face.encodings, options, target_image)
        return options.reply(engine, [{"source_image_face": options.describe(face), "face_matches": matches}])

    @router.post("/recognition/faces/{image_id}/verify")
    @on_worker
    def verify_stored(file: Upload, image_id: UUID, options: Given) -> Record:
        name, source = stored(image_id, Problem.unknown_picture)
        return options.reply(engine, [record | {"subject": name} for record in compared(source, options, file)])

    @router.post("/recognition/embeddings/recognize")
    @on_worker
    def recognize_embeddings(body: EmbeddingList, prediction_count: Predictions = 1) -> Record:
        queries = encodings_from(body.embeddings, engine.encoder.dimensions)
        count = min(prediction_count, MAX_SUBJECTS // len(body.embeddings))
        pairs = zip(body.embeddings, gallery.candidates(queries, max(count, SHORTLIST)), strict=True)
        return {"result": [{"embedding": e, "similarities": _subjects(people, count)} for e, people in pairs]}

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


def _subjects(candidates: list[Candidate], count: int, match: Match | None = None) -> list[Record]:
    """The closest people. With `match`, only its name scores as one, so that a name goes to one face of a picture."""
    scores = {
        each.name: similarity(each.verdict, None if match is None else each.name == match.name) for each in candidates
    }
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)[:count]
    return [{"subject": name, "similarity": scores[name]} for name in ranked] or [NO_ONE]


def _scored(embeddings: list[list[float]], verdicts: list[Verdict]) -> Record:
    pairs = zip(embeddings, verdicts, strict=True)
    return {"result": [{"embedding": embedding, "similarity": similarity(verdict)} for embedding, verdict in pairs]}
