import base64
import csv
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from clips import frames_of, read_clip, stay, write_clip
from loopback import play, posted, reply, serving, transport_stream
from PIL import Image

import mien
from scenes import orl_photo


@pytest.fixture
def clip(tmp_path, engine):
    with mien.Gallery(engine=engine) as gallery:
        gallery.enroll("Ada", orl_photo(1))
    return write_clip(tmp_path / "door.mp4", frames_of(2, stay(1, 0, 1.5, (20, 60)), stay(13, 0.4, 2, (360, 60))))


def test_a_line_a_visit(run, clip):
    result = run("watch", clip)
    assert (result.code, result.err) == (0, "2 visits\n")
    assert ["Ada" in line for line in result.out.splitlines()] == [True, False]


def test_every_output_gets_every_visit(run, clip, tmp_path):
    got = []
    with serving(lambda request, _: got.append(posted(request)) or reply(request, 200)) as host:
        outputs = ("--csv", tmp_path / "a.csv", "--crops", tmp_path / "crops", "--webhook", f"http://{host}")
        records = run("watch", clip, "--json", "--label", "front door", *outputs).records
    assert [(record["name"], record["source"]) for record in records] == [("Ada", "front door"), (None, "front door")]
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        assert [row["id"] for row in csv.DictReader(file)] == [record["id"] for record in records]
    for record, event in zip(records, got, strict=True):
        assert base64.b64decode(event.pop("crop_png")) == Path(record["crop"]).read_bytes()
        assert event == record


def test_the_normalised_face_is_saved_and_marked(run, clip, tmp_path):
    record = run("watch", clip, "--json", "--crops", tmp_path / "crops", "--normalize").records[0]
    with Image.open(record["normalized"]) as picture:
        assert "generated" in str(picture.info).lower()
    assert Path(record["normalized"]).stat().st_mode & 0o777 == 0o600


def test_outputs_that_fail_do_not_cost_the_others(run, clip, tmp_path, caplog):
    with serving(lambda request, _: posted(request) and reply(request, 500)) as host:
        result = run(
            "watch", clip, "--json", "--csv", tmp_path / "a.csv", "--crops", clip, "--webhook", f"http://{host}"
        )
    assert (result.code, len(result.records), len((tmp_path / "a.csv").read_bytes().splitlines())) == (2, 2, 3)
    assert "did not get 2 of 2 events" in caplog.text


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_whole_lines_and_a_playable_video(clip, tmp_path, stop):
    data = transport_stream(frames_of(30, stay(1, 0, 30, (20, 60), (60, 60)), stay(13, 0, 3, (360, 60))))
    with serving(lambda request, ending: play(request, ending, data, 15)) as host:
        arguments = [f"http://me:hunter2@{host}", "--json", "--gap", "1", "--annotate", tmp_path / "out.mp4"]
        with subprocess.Popen(
            [sys.executable, "-m", "mien", "watch", *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            lines = [process.stdout.readline()]
            process.send_signal(stop)
            lines += process.stdout.readlines()
            errors = process.stderr.read()
    assert process.returncode == 130
    assert "Ada" in [json.loads(line)["name"] for line in lines]
    assert len(read_clip(tmp_path / "out.mp4")) >= 3
    assert "hunter2" not in "".join(lines) + errors
    assert "Traceback" not in errors
