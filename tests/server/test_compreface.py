"""CompreFace's protocol, through its own SDK and as Double Take and Viseron speak it."""

import base64
import sys
import types
from uuid import uuid4

import httpx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFilter

from mien import Verdict, samples
from mien.server.compreface.protocol import similarity
from scenes import LANDSCAPE, encoded, scene
from servers import KEY, upload

ADA, ADA_AGAIN, GRACE = samples.SUBJECT_10, samples.SUBJECT_10_AGAIN, samples.HOPPER
ROOT = "/api/v1/recognition"


@pytest.fixture
def sdk(url, monkeypatch):
    # The SDK pins a requests-toolbelt that imports, but does not use, a module that urllib3 has dropped.
    monkeypatch.setitem(sys.modules, "urllib3.contrib.appengine", types.ModuleType("appengine"))
    from compreface import CompreFace

    return CompreFace(*url.rsplit(":", 1), {"limit": 0, "det_prob_threshold": 0.8, "status": True})


def recognize(client, picture, query=""):
    return client.post(f"{ROOT}/recognize?{query}", files=upload(file=picture)).json()


def test_the_sdk_recognises(sdk):
    service = sdk.init_face_recognition(KEY)
    faces = service.get_face_collection()
    assert service.recognize(ADA.read_bytes())["result"][0]["subjects"][0]["similarity"] == 0
    added = faces.add(ADA.read_bytes(), "Ada")
    faces.add(GRACE.read_bytes(), "Grace")
    assert faces.add(ADA_AGAIN.read_bytes(), "ADA")["subject"] == "Ada"
    assert faces.list()["faces"][0] == added

    options = {"limit": 0, "status": True, "prediction_count": 5, "face_plugins": "landmarks,calculator,age"}
    reply = service.recognize(ADA.read_bytes(), options)
    (face,) = reply["result"]
    assert set(face) == {"box", "subjects", "landmarks", "embedding", "execution_time"}
    assert [(each["subject"], each["similarity"] >= 0.6) for each in face["subjects"]] == [("Ada", 1), ("Grace", 0)]
    assert all(type(face["box"][edge]) is int for edge in ("x_min", "y_min", "x_max", "y_max"))
    assert "plugins_versions" in reply

    (verified,) = faces.verify(ADA_AGAIN.read_bytes(), added["image_id"])["result"]
    assert (verified["subject"], verified["similarity"] >= 0.6) == ("Ada", True)
    assert faces.delete(added["image_id"]) == added
    assert faces.delete(added["image_id"])["code"] == 11
    assert faces.delete_all("ada") == {"deleted": 1}
    assert faces.delete_all("")["code"] == 26
    assert faces.list()["total_elements"] == 1


def test_the_sdk_manages_subjects(sdk, gallery):
    subjects = sdk.init_face_recognition(KEY).get_subjects()
    gallery.enroll("José", ADA)
    assert subjects.add("a/b") == {"subject": "a/b"}
    assert subjects.add("A/B")["code"] == 43
    assert subjects.update("josé", "JOSÉ") == {"updated": True}
    assert subjects.update("JOSÉ", "A/B") == {"updated": True}
    assert subjects.list() == {"subjects": ["a/b"]}
    assert len(gallery.person("a/b").face_ids) == 1
    assert subjects.delete("nobody")["code"] == 42
    assert subjects.delete("A/b") == {"subject": "a/b"}
    subjects.add("x")
    assert subjects.delete_all() == {"deleted": 1}


@pytest.mark.parametrize("name", ["#12", "?", "Tom?s", " ", ".", "Tom/"])
def test_a_name_that_the_sdk_does_not_escape_erases_no_one(sdk, gallery, name):
    gallery.enroll("Tom", ADA)
    service = sdk.init_face_recognition(KEY)
    assert "code" in service.get_subjects().delete(name)
    assert "code" in service.get_subjects().update(name, "Other")
    assert service.get_face_collection().delete_all("Tom&Jerry")["code"] == 26
    assert [(person.name, len(person.face_ids)) for person in gallery.people()] == [("Tom", 1)]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("subjects/", {}),
        ("subjects?subject=Tom", {}),
        ("subjects?subject=", {}),
        ("subjects", {"json": {"subject": "Tom"}}),
        ("subjects", {"data": {"subject": "Tom"}}),
        ("faces", {}),
        ("faces/", {}),
        ("faces?subject=", {}),
        ("faces?subject=Tom&image_id=1", {}),
        ("faces?subject=Ann&subject=Tom", {}),
    ],
)
def test_a_delete_that_is_not_exact_erases_nothing(client, gallery, path, body):
    gallery.enroll("Tom", ADA)
    assert client.request("DELETE", f"{ROOT}/{path}", **body).status_code == 400
    assert gallery.totals().faces == 1


def test_what_compreface_forgives(client, url):
    assert client.post(f"{ROOT}/faces/?subject=Ada", files=upload(file=ADA)).status_code == 201
    assert client.post(f"{ROOT}/faces", data={"subject": "Zoë"}, files=upload(file=GRACE)).json()["subject"] == "Zoë"
    fields = {"limit": 2, "det_prob_threshold": "", "other": "x"}
    assert len(client.post(f"{ROOT}/recognize/", data=fields, files=upload(file=samples.GROUP)).json()["result"]) == 2
    assert len(recognize(client, samples.GROUP, "limit=&status=&prediction_count=&other=x")["result"]) > 2
    assert client.get(f"{ROOT}/faces/?page=&size=&subject=").json()["total_elements"] == 2
    assert client.delete(f"{ROOT}/faces/?subject=Ada").json() == {"deleted": 1}
    assert httpx.get(f"{url}/api/v1/consistence/status").json()["status"] == "OK"


def test_the_sdk_detects_and_verifies(sdk):
    assert len(sdk.init_face_detection(KEY).detect(samples.GROUP.read_bytes(), {"limit": 2})["result"]) == 2
    verification = sdk.init_face_verification(KEY)
    (result,) = verification.verify(ADA.read_bytes(), samples.GROUP.read_bytes())["result"]
    assert sum(face["similarity"] >= 0.5 for face in result["face_matches"]) == 1
    assert "box" in result["source_image_face"]
    assert verification.verify(samples.GROUP.read_bytes(), ADA.read_bytes())["code"] == 31


def test_as_double_take_and_viseron_ask(client, gallery):
    gallery.enroll("Ada", ADA)
    query = "face_plugins=undefined&det_prob_threshold=0.8"
    assert recognize(client, LANDSCAPE, query)["code"] == 28
    (stranger,) = recognize(client, GRACE, query)["result"]
    assert set(stranger) == {"box", "subjects"}
    assert stranger["subjects"][0]["subject"] == "Ada"
    assert stranger["subjects"][0]["similarity"] < 0.5
    assert len(recognize(client, samples.GROUP, query)["result"]) == len(gallery.identify(samples.GROUP))
    assert recognize(client, ADA_AGAIN, "detect_faces=false")["result"][0]["subjects"][0]["similarity"] >= 0.6
    assert client.delete(f"{ROOT}/faces?subject=nobody").json() == {"deleted": 0}


def test_a_subject_takes_a_stranger_but_not_another_subjects_face(client):
    def add(subject, picture):
        return client.post(f"{ROOT}/faces?subject={subject}", files=upload(file=picture)).json()

    assert [add("Grace", picture)["subject"] for picture in (GRACE, samples.COLLINS)] == ["Grace"] * 2
    assert add("Other", GRACE)["code"] == 43


def test_only_usable_faces_count_as_more_than_one(client, engine):
    blur = Image.open(samples.COLLINS).filter(ImageFilter.GaussianBlur(8))
    photo = encoded(scene((1200, 620), (Image.open(GRACE), (0, 0)), (blur, (600, 0))))
    assert len(engine.detect(photo)) == 2
    assert client.post(f"{ROOT}/faces?subject=Grace", files=upload(file=photo)).status_code == 201
    assert recognize(client, GRACE)["result"][0]["subjects"][0]["similarity"] >= 0.6


def test_recognising_searches_once(client, gallery, monkeypatch):
    gallery.enroll("Ada", ADA)
    searches, search = [], gallery.search
    monkeypatch.setattr(
        gallery, "search", lambda *arguments, **options: searches.append(1) or search(*arguments, **options)
    )
    monkeypatch.setattr(gallery, "candidates", None)
    assert recognize(client, ADA_AGAIN)["result"][0]["subjects"][0]["subject"] == "Ada"
    assert searches == [1]


def test_a_name_goes_to_one_face(client, gallery):
    gallery.enroll("Ada", ADA)
    twice = scene((900, 400), (Image.open(ADA), (40, 40)), (Image.open(ADA_AGAIN), (500, 40)))
    scores = sorted(face["subjects"][0]["similarity"] for face in recognize(client, encoded(twice))["result"])
    assert scores[0] < 0.5 < 0.6 <= scores[1]


@settings(derandomize=True)
@given(st.floats(-1, 1), st.floats(-1, 2))
def test_clients_reach_miens_decision(score, threshold):
    same = score >= threshold
    mapped = similarity(Verdict("same" if same else "different", score, 0, threshold))
    assert 0.6 <= mapped <= 1 if same else 0 <= mapped < 0.5
    assert similarity(Verdict("same", 0.4, 0, 0.4)) == 0.6


def test_stored_faces(client):
    picture = {"file": "data:image/jpeg;base64," + base64.encodebytes(ADA.read_bytes()).decode()}
    first = client.post(f"{ROOT}/faces?subject=Ada", json=picture)
    second = client.post(f"{ROOT}/faces?subject=Grace", files=upload(file=GRACE)).json()
    assert first.status_code == 201
    paging = {"page_number": 1, "page_size": 1, "total_pages": 2, "total_elements": 2}
    assert client.get(f"{ROOT}/faces?page=1&size=1").json() == {"faces": [second], **paging}
    assert client.get(f"{ROOT}/faces?subject=grace").json()["faces"] == [second]
    assert client.get(f"{ROOT}/subjects/").json() == {"subjects": ["Ada", "Grace"]}
    stored = client.get(f"{ROOT}/faces/{second['image_id']}/img").content
    assert stored.startswith(b"\x89PNG")
    del client.headers["x-api-key"]
    assert client.get(f"/api/v1/static/{KEY}/images/{second['image_id']}").content == stored
    assert client.get(f"/api/v1/static/wrong/images/{second['image_id']}").json()["code"] == 10
    gone = client.post(f"{ROOT}/faces/delete", json=[second["image_id"], str(uuid4())], headers={"x-api-key": KEY})
    assert gone.json() == [second]


def test_embeddings(client, engine):
    image_id = client.post(f"{ROOT}/faces?subject=Ada", files=upload(file=ADA)).json()["image_id"]
    ada, grace = (recognize(client, p, "face_plugins=calculator")["result"][0]["embedding"] for p in (ADA_AGAIN, GRACE))
    assert np.linalg.norm(grace) == pytest.approx(engine.main_face(GRACE).quality, abs=1e-3)
    body = {"embeddings": [ada, grace]}
    found = client.post(f"{ROOT}/embeddings/recognize", json=body).json()["result"]
    assert [each["embedding"] for each in found] == [ada, grace]
    against_stored = client.post(f"{ROOT}/embeddings/faces/{image_id}/verify", json=body).json()["result"]
    pairs = client.post("/api/v1/verification/embeddings/verify", json={"source": ada, "targets": [ada, grace]}).json()
    for results in [each["similarities"][0] for each in found], against_stored, pairs["result"]:
        assert [each["similarity"] >= 0.5 for each in results] == [True, False]
    assert client.post(f"{ROOT}/embeddings/faces/{uuid4()}/verify", json=body).json()["code"] == 44
    for bad in [1.0], [0.0] * len(ada), [1e39] * len(ada):
        assert client.post(f"{ROOT}/embeddings/recognize", json={"embeddings": [bad]}).json()["code"] == 26


@pytest.mark.parametrize(
    ("path", "body", "code"),
    [
        ("recognize", {"files": upload(file=b"text")}, 21),
        ("recognize", {"json": {"file": "not base64!"}}, 21),
        ("recognize", {"json": []}, 34),
        ("recognize", {"data": {"file": str(ADA)}}, 34),
        ("recognize", {"content": b"{", "headers": {"content-type": "application/json"}}, 26),
        ("recognize?limit=-1", {"files": upload(file=ADA)}, 26),
        ("faces", {"files": upload(file=ADA)}, 33),
        ("faces?subject=x", {"files": upload(file=samples.GROUP)}, 31),
        ("faces?subject=x", {"files": upload(file=LANDSCAPE)}, 28),
    ],
)
def test_error_codes(client, path, body, code):
    reply = client.post(f"{ROOT}/{path}", **body)
    assert (reply.status_code, reply.json()["code"]) == (400, code)
    assert reply.json()["message"]
