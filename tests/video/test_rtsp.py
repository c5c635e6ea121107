"""Cameras played by MediaMTX, a real RTSP server, on loopback."""

import io
import json
import os
import shutil
import socket
import subprocess
import threading
from contextlib import closing, contextmanager, suppress

import av
import pytest
from clips import RATE, frames_of, stay
from loopback import transport_stream

import mien
from services import absent, free_port


def free_udp_pair():
    """RTP takes an even port, and RTCP the next."""
    while True:
        port = free_port() // 2 * 2
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as rtp, socket.socket(type=rtp.type) as rtcp:
            rtp.bind(("127.0.0.1", port))
            rtcp.bind(("127.0.0.1", port + 1))
            return port


@contextmanager
def mediamtx(folder, transport):
    """A server that speaks RTSP over this transport alone. Gives the address of its one path, and its log."""
    program = os.environ.get("MIEN_TEST_MEDIAMTX") or shutil.which("mediamtx")
    if not program:
        absent("needs MediaMTX: put it on PATH, or set MIEN_TEST_MEDIAMTX")
    address, udp = f"127.0.0.1:{free_port()}", free_udp_pair()
    settings = dict.fromkeys(("api", "metrics", "pprof", "playback", "rtmp", "hls", "webrtc", "srt"), False) | {
        "rtspTransports": [transport],
        "rtspAddress": address,
        "rtpAddress": f"127.0.0.1:{udp}",
        "rtcpAddress": f"127.0.0.1:{udp + 1}",
        "paths": {"door": {}},
    }
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    with subprocess.Popen([program, "mediamtx.yml"], cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any(address in line and "ERR" not in line for line in server.stdout)
            yield f"rtsp://{address}/door", server.stdout
        finally:
            server.kill()


@contextmanager
def publishing(address, transport, frames):
    ending = threading.Event()
    with (
        av.open(io.BytesIO(transport_stream(frames))) as clip,
        av.open(address, "w", "rtsp", container_options={"rtsp_transport": transport}) as camera,
    ):
        stream = camera.add_stream_from_template(clip.streams.video[0])
        camera.start_encoding()

        def send():
            for packet in clip.demux():
                if packet.dts is None or ending.wait(1 / RATE):
                    return
                packet.stream = stream
                camera.mux(packet)

        sender = threading.Thread(target=send)
        sender.start()
        try:
            yield
        finally:
            ending.set()
            sender.join()


@pytest.mark.parametrize("transport", ["udp", "tcp"])
def test_a_camera_that_speaks_one_transport_only(gallery, tmp_path, give_up, patient, transport):
    with (
        mediamtx(tmp_path, transport) as (address, server_log),
        publishing(address, transport, frames_of(20, stay(1, 0, 20, (20, 60), (90, 60)))),
        closing(mien.watch(address, gallery, early=True, stop=give_up)) as visits,
    ):
        assert next(visits).name == "Ada"
        assert f"with {transport.upper()}" in next(line for line in server_log if "is reading from" in line)
