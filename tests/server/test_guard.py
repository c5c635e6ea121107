import http.client
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

import mien
from mien import samples
from mien.server.limits import Limits
from servers import KEY, serving, upload

KEYED = {"x-api-key": KEY}


def headers_only(url, length):
    """The reply to an upload of which not a byte is sent."""
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)) as connection:
        headers = KEYED | {"content-length": str(length), "content-type": "multipart/form-data; boundary=x"}
        connection.request("POST", "/v1/detect", headers=headers)
        reply = connection.getresponse()
        return reply.status, json.load(reply)["message"]


@pytest.mark.parametrize(("headers", "code"), [({}, 20), ({"x-api-key": "wrong"}, 10)])
def test_every_route_but_health_needs_the_key(url, headers, code):
    with httpx.Client(base_url=url, headers=headers) as client:
        paths = client.get("/openapi.json").json()["paths"]
        assert client.get("/health").json() == {"status": "ok"}
        del paths["/health"]
        assert len(paths) > 15
        for path, methods in paths.items():
            for method in methods:
                reply = client.request(method, re.sub("{.*?}", "1", path))
                assert reply.json()["code"] == code if path.startswith("/api/") else reply.status_code == 401


def test_the_key_may_be_a_bearer_token(url):
    assert httpx.get(f"{url}/metrics", headers={"authorization": f"Bearer {KEY}"}).status_code == 200


def test_there_is_no_server_without_a_key(gallery):
    from mien.server.app import create_app

    with pytest.raises(mien.MienError, match="needs a key"):
        create_app(gallery, "")


def test_other_sites_and_caches_get_nothing(client):
    origin = {"origin": "http://localhost:1", "access-control-request-method": "GET"}
    for reply in client.options("/v1/people", headers=origin), client.get("/v1/people", headers=origin):
        assert not [name for name in reply.headers if name.startswith("access-control")]
        assert reply.headers["cache-control"] == "no-store"


def test_size_is_limited_before_anything_is_read(url):
    assert headers_only(url, 10**9) == (413, "the upload is past the limit of 100 MB")


def test_a_body_of_unknown_length_and_a_stalled_one(gallery):
    with serving(gallery, Limits(upload_bytes=50_000, queue=1, silence_seconds=0.5)) as url:
        for path in "/v1/detect", "/api/v1/detection/detect":
            request = httpx.Request("POST", url, files=upload(file=bytes(100_000)))
            headers = KEYED | {"content-type": request.headers["content-type"]}
            assert httpx.post(url + path, content=iter([request.read()]), headers=headers).status_code == 413
        assert headers_only(url, 1000)[0] == 408
        assert httpx.get(f"{url}/v1/people", headers=KEYED).status_code == 200


def test_a_full_queue_answers_503_without_waiting(gallery, monkeypatch):
    entered, release = threading.Event(), threading.Event()
    monkeypatch.setattr(gallery, "identify", lambda _: (entered.set(), release.wait(60), [])[-1])
    with serving(gallery, Limits(queue=1)) as url, httpx.Client(base_url=url, headers=KEYED, timeout=60) as client:
        with ThreadPoolExecutor(1) as pool:
            held = pool.submit(client.post, "/v1/identify", files=upload(file=samples.HOPPER))
            assert entered.wait(60)
            refused, watching = client.get("/v1/people"), [client.get("/health"), client.get("/metrics")]
            release.set()
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert [reply.status_code for reply in (*watching, held.result(), client.get("/v1/people"))] == [200] * 4
