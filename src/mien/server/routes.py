"""mien's own API. Names travel in queries and bodies, since a path cannot hold one such as `..` or `a/b`."""

import io
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, File, Form, Query, Response, UploadFile
from PIL import Image
from pydantic import BaseModel, Field

from mien.gallery import Enrolment, Gallery, Person
from mien.gallery.names import clean_name
from mien.records import ComparisonRecord, FaceRecord, MatchRecord, comparison_record, face_record, match_record
from mien.server.intake import Upload
from mien.server.problems import Problem, Refusal
from mien.server.workers import Workers, uploaded
from mien.vision.normalisation import generated_png

PREVIEW_SIDE = 2400

FaceIndex = Annotated[int | None, Form(ge=0, description="Which face is meant, counted from 0, largest first.")]


@dataclass
class Detection:
    """A picture's size as displayed, and its faces, largest first."""

    width: int
    height: int
    faces: list[FaceRecord]


@dataclass
class Identification:
    """A picture's size as displayed, and who its faces are, largest first."""

    width: int
    height: int
    faces: list[MatchRecord]


@dataclass
class People:
    total: int
    people: list[Person]


@dataclass
class Erased:
    name: str
    faces: int


class Renaming(BaseModel):
    name: str = Field(description="The new name.")
    merge: bool = Field(False, description="If the new name is taken, make the two people one.")


def add_picture_routes(router: APIRouter, gallery: Gallery, on_worker: Workers) -> None:
    engine = gallery.engine

    @router.post("/detect")
    @on_worker
    def detect(file: Upload, embeddings: bool = False) -> Detection:
        """Find every face."""
        picture = uploaded(file)
        faces = [face_record(face, embedding=embeddings) for face in engine.detect(picture)]
        return Detection(picture.width, picture.height, faces)

    @router.post("/identify")
    @on_worker
    def identify(file: Upload) -> Identification:
        """Name the enrolled people in a picture."""
        picture = uploaded(file)
        return Identification(
            picture.width, picture.height, [match_record(match) for match in gallery.identify(picture)]
        )

    @router.post("/verify")
    @on_worker
    def verify(
        file: Upload,
        other: Annotated[UploadFile | None, File(description="A second picture.")] = None,
        name: Annotated[str | None, Form(description="An enrolled person, in place of a second picture.")] = None,
        face: FaceIndex = None,
        other_face: FaceIndex = None,
    ) -> ComparisonRecord:
        """Whether two pictures show the same person, or one shows the person named."""
        if other is not None and name is None:
            a, b = engine.main_face(uploaded(file), face), engine.main_face(uploaded(other), other_face)
            return comparison_record(engine.verify(a, b), a, b)
        if other is None and other_face is None and name is not None:
            a = engine.main_face(uploaded(file), face)
            return comparison_record(gallery.verify(name, a), a, clean_name(name))
        raise Refusal(Problem.invalid, "send either a second picture as 'other', with any 'other_face', or a 'name'")

    @router.post("/normalize", **_gives("image/png"))
    @on_worker
    def normalize(file: Upload, face: FaceIndex = 0) -> Response:
        """A frontal, evenly lit, sharp face. It is a generated guess, as its metadata says."""
        pixels = engine.normalize(engine.main_face(uploaded(file), face))
        return Response(generated_png(pixels), media_type="image/png")

    @router.post("/preview", **_gives("image/jpeg"))
    @on_worker
    def preview(file: Upload) -> Response:
        """The picture as mien sees it, upright and as a small JPEG, for clients that cannot show its format."""
        picture, jpeg = uploaded(file), io.BytesIO()
        level = (max(picture.width, picture.height) // PREVIEW_SIDE).bit_length()
        Image.fromarray(picture.level(level)).save(jpeg, "JPEG", quality=88)
        return Response(jpeg.getvalue(), media_type="image/jpeg")


def add_people_routes(router: APIRouter, gallery: Gallery, on_worker: Workers) -> None:
    @router.get("/people")
    @on_worker
    def list_people(
        search: Annotated[str, Query(description="Part of a name, in any letter case.")] = "",
        offset: Annotated[int, Query(ge=0)] = 0,
        limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    ) -> People:
        """The enrolled people, by name."""
        part = clean_name(search).casefold() if search.strip() else ""
        found = [person for person in gallery.people() if part in person.name.casefold()]
        return People(len(found), found[offset : offset + limit])

    @router.post("/people", status_code=201)
    @on_worker
    def enroll(
        name: Annotated[str, Form()],
        file: Upload,
        face: FaceIndex = None,
        force: Annotated[
            bool, Form(description="Enrol even a face that is another name's, or not this one's.")
        ] = False,
    ) -> Enrolment:
        """Add a face to a new or known person. The reply comes once it is on disk."""
        return gallery.enroll(name, uploaded(file), force=force, face_index=face)

    @router.patch("/people")
    @on_worker
    def rename(name: str, to: Renaming) -> Person:
        """Rename a person, or merge them into another."""
        return gallery.rename(name, to.name, to.merge)

    @router.delete("/people")
    @on_worker
    def erase(name: str) -> Erased:
        """Erase a person: their name, pictures and embeddings."""
        return Erased(clean_name(name), gallery.remove(name))

    @router.get("/faces/{face_id}", **_gives("image/png"))
    @on_worker
    def stored_face(face_id: int) -> Response:
        """A stored face's aligned crop."""
        return Response(gallery.picture(face_id), media_type="image/png")

    @router.delete("/faces/{face_id}")
    @on_worker
    def erase_face(face_id: int) -> Erased:
        """Erase one stored face. The person stays."""
        return Erased(gallery.remove_face(face_id), 1)


def _gives(media_type: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}
