"""What a request must pass before a byte of its body is read: the key, the size limit and room in the queue."""

import asyncio
import hmac
import os
import re

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mien.server.limits import Limits
from mien.server.problems import COMPREFACE, Problem, Refusal, reply, route_path

_OPEN = re.compile(rf"/(|health|docs|openapi\.json|(page|docs-assets)/.*)|{COMPREFACE}/consistence/status")
_KEY_IN_PATH = re.compile(rf"{COMPREFACE}/static/([^/]+)/images/[^/]+")
_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


class Guard:
    def __init__(self, app: ASGIApp, key: str, limits: Limits) -> None:
        self._app, self._key, self._limits = app, os.fsencode(key), limits
        self._admitted: set[int] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_private(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            elif not message.get("more_body"):
                # The client's next request may come before this one's files are closed.
                self._admitted.discard(id(scope))
            await send(message)

        path, headers = route_path(scope), dict(scope["headers"])
        has_body = b"transfer-encoding" in headers or int(headers.get(b"content-length", 0))
        if scope["method"] in ("GET", "HEAD") and _OPEN.fullmatch(path) and not has_body:
            return await self._app(scope, receive, send_private)
        try:
            self._check(path, headers)
        except Refusal as refusal:
            return await reply(scope, refusal.problem, refusal.detail)(scope, receive, send_private)
        self._admitted.add(id(scope))
        try:
            await self._app(scope, self._bounded(receive), send_private)
        finally:
            self._admitted.discard(id(scope))

    def _check(self, path: str, headers: dict[bytes, bytes]) -> None:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        key = headers.get(b"x-api-key") or (token if scheme.lower() == b"bearer" else b"")
        if found := _KEY_IN_PATH.fullmatch(path):
            key = found[1].encode()
        if not key:
            raise Refusal(Problem.no_key, "send the server's key in the x-api-key header")
        if not hmac.compare_digest(key, self._key):
            raise Refusal(Problem.wrong_key, "that is not the server's key")
        self._check_size(int(headers.get(b"content-length", 0)))
        # Metrics matter most while the queue is full.
        if len(self._admitted) >= self._limits.queue and path != "/metrics":
            raise Refusal(Problem.busy, f"the queue of {self._limits.queue} requests is full; try again shortly")

    def _check_size(self, size: int) -> None:
        if size > self._limits.upload_bytes:
            raise Refusal(Problem.too_large, f"the upload is past the limit of {self._limits.upload_bytes / 1e6:g} MB")

    def _bounded(self, receive: Receive) -> Receive:
        """A body that declares no length is counted as it comes."""
        size = 0

        async def receive_within_limits() -> Message:
            nonlocal size
            try:
                async with asyncio.timeout(self._limits.silence_seconds):
                    message = await receive()
            except TimeoutError:
                raise Refusal(Problem.too_slow, f"the upload stalled for {self._limits.silence_seconds:g} s") from None
            size += len(message.get("body", b""))
            self._check_size(size)
            return message

        return receive_within_limits
