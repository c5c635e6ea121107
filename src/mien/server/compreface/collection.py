"""CompreFace's routes that manage subjects and their stored faces. Subjects are found in any letter case."""

import math
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Body, Query, Response
from pydantic import BaseModel

from mien.gallery import Gallery, Person
from mien.records import Record
from mien.server.compreface.protocol import Options, finding
from mien.server.intake import Upload
from mien.server.problems import check_gallery
from mien.server.workers import Workers


class Subject(BaseModel):
    subject: str


def add_collection_routes(router: APIRouter, gallery: Gallery, on_worker: Workers) -> None:
    def spelt(subject: str) -> str:
        return gallery.spelling(subject) or subject

    def known(subject: str) -> list[Person]:
        name = gallery.spelling(subject)
        return [gallery.person(name)] if name else []

    @router.post("/recognition/faces", status_code=201)
    @on_worker
    def add_face(
        file: Upload,
        subject: str,
        det_prob_threshold: Annotated[float, Query(ge=0, le=1)] = 0,
        force: Annotated[bool, Query(description="mien's own: add even a face that another subject has.")] = False,
    ) -> Record:
        face = Options(det_prob_threshold=det_prob_threshold).only_face(gallery.engine, file)
        enrolment = gallery.enroll(spelt(subject), face, force=force, trust_name=True)
        return _face(enrolment.face_id, enrolment.name)

    @router.get("/recognition/faces")
    @on_worker
    def list_faces(
        page: Annotated[int, Query(ge=0)] = 0, size: Annotated[int, Query(ge=1)] = 20, subject: str = ""
    ) -> Record:
        people = known(subject) if subject else gallery.people()
        faces = sorted((face_id, person.name) for person in people for face_id in person.face_ids)
        return {
            "faces": [_face(*face) for face in faces[page * size : (page + 1) * size]],
            "page_number": page,
            "page_size": size,
            "total_pages": math.ceil(len(faces) / size),
            "total_elements": len(faces),
        }

    @router.delete("/recognition/faces")
    @router.delete("/recognition/faces/", include_in_schema=False)
    @on_worker
    def delete_faces_of(subject: str) -> Record:
        """CompreFace erases every face when the subject is left out. mien refuses."""
        return {"deleted": len(gallery.remove_faces(face for person in known(subject) for face in person.face_ids))}

    @router.post("/recognition/faces/delete")
    @on_worker
    def delete_faces(image_ids: Annotated[list[UUID], Body(max_length=10_000)]) -> list[Record]:
        return [_face(*face) for face in gallery.remove_faces(image_id.int for image_id in image_ids).items()]

    @router.delete("/recognition/faces/{image_id}")
    @on_worker
    def delete_face(image_id: UUID) -> Record:
        with finding(image_id):
            return _face(image_id.int, gallery.remove_face(image_id.int))

    # The guard checks the key that the second of these holds.
    @router.get("/recognition/faces/{image_id}/img", response_class=Response)
    @router.get("/static/{key}/images/{image_id}", include_in_schema=False)
    @on_worker
    def download_face(image_id: UUID) -> Response:
        with finding(image_id):
            return Response(gallery.picture(image_id.int), media_type="image/png")

    @router.get("/consistence/status", openapi_extra={"security": []})
    @on_worker
    def consistence() -> Record:
        """Clients ask this to see whether the server is up. Needs no key."""
        check_gallery(gallery)
        flags = {"demoFaceCollectionIsInconsistent": False, "dbIsInconsistent": False, "saveImagesToDB": True}
        return flags | {"status": "OK"}

    @router.get("/recognition/subjects")
    @on_worker
    def list_subjects() -> Record:
        return {"subjects": [person.name for person in gallery.people()]}

    @router.post("/recognition/subjects", status_code=201)
    @on_worker
    def add_subject(body: Subject) -> Record:
        return {"subject": gallery.add_person(spelt(body.subject)).name}

    @router.delete("/recognition/subjects")
    @on_worker
    def delete_subjects() -> Record:
        return {"deleted": gallery.clear()}

    @router.put("/recognition/subjects/{subject:path}")
    @on_worker
    def rename_subject(subject: str, body: Subject) -> Record:
        """If the new name is taken, the two subjects are merged."""
        old, taken = gallery.person(spelt(subject)).name, spelt(body.subject)
        return {"updated": gallery.rename(old, body.subject if taken == old else taken, merge=True).name != old}

    @router.delete("/recognition/subjects/{subject:path}")
    @on_worker
    def delete_subject(subject: str) -> Record:
        name = spelt(subject)
        gallery.remove(name)
        return {"subject": name}


def _face(face_id: int, name: str) -> Record:
    return {"image_id": str(UUID(int=face_id)), "subject": name}
