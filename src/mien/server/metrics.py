"""Prometheus metrics. Requests are labelled by their route's pattern, which holds no name and no key."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mien.gallery import Gallery
from mien.gallery.errors import StoreError

SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Metrics:
    def __init__(self, gallery: Gallery) -> None:
        self._gallery = gallery
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("mien_requests", "Requests answered", ["method", "route", "status"], registry=registry)
        self.seconds = Histogram(
            "mien_request_seconds", "Time to answer", ["route"], buckets=SECONDS, registry=registry
        )
        self.under_way = Gauge("mien_requests_under_way", "Requests being worked on or waiting", registry=registry)
        self._up = Gauge("mien_gallery_up", "Whether the gallery answers", registry=registry)
        self._people = Gauge("mien_gallery_people", "People enrolled", registry=registry)
        self._faces = Gauge("mien_gallery_faces", "Faces stored", registry=registry)

    def text(self) -> bytes:
        try:
            totals = self._gallery.totals()
        except StoreError:
            self._up.set(0)
        else:
            self._up.set(1)
            self._people.set(totals.people)
            self._faces.set(totals.faces)
        return generate_latest(self._registry)


class Measured:
    """Counts and times every request, refused ones too."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        status, start = 500, time.perf_counter()

        async def send_noted(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        self._metrics.under_way.inc()
        try:
            await self._app(scope, receive, send_noted)
        finally:
            self._metrics.under_way.dec()
            route = getattr(scope.get("route"), "path", "other")
            method = scope["method"] if scope["method"] in ("GET", "POST", "PUT", "PATCH", "DELETE") else "other"
            self._metrics.requests.labels(method, route, status).inc()
            self._metrics.seconds.labels(route).observe(time.perf_counter() - start)
