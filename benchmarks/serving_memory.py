"""The real server's peak memory with a full queue of the largest legal uploads, on every route that takes a body.

python benchmarks/serving_memory.py

One server with default limits takes the routes in turn, so whatever one route leaves behind counts against the next.
Each route gets as many requests at once as the queue holds: one or two of each costly kind, and the rest of the last.
The waiting uploads need 7 GB in the temporary folder.
"""

import argparse
import asyncio
import base64
import io
import itertools
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from uuid import UUID

import numpy as np
import psutil
from PIL import Image

import mien
from mien import samples
from mien.server.limits import MB, Limits

KEY = "key-of-the-benchmark"
LARGEST = Limits.upload_bytes - 1000
"""Leaves room for a form's own lines."""
SECONDS_A_ROUTE = 600
RECOGNITION, FACE = "/api/v1/recognition", UUID(int=1)
PICTURE_ROUTES = {
    **{f"/v1/{name}": ["file"] for name in ("detect?embeddings=true", "identify", "normalize", "preview", "people")},
    "/v1/verify": ["file", "other"],
    f"{RECOGNITION}/recognize?face_plugins=calculator": ["file"],
    f"{RECOGNITION}/faces?subject=Grace": ["file"],
    f"{RECOGNITION}/faces/{FACE}/verify": ["file"],
    "/api/v1/detection/detect": ["file"],
    "/api/v1/verification/verify": ["source_image", "target_image"],
}

Body = tuple[str, list[bytes | memoryview]]
"""A content type, and the pieces that are sent. Requests share them, so the client needs little memory."""


def saved(image: Image.Image, kind: str, **options: object) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def with_a_face(mode: str, size: tuple[int, int]) -> Image.Image:
    """The face is small, so that it has to be read at full resolution."""
    canvas = Image.new(mode, size, (90, 96, 104, 128)[: len(mode)])
    canvas.paste(Image.open(samples.HOPPER), (1000, 1000))
    return canvas


def costly_pictures() -> dict[str, bytes]:
    turned = Image.Exif()
    turned[0x0112] = 2
    return {
        "130 MP RGBA PNG": saved(with_a_face("RGBA", (13_000, 10_000)), "PNG", compress_level=1),
        "200 MP JPEG, mirrored by EXIF": saved(with_a_face("RGB", (16_320, 12_240)), "JPEG", exif=turned),
    }


def crowd() -> bytes:
    face = np.asarray(Image.open(samples.SUBJECT_10).convert("RGB").resize((32, 39)))
    return saved(Image.fromarray(np.tile(face, (40, 48, 1))), "PNG")


def multipart(fields: list[str], picture: bytes, name: bool = False) -> Body:
    pieces: list[bytes | memoryview] = [b'--x\r\ncontent-disposition: form-data; name="name"\r\n\r\nGrace\r\n'] * name
    for field in fields:
        head = f'--x\r\ncontent-disposition: form-data; name="{field}"; filename="a"\r\n\r\n'
        pieces += [head.encode(), picture, b"\r\n"]
    return "multipart/form-data; boundary=x", [*pieces, b"--x--\r\n"]


def as_json(value: object) -> Body:
    return "application/json", [json.dumps(value, ensure_ascii=False).encode()]


def padded(size: int) -> bytes:
    return samples.HOPPER.read_bytes().ljust(size, b"\0")


def picture_cases() -> Iterator[tuple[str, str, dict[str, Body]]]:
    """The last kind of each route fills its queue."""
    costly = costly_pictures()
    for path, fields in PICTURE_ROUTES.items():
        size, name = LARGEST // len(fields), path == "/v1/people"
        bitmap = saved(with_a_face("RGB", (4000, (size - 100) // 12_000)), "BMP")
        kinds = {kind: multipart(fields, picture, name) for kind, picture in (costly | {"100 MB BMP": bitmap}).items()}
        if "embeddings=true" in path:
            kinds["1,920 faces"] = multipart(fields, crowd())
        largest = {"100 MB multipart": multipart(fields, padded(size), name)}
        if path.startswith("/api/"):
            text = {"100 MB base64": as_json(dict.fromkeys(fields, base64.b64encode(padded(size * 3 // 4)).decode()))}
            largest = largest | text if "/recognize" in path else text | largest
        yield "POST", path, kinds | largest


def json_cases(dimensions: int) -> Iterator[tuple[str, str, dict[str, Body]]]:
    many = np.random.default_rng(0).normal(size=(1000, dimensions)).tolist()
    costly = {
        "100 MB of text with an emoji": as_json({"x": "\N{GRINNING FACE}".ljust(LARGEST, "x")}),
        "13 MB of nested lists": ("application/json", [b"[" + b"[[[[[[]]]]]]," * 1_000_000 + b"[]]"]),
        "100 MB of numbers": ("application/json", [b"[" + b"0," * (LARGEST // 2) + b"0]"]),
    }
    for method, path, largest in [
        ("POST", f"{RECOGNITION}/embeddings/recognize?prediction_count=1000", {"embeddings": many}),
        ("POST", f"{RECOGNITION}/embeddings/faces/{FACE}/verify", {"embeddings": many}),
        ("POST", "/api/v1/verification/embeddings/verify", {"source": many[0], "targets": many}),
        ("POST", f"{RECOGNITION}/faces/delete", [str(UUID(int=2**64 + number)) for number in range(10_000)]),
        ("POST", f"{RECOGNITION}/subjects", {"subject": "Grace"}),
        ("PUT", f"{RECOGNITION}/subjects/Grace", {"subject": "Grace"}),
        ("PATCH", "/v1/people?name=Grace", {"name": "Grace"}),
    ]:
        yield method, path, costly | {"the largest valid body": as_json(largest)}


async def status_of(port: int, method: str, path: str, body: Body) -> int:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    kind, pieces = body
    headers = f"host: mien\r\nx-api-key: {KEY}\r\ncontent-type: {kind}\r\ncontent-length: {sum(map(len, pieces))}"
    writer.write(f"{method} {path} HTTP/1.1\r\n{headers}\r\nconnection: close\r\n\r\n".encode())
    for piece in map(memoryview, pieces):
        for start in range(0, len(piece), MB):
            writer.write(piece[start : start + MB])
            await writer.drain()
    status = int((await reader.readline()).split()[1])
    while await reader.read(MB):
        pass
    writer.close()
    return status


async def fill_queue(server: psutil.Process, port: int, method: str, path: str, kinds: dict[str, Body]) -> dict:
    names = [name for name, (kind, _) in kinds.items() for _ in range(1 if kind == "application/json" else 2)]
    names += names[-1:] * (Limits.queue - len(names))
    start, peak = time.perf_counter(), 0
    replies = asyncio.gather(*(status_of(port, method, path, kinds[name]) for name in names))
    async with asyncio.timeout(SECONDS_A_ROUTE):
        while not replies.done():
            peak = max(peak, server.memory_info().rss)
            await asyncio.sleep(0.01)
    statuses = Counter(f"{name}: {status}" for name, status in zip(names, replies.result(), strict=True))
    memory = {"sampled_peak_mb": round(peak / MB), "after_mb": round(server.memory_info().rss / MB)}
    return memory | {"seconds": round(time.perf_counter() - start), "statuses": statuses}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="only the routes whose path has this text")
    parser.add_argument("--threads", type=int, default=8, help="more threads let more requests compete for memory")
    parser.add_argument("--out", type=Path, default=Path("results/serving-memory.json"))
    options = parser.parse_args()
    routes = {}
    with tempfile.TemporaryDirectory() as folder:
        with mien.Gallery(f"{folder}/gallery.db") as gallery:
            gallery.enroll("Grace", samples.HOPPER)
            dimensions = gallery.engine.encoder.dimensions
        command = [sys.executable, "-m", "mien", "serve", "--port", "0", "--json", "--threads", str(options.threads)]
        environment = os.environ | {"MIEN_API_KEY": KEY, "MIEN_GALLERY": f"{folder}/gallery.db"}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as server:
            try:
                port = int(json.loads(server.stdout.readline())["url"].rpartition(":")[2])
                process = psutil.Process(server.pid)
                idle = process.memory_info().rss
                for method, path, kinds in itertools.chain(json_cases(dimensions), picture_cases()):
                    if options.only in path:
                        routes[f"{method} {path}"] = found = asyncio.run(fill_queue(process, port, method, path, kinds))
                        print(method, path, json.dumps(found), flush=True)
            finally:
                server.terminate()
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    result = {"queue": Limits.queue, "threads": options.threads, "budget_mb": Limits.memory_bytes // MB}
    result |= {"idle_mb": round(idle / MB), "peak_mb": round(peak / MB)}
    options.out.write_text(json.dumps(result | {"routes": routes}, indent=2) + "\n")
    print(json.dumps(result))


if __name__ == "__main__":
    main()
