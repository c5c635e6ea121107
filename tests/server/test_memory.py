"""One memory budget for all routes. benchmarks/serving_memory.py measures it at full size."""

import asyncio
import base64
import errno
import gc
import tempfile
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager

import httpx
import numpy as np
import pytest
from fastapi import Response
from PIL import Image

from mien import samples
from mien.server import workers
from mien.server.budget import Budget
from mien.server.limits import MB, Limits
from mien.server.spooling import SMALL, RepliesFromDisk
from scenes import LANDSCAPE, declared_png, encoded
from servers import KEY, serving, upload


@contextmanager
def client_within(gallery, memory_bytes):
    with (
        serving(gallery, Limits(memory_bytes=memory_bytes)) as url,
        httpx.Client(base_url=url, headers={"x-api-key": KEY}, timeout=60) as client,
    ):
        yield client


def test_shares_come_in_order_and_never_add_up_to_more_than_the_budget():
    budget, sizes = Budget(10), np.random.default_rng(0).integers(1, 11, 200).tolist()
    held, totals, order = [], [], []

    async def request(number, size):
        async with budget.share(size, ""):
            held.append(size)
            totals.append(sum(held))
            order.append(number)
            await asyncio.sleep(0)
            held.remove(size)
            if number % 3 == 0:
                raise ValueError

    async def crowd():
        await asyncio.gather(*map(request, range(200), sizes), return_exceptions=True)

    asyncio.run(crowd())
    assert (max(totals), order) == (10, list(range(200)))


def test_every_route_that_takes_a_body_refuses_one_that_cannot_fit(gallery):
    bomb, brackets = declared_png(11_000, 11_000), b"[" + b"[]," * 500_000 + b"[]]"
    tried = 0
    with client_within(gallery, 200 * MB) as client:
        document = client.get("/openapi.json").json()
        for path, method, content in (
            (path, method, operation["requestBody"]["content"])
            for path, methods in document["paths"].items()
            for method, operation in methods.items()
            if "requestBody" in operation
        ):
            bodies = [{"content": brackets, "headers": {"content-type": "application/json"}}] * (
                "application/json" in content
            )
            if form := content.get("multipart/form-data"):
                fields = document["components"]["schemas"][form["schema"]["$ref"].rpartition("/")[2]]["required"]
                files = {field: bomb for field in fields if field != "name"}
                bodies.append({"files": files, "data": {"name": "x"} if "name" in fields else {}})
                if "application/json" in content:
                    bodies.append({"json": dict.fromkeys(files, base64.b64encode(bomb).decode())})
            address = path.format(image_id="0" * 32, subject="x") + "?subject=x" * path.endswith("recognition/faces")
            for body in bodies:
                reply = client.request(method, address, **body)
                assert (reply.status_code, "limit of 200 MB" in reply.text) == (413, True), (path, reply.text)
                tried += 1
    assert tried >= 28


@pytest.fixture
def alive(monkeypatch):
    """How many decoded pictures were in memory as each further one was about to be read, with no garbage collector."""
    pictures, counts, read = weakref.WeakSet(), [], workers.read_picture

    def counted(*arguments):
        counts.append(len(pictures))
        pictures.add(picture := read(*arguments))
        return picture

    monkeypatch.setattr(workers, "read_picture", counted)
    gc.disable()
    yield counts
    gc.enable()


def test_pictures_that_fit_only_alone_take_turns(gallery, alive):
    photos = [encoded(Image.open(file).resize((2400, 2400)), "BMP") for file in (samples.HOPPER, LANDSCAPE)]
    requests = [("/v1/verify", upload(file=photos[0], other=photo)) for photo in photos]
    requests += [("/api/v1/verification/verify", upload(source_image=photos[0], target_image=each)) for each in photos]
    with client_within(gallery, 400 * MB) as client, ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda request: client.post(request[0], files=request[1]), requests)
        assert [reply.status_code for reply in replies] == [200, 422, 200, 400]
    assert alive == [0] * 8


def test_uploads_that_wait_are_not_in_memory(gallery, monkeypatch):
    photo = samples.SUBJECT_10.read_bytes() + bytes(2 * MB)
    forms = [
        ("/v1/identify", {"files": upload(file=photo)}),
        ("/api/v1/recognition/recognize", {"json": {"file": base64.b64encode(photo).decode()}}),
        ("/api/v1/recognition/subjects", {"json": {"subject": "x", "padding": "x" * 2 * MB}}),
    ]
    asked, release, share = threading.Semaphore(0), threading.Event(), Budget.share

    @asynccontextmanager
    async def share_once_released(*arguments):
        asked.release()
        while not release.is_set():
            await asyncio.sleep(0.01)
        async with share(*arguments):
            yield

    monkeypatch.setattr(Budget, "share", share_once_released)
    with client_within(gallery, 200 * MB) as client, ThreadPoolExecutor(12) as pool:
        requests = [client.build_request("POST", path, **body) for path, body in forms * 4]
        for request in requests:
            request.read()
        tracemalloc.start()
        try:
            replies = pool.map(client.send, requests)
            assert all(asked.acquire(timeout=60) for _ in requests)
            used = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(False, "*/httpcore/*")])
        finally:
            tracemalloc.stop()
            release.set()
        assert [reply.status_code for reply in replies].count(200) == 8
    assert sum(trace.size for trace in used.traces) < 6 * MB


def test_a_long_reply_arrives_whole(client, engine):
    embeddings = np.random.default_rng(0).normal(size=(50, engine.encoder.dimensions)).tolist()
    reply = client.post("/api/v1/recognition/embeddings/recognize", json={"embeddings": embeddings})
    assert [each["embedding"] for each in reply.json()["result"]] == embeddings


def test_a_client_that_stops_reading_holds_neither_memory_nor_its_place():
    sent = []

    async def app(scope, receive, send):
        await Response(bytes(MB))(scope, receive, send)

    async def stalling(message):
        sent.append(len(message.get("body", b"")))
        if len(sent) == 3:
            await asyncio.Event().wait()

    asyncio.run(RepliesFromDisk(app, silence_seconds=0.01)({"type": "http"}, None, stalling))
    assert sent == [0, SMALL, SMALL]


def test_a_full_disk_is_named(client, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    reply = client.post("/v1/detect", files=upload(file=bytes(100_000)))
    assert (reply.status_code, "No space left" in reply.text) == (503, True)
