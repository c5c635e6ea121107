"""Servers on this machine that stand in for a camera and for a webhook's receiver."""

import io
import json
import struct
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from clips import write_clip

PACKET = 188
MPEG_TS = 33
"""Its payload type in RTP."""


@contextmanager
def serving(answer):
    """Call `answer(request, ending)` for each request; `ending` is set when the block ends. Gives "host:port"."""
    ending = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(ConnectionError):
                answer(self, ending)

        do_POST = do_OPTIONS = do_DESCRIBE = do_SETUP = do_PLAY = do_GET

        def parse_request(self):
            """RTSP is HTTP in form, with several requests on a connection."""
            self.raw_requestline = self.raw_requestline.replace(b" RTSP/1.0", b" HTTP/1.0")
            return super().parse_request()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            ending.set()
            server.shutdown()


def transport_stream(frames):
    return write_clip(io.BytesIO(), frames, kind="mpegts").getvalue()


def play(request, ending, data, seconds):
    """Send MPEG-TS as a camera does: with no length, and spread over time."""
    is_rtsp = request.command == "PLAY"
    _rtsp_reply(request) if is_rtsp else reply(request, 200)
    pieces = range(0, len(data), 7 * PACKET)
    for number, start in enumerate(pieces):
        piece = data[start : start + 7 * PACKET]
        rtp = struct.pack(">cBHBBHII", b"$", 0, 12 + len(piece), 0x80, MPEG_TS, number, number, 1)
        request.wfile.write(rtp + piece if is_rtsp else piece)
        if ending.wait(seconds / len(pieces)):
            return


def greeted(request):
    """Answer what an RTSP client asks before PLAY. False if this request is the one for the video."""
    if request.command in ("GET", "PLAY"):
        return False
    request.close_connection = False
    description = f"v=0\r\ns=door\r\nt=0 0\r\nm=video 0 RTP/AVP {MPEG_TS}\r\na=control:video\r\n"
    _rtsp_reply(request, description if request.command == "DESCRIBE" else "")
    return True


def _rtsp_reply(request, body=""):
    headers = f"CSeq: {request.headers['CSeq']}\r\nSession: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1"
    request.wfile.write(f"RTSP/1.0 200 OK\r\n{headers}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())


def reply(request, status):
    request.send_response(status)
    request.end_headers()


def posted(request):
    return json.loads(request.rfile.read(int(request.headers["Content-Length"])))
