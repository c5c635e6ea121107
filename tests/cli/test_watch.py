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
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP"])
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
            process.send_signal(signal.Signals[stop])
            lines += process.stdout.readlines()
            errors = process.stderr.read()
    assert process.returncode == 130
    assert "Ada" in [json.loads(line)["name"] for line in lines]
    assert len(read_clip(tmp_path / "out.mp4")) >= 3
    assert "hunter2" not in "".join(lines) + errors
    assert "Traceback" not in errors


def test_open_visits_reach_the_sheet_when_the_terminal_has_gone(run, clip, tmp_path, monkeypatch):
    def hung_up(*_):
        raise BrokenPipeError

    monkeypatch.setattr("mien.cli.watch.report", hung_up)
    assert run("watch", clip, "--gap", "0.2", "--csv", tmp_path / "a.csv").code == 141
    assert len((tmp_path / "a.csv").read_bytes().splitlines()) == 3


def test_a_mistyped_gallery_is_an_error_and_nothing_is_made(run, clip, tmp_path):
    before = set(tmp_path.iterdir())
    result = run("watch", clip, "--gallery", tmp_path / "tpyo.db", "--csv", tmp_path / "a.csv")
    assert (result.code, result.out, set(tmp_path.iterdir())) == (2, "", before)
    assert "tpyo.db" in result.err


@pytest.mark.parametrize("option", ["--csv", "--annotate"])
def test_an_output_never_replaces_the_video_that_is_read(run, clip, option):
    before = clip.read_bytes()
    assert (run("watch", clip, option, clip).code, clip.read_bytes()) == (2, before)


def test_crops_are_saved_once_and_replace_no_other_file(run, clip, tmp_path):
    def crops():
        return [Path(record["crop"]) for record in run("watch", clip, "--json", "--crops", tmp_path / "crops").records]

    first = crops()
    first[0].write_bytes(b"retouched")
    second = crops()
    assert (first[0].read_bytes(), second[1], second[0].stat().st_mode & 0o777) == (b"retouched", first[1], 0o600)
    assert len(list((tmp_path / "crops").iterdir())) == 3


@pytest.mark.skipif(sys.platform == "win32", reason="Windows allows no such name")
def test_a_warning_spells_out_the_escapes_in_a_name(clip, tmp_path):
    path = write_clip(tmp_path / "\x1b[2J.mkv", frames_of(2, stay(1, 0, 2, (20, 60), (360, 60))))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    command = [sys.executable, "-m", "mien", "watch", path, "--annotate", tmp_path / "out.mkv"]
    warning, total = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    assert ("\\x1b[2J.mkv: is truncated" in warning, total) == (True, "1 visit")
