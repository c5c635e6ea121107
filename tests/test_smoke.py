"""One short use of each extra. .ci/lowest runs these on the oldest libraries allowed, and .ci/installs the first one
on a user's install, so each test imports only what its own extra brings.
"""

import json
import shutil
import subprocess
import sysconfig
import threading
from http.server import ThreadingHTTPServer

import pytest

import mien
from mien import samples
from mien.packs.hub import HUB_PACKS
from scenes import DATA, encoded, orl_photo, scaled, scene
from services import location, postgres  # noqa: F401 (fixtures)

PROGRAM = shutil.which("mien", path=sysconfig.get_path("scripts"))


def installed(*arguments):
    """The records that the installed `mien` program prints."""
    done = subprocess.run([PROGRAM, *arguments, "--json"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture
def people(orl, tmp_path):
    for name in list(orl)[:10]:
        (tmp_path / "people" / name).mkdir(parents=True)
        for photo in orl[name][:3]:
            shutil.copy(photo, tmp_path / "people" / name)
    return tmp_path / "people"


def test_enroll_identify_and_watch_name_the_right_people(tmp_path):
    import av

    installed("enroll", "--from", samples.PEOPLE)
    faces = installed("identify", samples.SUBJECT_10_AGAIN, samples.HOPPER)
    assert [face["name"] for face in faces] == ["subject-10", None]

    with av.open(tmp_path / "door.mp4", "w") as video:
        stream = video.add_stream("mpeg4", 10, width=320, height=240, bit_rate=2_000_000)
        for person in (22, 34, 10):
            face = scaled(orl_photo(person, 4), 1.2)
            for frame in [*(scene((320, 240), (face, (left, 50))) for left in range(20, 180, 8)), scene((320, 240))]:
                video.mux(stream.encode(av.VideoFrame.from_image(frame)))
        video.mux(stream.encode())
    visits = installed("watch", tmp_path / "door.mp4", "--annotate", tmp_path / "named.mp4")
    visits.sort(key=lambda visit: visit["start"])
    assert [visit["name"] for visit in visits] == ["subject-22", None, "subject-10"]
    with av.open(tmp_path / "named.mp4") as video:
        assert sum(1 for _ in video.decode(video=0)) == 63


def test_every_command_has_its_help(run):
    commands = "demo verify enroll identify people forget models watch cluster normalize serve evaluate calibrate"
    for command in [*commands.split(), "train siamese", "train head", "train fan", "train distill"]:
        result = run(*command.split(), "--help")
        assert (result.code, "Usage" in result.out) == (0, True), command
    result = run("verify", "--head", "other", samples.COLLINS, samples.HOPPER)
    assert (result.code, "other" in result.err) == (2, True)


def test_each_kind_of_picture_is_read(engine):
    photo = scaled(orl_photo(10, 4), 2)
    for kind in ("JPEG", "PNG", "WEBP", "AVIF", "TIFF"):
        assert engine.verify(samples.SUBJECT_10, encoded(photo, kind)).decision == "same", kind
    for file in ("collins.heic", "collins-turned.heic"):
        assert engine.verify(samples.COLLINS, DATA / file).decision == "same", file
    assert engine.normalize(samples.COLLINS).std() > 10


def test_a_gallery_names_a_group_on_each_store(engine, location):  # noqa: F811
    with mien.Gallery(location, engine) as gallery:
        gallery.enroll("Ada", samples.SUBJECT_10)
    with mien.Gallery(location, engine) as gallery:
        assert [match.name for match in gallery.identify(samples.GROUP) if match.name] == ["Ada"]


def test_a_library_is_grouped_by_person(people):
    groups = [{photo.parent.name for photo in group.photos} for group in mien.cluster(people).groups]
    assert all(len(names) == 1 for names in groups)
    assert len(set().union(*groups)) >= 9


def test_the_hubs_client_fetches_a_file_to_be_checked(monkeypatch):
    from packs.test_hub import Hub

    paths = [f"/{repository}/resolve/main/{spec.file}" for repository, spec in HUB_PACKS["sface"].files.values()]
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.files, hub.requests = dict.fromkeys(paths, b"not the network"), []
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        done = subprocess.run([PROGRAM, "models", "pull", "sface"], capture_output=True, text=True, check=False)
        hub.shutdown()
    assert hub.requests and "does not match its sha256" in done.stderr


def test_evaluation_writes_a_report(run, people, tmp_path):
    result = run("evaluate", people, "--report", tmp_path / "report.html")
    assert result.code == 0, result.err
    assert "data:image" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_server_enrols_and_identifies(monkeypatch):
    import httpx

    from servers import KEY, serve_command, upload

    monkeypatch.setenv("MIEN_API_KEY", KEY)
    with serve_command() as server, httpx.Client(base_url=server.started["url"], timeout=60) as client:
        assert client.get("/v1/people").status_code == 401
        client.headers["x-api-key"] = KEY
        assert client.post("/v1/people", data={"name": "Ada"}, files=upload(file=samples.SUBJECT_10)).status_code == 201
        again = upload(file=samples.SUBJECT_10_AGAIN)
        assert client.post("/v1/identify", files=again).json()["faces"][0]["name"] == "Ada"
        [face] = client.post("/api/v1/recognition/recognize", files=again).json()["result"]
        assert face["subjects"][0]["subject"] == "Ada"
        for page in ("/", "/docs", "/openapi.json", "/metrics"):
            assert client.get(page).status_code == 200, page


@pytest.mark.parametrize(
    "arguments",
    [("siamese", "--loss", "circle", "--batch-people", 2, "--batch-pictures", 2), ("fan", "--batch", 8)],
    ids=lambda arguments: arguments[0],
)
def test_training_ends_in_a_pack_that_verifies(run, people, tmp_path, arguments):
    result = run("train", *arguments, people, "--steps", 1, "--out", tmp_path / "pack")
    assert result.code == 0, result.err
    assert mien.Engine(tmp_path / "pack").verify(samples.SUBJECT_10, samples.SUBJECT_10_AGAIN).decision == "same"
