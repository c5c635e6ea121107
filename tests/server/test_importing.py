import pytest
from fastapi import FastAPI, Response

import mien
from mien import samples
from mien.server.compreface import importing
from scenes import LANDSCAPE
from servers import KEY, serving_app
from services import free_port


def test_importing_from_a_server_that_speaks_the_protocol(run, url, gallery, engine, monkeypatch):
    monkeypatch.setattr(importing, "PAGE_SIZE", 2)
    gallery.enroll_many([("José", samples.SUBJECT_10), ("José", samples.SUBJECT_10_AGAIN), ("Grace", samples.HOPPER)])
    first, second = (run("people", "import-compreface", f"{url}/api/v1/", "--key", KEY, "--json") for _ in range(2))
    assert (first.code, [record["new"] for record in first.records]) == (0, [True] * 3)
    assert (second.code, [record["new"] for record in second.records]) == (0, [False] * 3)
    with mien.Gallery(engine=engine) as imported:
        assert imported.identify(samples.HOPPER)[0].name == "Grace"
        assert len(imported.person("José").face_ids) == 2


def test_pictures_that_cannot_be_used_are_named_and_the_rest_arrive(run):
    """An early CompreFace, which has no pages, and keeps whole photos or none."""
    kept = {"a": samples.HOPPER.read_bytes(), "b": None, "c": b"", "d": LANDSCAPE.read_bytes()}
    mock = FastAPI()
    mock.get("/api/v1/recognition/faces")(lambda: {"faces": [{"image_id": id_, "subject": id_} for id_ in kept]})
    mock.get("/api/v1/recognition/faces/{id_}/img")(lambda id_: Response(kept[id_], 404 if id_ == "b" else 200))
    with serving_app(mock) as url:
        result = run("people", "import-compreface", url, "--key", KEY)
    assert result.code == 2
    assert "b's picture b: CompreFace has not kept it" in result.err
    assert "d's picture d: no face found" in result.err
    assert "Enrolled 1 picture; 0 already there; 3 refused" in result.err


@pytest.mark.parametrize(
    ("address", "cause"),
    [("{url}", "HTTP 404; check"), ("http://127.0.0.1:{closed}", "cannot be reached"), ("127.0.0.1", "must look like")],
)
def test_a_wrong_address_or_key(run, url, address, cause):
    result = run("people", "import-compreface", address.format(url=url, closed=free_port()), "--key", "hunter2")
    assert result.code == 2
    assert cause in result.err
    assert "hunter2" not in result.err
