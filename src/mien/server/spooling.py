"""Bodies wait on disk: an upload until its turn comes, and a long reply until the client has taken it."""

import asyncio
from collections.abc import Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from tempfile import SpooledTemporaryFile, TemporaryFile
from typing import BinaryIO
from urllib.parse import parse_qsl

from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mien.server.budget import OVERHEAD
from mien.server.problems import Problem, Refusal

SMALL = 65_536
"""Bytes that may stay in memory: as many as the connection's own buffer holds."""

Fields = list[tuple[str, str | UploadFile]]


class Body(UploadFile):
    """A body that is no form, in a temporary file."""

    memory_needed = OVERHEAD
    """To parse it as JSON, at most."""

    async def write(self, data: bytes) -> None:
        # A character can take four bytes in the text and four in its string; each of these marks can start an object.
        self.memory_needed += 10 * len(data) + 200 * sum(map(data.count, b"[{,:"))
        await super().write(data)


class _FormParser(MultiPartParser):
    spool_max_size = SMALL

    def on_part_end(self) -> None:
        with utf8_only():  # Starlette would read other text as Latin-1.
            self._current_part.data.decode()
        super().on_part_end()


async def receive_body(request: Request, cleanup: AsyncExitStack) -> tuple[Fields, Body]:
    """A request's form fields or else its body, in files that last as long as `cleanup`."""
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    body = Body(temporary_file(cleanup), size=0)
    try:
        if kind == "multipart/form-data":
            parser = _FormParser(request.headers, request.stream(), max_files=4, max_fields=32, max_part_size=4096)
            form = await parser.parse()
            cleanup.push_async_callback(form.close)
            return form.multi_items(), body
        if kind == "application/x-www-form-urlencoded":
            text = b""
            async for chunk in request.stream():
                if len(text := text + chunk) > SMALL:
                    raise Refusal(Problem.invalid, "the form is too long; send pictures as multipart/form-data")
            return url_fields(text), body
        async for chunk in request.stream():
            await body.write(chunk)
        await body.seek(0)
        return [], body
    except (MultiPartException, FormParserError) as error:
        raise Refusal(Problem.bad_request, str(error)) from None
    except OSError as error:
        raise Refusal(Problem.busy, f"the upload cannot be kept in a temporary file ({error.strerror})") from None


def temporary_file(cleanup: AsyncExitStack) -> BinaryIO:
    return cleanup.enter_context(SpooledTemporaryFile(SMALL))  # type: ignore[return-value]


def url_fields(text: bytes) -> Fields:
    with utf8_only():
        return list(parse_qsl(text.decode(), keep_blank_values=True, errors="strict"))


@contextmanager
def utf8_only() -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise Refusal(Problem.invalid, "the request has text that is not UTF-8") from None


class RepliesFromDisk:
    """Middleware. Sent in one piece, a long reply would stay in memory for as long as a slow client takes."""

    def __init__(self, app: ASGIApp, silence_seconds: float) -> None:
        self._app, self._silence_seconds = app, silence_seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with ExitStack() as cleanup:
            kept = None

            async def send_or_keep(message: Message) -> None:
                nonlocal kept
                if len(message.get("body", b"")) <= SMALL or message.get("more_body"):
                    return await send(message)
                kept = cleanup.enter_context(TemporaryFile())
                kept.write(message["body"])
                kept.seek(0)

            await self._app(scope, receive, send_or_keep)
            if kept:
                with suppress(TimeoutError):
                    while chunk := kept.read(SMALL):
                        message = {"type": "http.response.body", "body": chunk, "more_body": True}
                        await asyncio.wait_for(send(message), self._silence_seconds)
                    await send({"type": "http.response.body"})
