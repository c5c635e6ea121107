"""The ASGI application."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST

from mien.errors import MienError
from mien.gallery import Gallery
from mien.gallery.errors import StoreError
from mien.server.compreface.collection import collection_routes
from mien.server.compreface.recognition import recognition_routes
from mien.server.guard import Guard
from mien.server.limits import Limits
from mien.server.metrics import Measured, Metrics
from mien.server.problems import Failure, Problem, Refusal, explain_failures
from mien.server.routes import people_routes, picture_routes
from mien.server.workers import Workers

PAGE = Path(__file__).with_name("page")
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'",
    "referrer-policy": "no-referrer",
}
_FAILURES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Failure, "description": "Refused; the message names the cause."},
    "503": {"model": Failure, "description": "The queue is full, or the gallery is out of reach. Try again."},
}


def create_app(gallery: Gallery, key: str, limits: Limits | None = None) -> FastAPI:
    """Serve a gallery to those who hold `key`."""
    if not key:
        raise MienError("the server needs a key")
    app = FastAPIOffline(
        title="mien",
        version=version("mien"),
        summary="Face verification and recognition. Every call under /v1 and /api/v1 needs the server's key.",
        static_url="/docs-assets",
        redoc_url=None,
        redirect_slashes=False,
    )
    on_worker, metrics = Workers(gallery.engine.runtime.threads), Metrics(gallery)
    for routes in (picture_routes, people_routes):
        app.include_router(routes(gallery, on_worker), responses=_FAILURES)
    for routes in (recognition_routes, collection_routes):
        app.include_router(routes(gallery, on_worker))

    @app.get("/health", tags=["operation"], openapi_extra={"security": []})
    def health() -> dict[str, str]:
        """200 while the gallery answers, and 503 otherwise. Needs no key."""
        try:
            gallery.totals()
        except StoreError:
            raise Refusal(Problem.gallery_unavailable, "the gallery does not answer") from None
        return {"status": "ok"}

    @app.get("/metrics", tags=["operation"], response_class=Response, responses=_FAILURES)
    def prometheus_metrics() -> Response:
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return FileResponse(PAGE / "index.html", headers=_PAGE_HEADERS)

    app.mount("/page", StaticFiles(directory=PAGE))
    explain_failures(app)
    app.add_middleware(Guard, key=key, limits=limits or Limits())
    app.add_middleware(Measured, metrics=metrics)
    _document_key(app)
    return app


def _document_key(app: FastAPI) -> None:
    """The guard checks the key before FastAPI sees a request, so FastAPI has to be told of it."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        document["components"]["securitySchemes"] = {"key": {"type": "apiKey", "in": "header", "name": "x-api-key"}}
        document["security"] = [{"key": []}]
        return document

    app.openapi = openapi  # type: ignore[method-assign]
