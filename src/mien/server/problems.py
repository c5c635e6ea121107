"""Every failure as JSON that names its cause, in the form of whichever protocol was spoken."""

import logging
from collections.abc import Mapping
from enum import Enum
from typing import Self

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Scope
from typing_extensions import TypedDict

from mien.errors import AmbiguousFaceError, MienError, NoFaceError, PackError, PictureError
from mien.gallery import Gallery
from mien.gallery.errors import BadNameError, ConflictError, NotEnrolledError, PoorFaceError, StoreError, StrangerError

COMPREFACE = "/api/v1"

log = logging.getLogger("mien.server")


class Problem(Enum):
    """Each has mien's HTTP status, then CompreFace's status and error code."""

    statuses: tuple[int, ...]

    def __new__(cls, *statuses: int) -> Self:
        # Members with equal values would be one member, so each is numbered instead.
        member = object.__new__(cls)
        member._value_, member.statuses = len(cls.__members__), statuses
        return member

    no_key = 401, 400, 20
    wrong_key = 401, 404, 10
    missing = 422, 400, 33
    missing_file = 422, 400, 34
    invalid = 422, 400, 26
    bad_request = 400, 400, 26
    bad_picture = 422, 400, 21
    no_face = 422, 400, 28
    poor_face = 422, 400, 28
    several_faces = 422, 400, 31
    not_enrolled = 404, 404, 42
    unknown_picture = 404, 404, 11
    unknown_embedding = 404, 404, 44
    conflict = 409, 400, 43
    not_this_person = 409, 400, 43
    no_route = 404, 404, 0
    wrong_method = 405, 405, 0
    too_slow = 408, 408, 0
    too_large = 413, 413, 21
    not_in_pack = 409, 409, 0
    busy = 503, 503, 0
    gallery_unavailable = 503, 503, 0
    internal = 500, 500, 0


_OF_ERROR = {
    PictureError: Problem.bad_picture,
    NoFaceError: Problem.no_face,
    AmbiguousFaceError: Problem.several_faces,
    PackError: Problem.not_in_pack,
    BadNameError: Problem.invalid,
    NotEnrolledError: Problem.not_enrolled,
    PoorFaceError: Problem.poor_face,
    StrangerError: Problem.not_this_person,
    ConflictError: Problem.conflict,
    StoreError: Problem.gallery_unavailable,
}
_OF_STATUS = {404: Problem.no_route, 405: Problem.wrong_method}


class Failure(TypedDict):
    error: str
    message: str


class ComprefaceFailure(TypedDict):
    message: str
    code: int


class Refusal(HTTPException):
    def __init__(self, problem: Problem, message: str) -> None:
        super().__init__(problem.statuses[0], message)
        self.problem = problem


def check_gallery(gallery: Gallery) -> None:
    """For routes that need no key, so the message does not say where the gallery is."""
    try:
        gallery.totals()
    except StoreError:
        raise Refusal(Problem.gallery_unavailable, "the gallery does not answer") from None


def route_path(scope: Scope) -> str:
    return scope["path"].removeprefix(scope.get("root_path", ""))


def reply(scope: Scope, problem: Problem, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    status, compreface_status, code = problem.statuses
    message = message.encode(errors="backslashreplace").decode()
    headers = {**(headers or {}), **{401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}.get(status, {})}
    if route_path(scope).startswith(COMPREFACE):
        return JSONResponse(ComprefaceFailure(message=message, code=code), compreface_status, headers)
    return JSONResponse(Failure(error=problem.name, message=message), status, headers)


def explain_failures(app: FastAPI) -> None:
    @app.exception_handler(MienError)
    async def refused_by_mien(request: Request, error: MienError) -> JSONResponse:
        if isinstance(error, StoreError):
            log.error("%s", error)
        problem = next((problem for kind, problem in _OF_ERROR.items() if isinstance(error, kind)), Problem.invalid)
        return reply(request.scope, problem, str(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        # FastAPI's own reply would repeat the input, which may be a whole picture.
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"][1:])) or "the body"
        cause = "must be an uploaded file, not a path, URL or text" if "UploadFile" in first["msg"] else first["msg"]
        return reply(
            request.scope, Problem.missing if first["type"] == "missing" else Problem.invalid, f"{field}: {cause}"
        )

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> JSONResponse:
        problem = (
            error.problem if isinstance(error, Refusal) else _OF_STATUS.get(error.status_code, Problem.bad_request)
        )
        return reply(request.scope, problem, error.detail, error.headers)

    @app.exception_handler(ClientDisconnect)
    async def gone(request: Request, _: ClientDisconnect) -> JSONResponse:
        return reply(request.scope, Problem.bad_request, "the upload was cut short")

    @app.exception_handler(Exception)
    async def crashed(request: Request, _: Exception) -> JSONResponse:
        return reply(request.scope, Problem.internal, "the server met a fault; its log says more")
