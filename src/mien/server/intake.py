"""How every route takes a request in: bodies wait on disk, JSON waits for memory, and unknown fields are refused."""

from collections import Counter
from collections.abc import Callable, Collection, Coroutine, Iterable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import unquote, urlencode

from fastapi import File, Request, Response, UploadFile, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute
from starlette.datastructures import FormData

from mien.server.problems import Problem, Refusal
from mien.server.spooling import Body, Fields, receive_body, url_fields, utf8_only
from mien.server.workers import Workers

Upload = Annotated[UploadFile, File(description="A picture: JPEG, PNG, WebP, HEIC, AVIF, TIFF, BMP and the like.")]


@dataclass
class Sent:
    query: Fields
    form: Fields
    body: Body
    workers: Workers
    cleanup: AsyncExitStack


class Route(APIRoute):
    """A route of mien's own. What it declares is all that it takes."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        declared = get_flat_params(self.dependant)
        self.query_names = [field.alias for field in declared if isinstance(field.field_info, params.Query)]
        body = self.body_field and self.body_field.field_info
        self.takes_json = body is not None and not isinstance(body, params.Form)
        self.body_names = list(getattr(body and body.annotation, "model_fields", ()))

        async def take_in(request: Request) -> Response:
            with utf8_only():
                unquote(request.scope.get("raw_path") or "", errors="strict")
            query = url_fields(request.scope["query_string"])
            async with AsyncExitStack() as cleanup:
                sent = Sent(query, *await receive_body(request, cleanup), request.app.state.workers, cleanup)
                await self.admit(request.method, sent)
                if not self.takes_json:
                    return await handle(_Received(request, sent))
                async with sent.workers.budget.share(sent.body.memory_needed, "the body"):
                    received = _Received(request, sent, await sent.body.read())
                    await self.admit_json(received)
                    return await handle(received)

        return take_in

    async def admit(self, method: str, sent: Sent) -> None:
        _refuse_unknown("the query", (name for name, _ in sent.query), self.query_names)
        _refuse_unknown("the form", (name for name, _ in sent.form), () if self.takes_json else self.body_names)
        if sent.body.size and not self.takes_json:
            wanted = "multipart/form-data" if self.body_names else "no body"
            raise Refusal(Problem.invalid, f"this route takes {wanted}")

    async def admit_json(self, request: Request) -> None:
        with suppress(ValueError, RecursionError):  # FastAPI says what is wrong with such a body.
            if isinstance(fields := await request.json(), dict):
                _refuse_unknown("the body", fields.keys(), self.body_names)


class _Received(Request):
    """The request as FastAPI sees it."""

    def __init__(self, request: Request, sent: Sent, data: bytes = b"") -> None:
        request.scope["query_string"] = urlencode(sent.query).encode()
        super().__init__(request.scope, request.receive)
        self._fields, self._data = FormData(sent.form), data

    async def form(self, **_: object) -> FormData:  # type: ignore[override]
        return self._fields

    async def body(self) -> bytes:
        return self._data


def _refuse_unknown(place: str, names: Iterable[str], known: Collection[str]) -> None:
    for name, times in Counter(names).items():
        if name not in known:
            taken = ", ".join(known) or "none"
            raise Refusal(Problem.invalid, f"{place} has an unknown field, {name[:100]!r}; it takes {taken}")
        if times > 1:
            raise Refusal(Problem.invalid, f"{place} has the field {name!r} more than once")
