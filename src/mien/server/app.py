"""The ASGI application."""

import mimetypes
import re
from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST

from mien.errors import MienError
from mien.gallery import Gallery
from mien.server.budget import Budget
from mien.server.compreface.collection import add_collection_routes
from mien.server.compreface.intake import ComprefaceRoute, with_trailing_slashes
from mien.server.compreface.recognition import add_recognition_routes
from mien.server.guard import Guard
from mien.server.intake import Route
from mien.server.limits import Limits
from mien.server.metrics import Measured, Metrics
from mien.server.problems import COMPREFACE, ComprefaceFailure, Failure, check_gallery, explain_failures
from mien.server.routes import add_people_routes, add_picture_routes
from mien.server.spooling import RepliesFromDisk
from mien.server.workers import Workers

PAGE = Path(__file__).with_name("page")
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'",
    "referrer-policy": "no-referrer",
}
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".html": "text/html"}
_ROUTES = [
    (add_picture_routes, "/v1", "pictures", Route, Failure),
    (add_people_routes, "/v1", "people", Route, Failure),
    (add_recognition_routes, COMPREFACE, "CompreFace", ComprefaceRoute, ComprefaceFailure),
    (add_collection_routes, COMPREFACE, "CompreFace", ComprefaceRoute, ComprefaceFailure),
]


def create_app(gallery: Gallery, key: str, limits: Limits | None = None, origins: Collection[str] = ()) -> FastAPI:
    """Serve a gallery to those who hold `key`. Pages from `origins`, such as https://example.org, may call it too."""
    if not key:
        raise MienError("the server needs a key")
    limits = limits or Limits()
    app = FastAPIOffline(
        title="mien",
        version=version("mien"),
        summary="Face verification and recognition. Every call under /v1 and /api/v1 needs the server's key.",
        static_url="/docs-assets",
        redoc_url=None,
        redirect_slashes=False,
    )
    app.router.route_class = Route
    app.state.workers = Workers(gallery.engine.runtime.threads, Budget(limits.memory_bytes))
    for add_routes, prefix, tag, route_class, failure in _ROUTES:
        router = APIRouter(prefix=prefix, tags=[tag], route_class=route_class, responses=_failures(failure))
        add_routes(router, gallery, app.state.workers)
        app.include_router(router)
    metrics = Metrics(gallery)

    @app.get("/health", tags=["operation"], openapi_extra={"security": []}, responses=_failures(Failure))
    def health() -> dict[str, str]:
        """200 while the gallery answers, and 503 otherwise. Needs no key."""
        check_gallery(gallery)
        return {"status": "ok"}

    @app.get("/metrics", tags=["operation"], response_class=Response, responses=_failures(Failure))
    def prometheus_metrics() -> Response:
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    _add_page(app)
    explain_failures(app)
    # A request passes through these from the last to the first.
    app.add_middleware(RepliesFromDisk, silence_seconds=limits.silence_seconds)
    app.add_middleware(Guard, key=key, limits=limits)
    app.add_middleware(with_trailing_slashes)
    if origins:
        allowed = list(map(_origin, origins))
        app.add_middleware(CORSMiddleware, allow_origins=allowed, allow_methods=["*"], allow_headers=["*"])
    app.add_middleware(Measured, metrics=metrics)
    _document_key(app)
    return app


def _failures(model: type) -> dict[int | str, dict[str, Any]]:
    return {
        "4XX": {"model": model, "description": "Refused; the message names the cause."},
        "503": {"model": model, "description": "The queue is full, or the gallery is out of reach. Try again."},
    }


def _add_page(app: FastAPI) -> None:
    # Python takes media types from Windows' registry, which often calls scripts text/plain. No browser runs those.
    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.add_route("/", lambda _: FileResponse(PAGE / "index.html", headers=_PAGE_HEADERS), include_in_schema=False)
    app.mount("/page", StaticFiles(directory=PAGE))


def _origin(text: str) -> str:
    """As browsers write it: in lower case, with no path and no default port."""
    if not (found := re.fullmatch(r"([a-z][a-z0-9+.-]*)://([^/*@?#\s]+)/?", text.lower())):
        raise MienError(f"{text!r} is not an origin, such as https://example.org or http://nas:3000")
    scheme, host = found.groups()
    return f"{scheme}://{host.removesuffix({'http': ':80', 'https': ':443'}.get(scheme, ''))}"


def _document_key(app: FastAPI) -> None:
    """The guard checks the key before FastAPI sees a request, so FastAPI has to be told of it."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        document["components"]["securitySchemes"] = {"key": {"type": "apiKey", "in": "header", "name": "x-api-key"}}
        document["security"] = [{"key": []}]
        return document

    app.openapi = openapi  # type: ignore[method-assign]
