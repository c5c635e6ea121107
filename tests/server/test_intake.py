"""One rule for the fields of every request, and for its text."""

import re

import httpx
import pytest

from mien import samples
from mien.server.app import create_app
from servers import KEY, serving_app, upload

PHOTO = upload(file=samples.HOPPER)


def test_every_route_of_miens_own_refuses_an_unknown_field(client):
    paths = client.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if not path.startswith("/api/")]
    assert len(routes) > 10
    for method, path in routes:
        for sent in {"params": {"odd": 1}}, {"data": {"odd": 1}}, {"files": {"odd": b"1"}}, {"json": {"odd": 1}}:
            reply = client.request(method, re.sub("{.*?}", "1", path), **sent)
            assert (reply.status_code, reply.json()["error"]) == (422, "invalid"), (method, path, sent)


def test_the_message_names_the_field_and_those_that_are_taken(client):
    message = client.post("/v1/detect?threshold=0.99", files=PHOTO).json()["message"]
    assert message == "the query has an unknown field, 'threshold'; it takes embeddings"


def test_a_route_that_is_added_later_follows_the_rule(gallery):
    app = create_app(gallery, KEY)
    app.get("/v1/new")(lambda known="": known)
    with serving_app(app) as url, httpx.Client(base_url=url, headers={"x-api-key": KEY}) as client:
        assert [client.get(f"/v1/new?{field}=1").status_code for field in ("known", "odd")] == [200, 422]


def test_a_refused_request_changes_nothing(client, gallery):
    gallery.enroll("Grace", samples.HOPPER)
    before = gallery.people()
    replies = [
        client.delete("/v1/people?name=Grace&face=1"),
        client.delete("/v1/people?name=Ada&name=Grace"),
        client.delete("/v1/people?name="),
        client.patch("/v1/people?name=Grace", json={"name": "Ada", "marge": True}),
        client.post("/v1/people", data={"name": "Ada"}, files=[("file", samples.SUBJECT_10.read_bytes())] * 2),
    ]
    assert [reply.status_code for reply in replies] == [422] * len(replies)
    assert gallery.people() == before


@pytest.mark.parametrize(
    ("method", "path", "sent"),
    [
        ("POST", "/api/v1/recognition/faces?subject=J%FCrgen", {"files": PHOTO}),
        ("POST", "/api/v1/recognition/faces", {"files": PHOTO, "data": {"subject": b"J\xfcrgen"}}),
        ("PUT", "/api/v1/recognition/subjects/J%FCrgen", {"json": {"subject": "x"}}),
        ("POST", "/v1/people", {"files": PHOTO, "data": {"name": b"J\xfcrgen"}}),
        ("DELETE", "/v1/people?name=J%FCrgen", {}),
    ],
)
def test_text_that_is_not_utf8_is_refused(client, gallery, method, path, sent):
    reply = client.request(method, path, **sent)
    assert reply.is_client_error
    assert "not UTF-8" in reply.json()["message"]
    assert gallery.people() == []


def test_text_that_is_utf8_arrives_as_it_was_sent(client):
    reply = client.post("/api/v1/recognition/faces?subject=J%C3%BCrgen+%2B%26%2541", files=PHOTO)
    assert reply.json()["subject"] == "Jürgen +&%41"
