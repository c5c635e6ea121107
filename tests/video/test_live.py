import itertools
import threading
import time
import traceback
from contextlib import closing
from datetime import datetime

import pytest
from clips import frames_of, stay, write_clip
from loopback import greeted, play, reply, serving, transport_stream

import mien
from mien.video import decoding, live
from mien.video.sources import parse_source
from scenes import encoded


@pytest.mark.parametrize(("scheme", "hangs"), [("rtsp", False), ("rtsp", True), ("http", False)])
def test_a_stream_that_dies_is_picked_up_again(gallery, caplog, monkeypatch, give_up, patient, scheme, hangs):
    monkeypatch.setattr(decoding, "NETWORK_TIMEOUTS", (10, 1))
    ada, ben = (transport_stream(frames_of(2, stay(person, 0, 2, (20, 60), (90, 60)))) for person in (1, 2))
    script = iter([ada, None, ben])

    def camera(request, ending):
        if greeted(request) or (clip := next(script, None)) is None:
            return
        play(request, ending, clip, 0.3)
        ending.wait(30 if hangs and clip is ada else 0)

    began = datetime.now().astimezone()
    with serving(camera) as host:
        visits = mien.watch(f"{scheme}://admin:hunter2@{host}/a?key=hunter2", gallery, gap=0.5, stop=give_up)
        with closing(visits):
            first, second = itertools.islice(visits, 2)
    assert (first.name, second.name, first.source) == ("Ada", "Ben", f"{scheme}://{host}")
    assert first.end < second.start
    assert began <= first.started_at <= first.ended_at < second.started_at
    assert "lost the stream" in caplog.text
    assert "reconnected" in caplog.text
    assert "hunter2" not in caplog.text + repr(first)


def test_a_camera_that_sends_two_jpegs_a_second(gallery, give_up, patient):
    def camera(request, ending):
        request.send_response(200)
        request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        request.end_headers()
        for frame in frames_of(30, stay(1, 0, 3, (20, 60), (60, 60)), rate=2):
            jpeg = encoded(frame, "JPEG")
            request.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg))
            request.wfile.write(jpeg + b"\r\n")
            if ending.wait(0.5):
                return

    with serving(camera) as host, closing(mien.watch(f"http://{host}", gallery, early=True, stop=give_up)) as visits:
        assert next(visits).name == "Ada"


def test_a_reader_that_dawdles_skips_to_fresh_frames():
    clip, sent = transport_stream(frames_of(30, stay(1, 0, 30, (20, 60), (360, 60)))), threading.Event()

    def camera(request, ending):
        play(request, ending, clip, 0.5)
        sent.set()
        ending.wait()

    with serving(camera) as host:
        source = parse_source(f"http://{host}")
        with closing(live.live_frames(source, decoding.open_video(source), 1)) as frames:
            assert next(frame for frame in frames if frame.decoded)
            sent.wait()
            time.sleep(2 * live.LATE)
            until = time.monotonic() + 0.5
            stale = [
                frame for frame in itertools.takewhile(lambda _: time.monotonic() < until, frames) if frame.decoded
            ]
    assert len(stale) < 30


def test_a_refused_first_connection_is_an_error_without_the_password(gallery):
    password = "hunter2"
    with serving(lambda request, _: reply(request, 401)) as host, pytest.raises(mien.MienError, match="401") as error:
        list(mien.watch(f"http://admin:{password}@{host}/a", gallery))
    assert password not in "".join(traceback.format_exception(error.value))


def test_a_recording_on_a_web_server_ends(gallery, tmp_path, give_up):
    data = write_clip(tmp_path / "a.mkv", frames_of(1, stay(1, 0, 1, (20, 60)))).read_bytes()

    def web_server(request, _):
        request.send_response(200)
        request.send_header("Content-Length", str(len(data)))
        request.end_headers()
        request.wfile.write(data)

    with serving(web_server) as host:
        (visit,) = mien.watch(f"http://{host}/a.mkv", gallery, stop=give_up)
    assert (visit.name, visit.frames, give_up.is_set()) == ("Ada", 10, False)
