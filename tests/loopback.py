"""Servers on this machine that stand in for a camera and for a webhook's receiver."""

import io
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from clips import write_clip

PACKET = 188


@contextmanager
def serving(answer):
    """Call `answer(request, ending)` for each request; `ending` is set when the block ends. Gives "host:port"."""
    ending = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(ConnectionError):
                answer(self, ending)

        do_POST = do_GET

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
    request.send_response(200)
    request.end_headers()
    pieces = range(0, len(data), 8 * PACKET)
    for start in pieces:
        request.wfile.write(data[start : start + 8 * PACKET])
        if ending.wait(seconds / len(pieces)):
            return


def reply(request, status):
    request.send_response(status)
    request.end_headers()


def posted(request):
    return json.loads(request.rfile.read(int(request.headers["Content-Length"])))
