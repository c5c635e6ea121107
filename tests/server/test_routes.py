import io
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from mien import samples
from mien.records import comparison_record, match_record
from scenes import DATA, LANDSCAPE, declared_png, encoded, oriented, scaled, scene
from servers import upload


def enrol(client, name, picture, **fields):
    return client.post("/v1/people", data={"name": name, **fields}, files=upload(file=picture))


def identify(client, picture):
    return client.post("/v1/identify", files=upload(file=picture)).json()["faces"]


def test_detect(client, engine):
    reply = client.post("/v1/detect?embeddings=true", files=upload(file=samples.HOPPER)).json()
    assert (reply["width"], reply["height"]) == (512, 600)
    assert np.allclose([face["embedding"] for face in reply["faces"]], [engine.detect(samples.HOPPER)[0].embedding])
    assert client.post("/v1/detect", files=upload(file=LANDSCAPE)).json()["faces"] == []


def test_replies_are_the_librarys(client, gallery, engine):
    a, b = samples.SUBJECT_10, samples.SUBJECT_10_AGAIN
    reply = enrol(client, "Ada", a)
    assert (reply.status_code, reply.json()["new"]) == (201, True)
    assert identify(client, samples.GROUP) == [match_record(match) for match in gallery.identify(samples.GROUP)]
    verdict = engine.verify(a, b)
    assert client.post("/v1/verify", files=upload(file=a, other=b)).json() == comparison_record(verdict, *verdict.faces)
    assert client.post("/v1/verify", files=upload(file=b), data={"name": "Ada"}).json()["decision"] == "same"
    assert client.post("/v1/verify", files=upload(file=b), data={"name": "Bob"}).status_code == 404
    assert client.post("/v1/verify", files=upload(file=b)).status_code == 422


def test_verify_says_which_faces_it_compared_and_that_there_were_others(client):
    larger = scaled(Image.open(samples.SUBJECT_10), 1.5)
    pair = encoded(
        scene((900, 500), (larger, (20, 20)), (Image.open(samples.SUBJECT_10.with_stem("subject-22")), (550, 20)))
    )
    pictures = upload(file=samples.SUBJECT_10.with_stem("subject-22"), other=pair)
    replies = [client.post("/v1/verify", files=pictures, data=data).json() for data in ({}, {"other_face": 1})]
    found = [(r["decision"] == "same", r["a"]["others"], r["b"]["index"], r["b"]["others"]) for r in replies]
    assert found == [(False, 0, 0, 1), (True, 0, 1, 1)]


def test_managing_people(client):
    first = enrol(client, "Ada", samples.SUBJECT_10).json()["face_id"]
    assert enrol(client, "Twin", samples.SUBJECT_10_AGAIN).json()["error"] == "conflict"
    assert enrol(client, "Twin", samples.SUBJECT_10_AGAIN, force=True).status_code == 201
    assert enrol(client, "Bob", samples.GROUP).json()["error"] == "several_faces"
    assert enrol(client, "Bob", samples.GROUP, face=9).json()["error"] == "no_face"
    assert enrol(client, "Grace", samples.HOPPER).status_code == 201

    assert client.patch("/v1/people?name=Twin", json={"name": "Ada"}).status_code == 409
    assert len(client.patch("/v1/people?name=Twin", json={"name": "Ada", "merge": True}).json()["face_ids"]) == 2
    assert [person["name"] for person in client.get("/v1/people?offset=1").json()["people"]] == ["Grace"]
    assert client.get("/v1/people?search=AD").json()["total"] == 1
    assert Image.open(io.BytesIO(client.get(f"/v1/faces/{first}").content)).size == (112, 112)
    assert client.delete(f"/v1/faces/{first}").json() == {"name": "Ada", "faces": 1}
    assert client.get(f"/v1/faces/{first}").status_code == 404
    assert client.delete("/v1/people?name=Ada").json() == {"name": "Ada", "faces": 1}
    assert identify(client, samples.SUBJECT_10)[0]["name"] is None


def test_a_stranger_joins_a_name_only_by_force(client, gallery):
    enrol(client, "Grace", samples.HOPPER)
    refused = enrol(client, "Grace", samples.COLLINS)
    assert (refused.status_code, refused.json()["error"], gallery.totals().faces) == (409, "not_this_person", 1)
    assert enrol(client, "Grace", samples.COLLINS, force=True).status_code == 201


def test_a_persons_id_survives_renaming(client, gallery):
    enrol(client, "Grace", samples.HOPPER)
    (listed,) = client.get("/v1/people").json()["people"]
    renamed = client.patch("/v1/people?name=Grace", json={"name": "Hopper"}).json()
    assert listed["id"] == renamed["id"] == gallery.person("Hopper").id


@pytest.mark.parametrize("name", ["O'Neil", "=1+1", "<b>x</b>", "../x", "..", "a&b#c", "José", "김 민수"])
def test_names_are_only_text(client, name):
    assert enrol(client, unicodedata.normalize("NFD", name), samples.SUBJECT_10).json()["name"] == name
    assert identify(client, samples.SUBJECT_10_AGAIN)[0]["name"] == name
    assert client.delete("/v1/people", params={"name": name}).status_code == 200


def test_a_normalised_face_says_that_it_is_generated(client, engine):
    picture = Image.open(io.BytesIO(client.post("/v1/normalize", files=upload(file=samples.HOPPER)).content))
    assert np.array_equal(picture, engine.normalize(samples.HOPPER))
    assert "generated" in str(picture.info).lower()


def test_pictures_as_cameras_save_them(client):
    enrol(client, "Eileen", samples.COLLINS)
    photo = Image.open(samples.COLLINS)
    forms = [oriented(photo, turn) for turn in range(1, 9)] + [DATA / "collins.heic", encoded(photo, "WEBP")]
    forms += [encoded(photo.convert("CMYK"), "JPEG"), encoded(photo.convert("P")), encoded(photo, "AVIF", speed=10)]
    named = [[face["name"] for face in identify(client, form) if face["name"]] for form in forms]
    assert named == [["Eileen"]] * len(forms)


def test_preview_turns_what_a_browser_cannot_show_into_a_small_jpeg(client):
    reply = client.post("/v1/preview", files=upload(file=encoded(Image.new("L", (5000, 400)), "TIFF")))
    preview = Image.open(io.BytesIO(reply.content))
    assert (preview.format, preview.size) == ("JPEG", (1250, 100))


@pytest.mark.parametrize(
    ("content", "error", "cause"),
    [
        (b"", "bad_picture", "empty"),
        (b"name,photo\n", "bad_picture", "not a picture"),
        (samples.HOPPER.read_bytes()[:3000], "bad_picture", "cut short"),
        (declared_png(60_000, 60_000), "bad_picture", "limit"),
        (LANDSCAPE.read_bytes(), "no_face", "no face"),
    ],
    ids=["empty", "text", "truncated", "huge", "landscape"],
)
def test_a_bad_upload_is_told_why(client, content, error, cause):
    reply = enrol(client, "Ada", content)
    assert (reply.status_code, reply.json()["error"]) == (422, error)
    assert reply.json()["message"].startswith("photo.jpg: ")
    assert cause in reply.json()["message"]


def test_a_path_is_not_an_upload(client):
    reply = client.post("/v1/detect", data={"file": str(samples.HOPPER)})
    assert reply.status_code == 422
    assert "not a path, URL or text" in reply.json()["message"]


def test_malformed_requests(client):
    assert client.post("/v1/detect").json() == {"error": "missing", "message": "file: Field required"}
    broken = client.post("/v1/detect", content=b"junk", headers={"content-type": "multipart/form-data; boundary=x"})
    assert broken.status_code == 400
    assert "limit of 200" in enrol(client, "x" * 201, samples.HOPPER).json()["message"]
    assert client.get("/v1/nothing").json()["error"] == "no_route"


def test_requests_side_by_side_give_the_serial_results(client):
    enrol(client, "Ada", samples.SUBJECT_10)
    pictures = [samples.GROUP, samples.SUBJECT_10_AGAIN, samples.HOPPER, LANDSCAPE]

    def names(picture):
        return [face["name"] for face in identify(client, picture)]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(names, pictures * 4)) == list(map(names, pictures)) * 4


def test_metrics_count_requests_and_hold_no_names(client):
    face_id = enrol(client, "Augusta", samples.HOPPER).json()["face_id"]
    client.get(f"/v1/faces/{face_id}")
    client.put("/api/v1/recognition/subjects/Augusta", json={"subject": "Augusta"})
    client.get("/Augusta")
    text = client.get("/metrics").text
    assert 'mien_requests_total{method="GET",route="/v1/faces/{face_id}",status="200"}' in text
    assert "mien_gallery_people 1.0" in text
    assert "Augusta" not in text
