import http.client
import json
import mimetypes
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

import mien
from mien import samples
from mien.errors import UnavailableError
from mien.server.app import create_app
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
        del paths["/health"], paths["/api/v1/consistence/status"]
        assert len(paths) > 15
        for path, methods in paths.items():
            for method in methods:
                reply = client.request(method, re.sub("{.*?}", "1", path))
                assert reply.json()["code"] == code if path.startswith("/api/") else reply.status_code == 401


def test_no_body_is_taken_in_without_the_key(url):
    assert httpx.request("GET", f"{url}/health", content=b"x").status_code == 401
    assert httpx.request("GET", f"{url}/health", content=iter([b"x"])).status_code == 401


def test_the_key_may_be_a_bearer_token(url):
    assert httpx.get(f"{url}/metrics", headers={"authorization": f"Bearer {KEY}"}).status_code == 200


def test_there_is_no_server_without_a_key(gallery):
    with pytest.raises(mien.MienError, match="needs a key"):
        create_app(gallery, "")


def test_other_sites_and_caches_get_nothing(client):
    origin = {"origin": "http://localhost:1", "access-control-request-method": "GET"}
    for reply in client.options("/v1/people", headers=origin), client.get("/v1/people", headers=origin):
        assert not [name for name in reply.headers if name.startswith("access-control")]
        assert reply.headers["cache-control"] == "no-store"


def test_only_the_origins_that_are_listed_may_call_from_a_browser(gallery):
    path, asking = "/api/v1/recognition/subjects", {"access-control-request-headers": "x-api-key"}
    with serving(gallery, origins=["https://Door.example:443/"]) as url:
        for origin, allowed in ("https://door.example", True), ("https://other.example", False):
            preflight = httpx.options(
                url + path, headers=asking | {"origin": origin, "access-control-request-method": "PUT"}
            )
            replies = [httpx.get(url + path, headers={"origin": origin} | key) for key in (KEYED, {})]
            assert [reply.is_success for reply in (preflight, *replies)] == [allowed, True, False]
            for reply in preflight, *replies:
                assert reply.headers.get("access-control-allow-origin") == (origin if allowed else None)


@pytest.mark.parametrize("origin", ["*", "door.example", "https://door.example/app", "https://*.example"])
def test_what_is_no_origin_is_refused(gallery, origin):
    with pytest.raises(mien.MienError, match="is not an origin"):
        create_app(gallery, KEY, origins=[origin])


def test_scripts_are_scripts_whatever_the_system_calls_them(gallery):
    for suffix in ".js", ".css":
        mimetypes.add_type("text/plain", suffix)
    files = {"page/main.js": "javascript", "docs-assets/swagger-ui-bundle.js": "javascript", "page/base.css": "css"}
    with serving(gallery) as url:
        for file, kind in files.items():
            assert httpx.head(f"{url}/{file}").headers["content-type"].startswith(f"text/{kind}")


def test_a_gallery_that_is_unavailable_answers_503(client, gallery, monkeypatch):
    def unavailable(*_):
        raise UnavailableError("people.db: is being replaced")

    for method in "totals", "people":
        monkeypatch.setattr(gallery, method, unavailable)
    for path in "/v1/people", "/api/v1/recognition/subjects", "/health", "/api/v1/consistence/status":
        reply = client.get(path)
        assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
        assert ("people.db" in reply.text) == path.endswith(("people", "subjects"))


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
