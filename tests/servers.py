"""Starting mien's server on loopback: in a thread, or as the real command."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager

from mien.server.app import create_app
from mien.server.running import listen, make_server

KEY = "key-of-the-test"


@contextmanager
def serving_app(app):
    server = make_server(app)
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def serving(gallery, limits=None, **options):
    return serving_app(create_app(gallery, KEY, limits, **options))


@contextmanager
def serve_command(*arguments):
    """Yields the process, with the line that it prints as `.started`."""
    command = [sys.executable, "-m", "mien", "serve", "--port", "0", "--json", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            process.started = json.loads(line)
            yield process
        finally:
            process.kill()


def upload(**pictures):
    """httpx's `files` for pictures given as paths or bytes."""
    return {field: ("photo.jpg", p if isinstance(p, bytes) else p.read_bytes()) for field, p in pictures.items()}
