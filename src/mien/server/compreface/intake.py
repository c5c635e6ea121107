"""Taking requests in as CompreFace does, which forgives much. Only a request that erases or merges must be exact."""

import base64
import json
from contextlib import suppress
from functools import partial
from typing import Any

from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.types import ASGIApp, Receive, Scope, Send

from mien.errors import PictureError
from mien.server.intake import Route, Sent
from mien.server.problems import COMPREFACE, Problem, Refusal, route_path
from mien.server.spooling import Fields, temporary_file

_DESTRUCTIVE = ("PUT", "DELETE")


class ComprefaceRoute(Route):
    """Parameters may be form fields, an empty one means its default, and pictures may be base64 in JSON."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._pictures = [] if self.takes_json else self.body_names
        if self._pictures:
            properties = {name: {"type": "string", "format": "byte"} for name in self._pictures}
            schema = {"type": "object", "required": self._pictures, "properties": properties}
            self.openapi_extra = {"requestBody": {"content": {"application/json": {"schema": schema}}}}

    async def admit(self, method: str, sent: Sent) -> None:
        sent.query += [(name, value) for name, value in sent.form if isinstance(value, str)]
        sent.form = [(name, value) for name, value in sent.form if not isinstance(value, str)]
        if method in _DESTRUCTIVE:
            # Its SDK does not escape names, so deleting "Tom&Jerry" or "Tom?" must not be taken to mean Tom.
            await super().admit(method, sent)
        sent.query = [(name, value) for name, value in sent.query if value or name == "subject"]
        if self._pictures and sent.body.size:
            async with sent.workers.budget.share(sent.body.memory_needed, "the body"):
                sent.form = await sent.workers.run(partial(_from_base64, sent, self._pictures))
        files = dict(sent.form)
        for name in self._pictures:
            if not isinstance(file := files.get(name), UploadFile):
                raise Refusal(Problem.missing_file, f"{name}: is required, as an uploaded file or as base64 in JSON")
            file.filename = name  # For messages: the SDK calls every upload image.jpg.

    async def admit_json(self, request: Request) -> None:
        """Unknown fields are ignored: the SDK sends one when it renames."""


def with_trailing_slashes(app: ASGIApp) -> ASGIApp:
    """Middleware. A path may end in a slash, except where that could be an empty name: `DELETE subjects/`."""

    async def trimmed(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["method"] not in _DESTRUCTIVE and route_path(scope).startswith(COMPREFACE):
            scope["path"] = scope["path"].removesuffix("/")
        await app(scope, receive, send)

    return trimmed


def _from_base64(sent: Sent, names: list[str]) -> Fields:
    try:
        body = json.load(sent.body.file)
    except (ValueError, RecursionError):
        raise Refusal(Problem.invalid, "the body is neither a form nor valid JSON") from None
    files: Fields = []
    for name in names:
        if isinstance(body, dict) and (text := body.get(name)) is not None:
            file = temporary_file(sent.cleanup)
            files.append((name, UploadFile(file, size=file.write(_decoded(name, text)))))
    return files


def _decoded(name: str, text: object) -> bytes:
    if isinstance(text, str):
        with suppress(ValueError):
            # Encoders wrap their lines, and browsers put "data:image/jpeg;base64," first.
            letters = text.encode("ascii").rpartition(b";base64,")[2].translate(None, b" \t\r\n")
            return base64.b64decode(letters, validate=True)
    raise PictureError(f"{name}: is not base64")
