"""Identify over HTTP against the library's own speed, then a long run mixed with enrolments and removals.

python benchmarks/serving.py LFW/images
python benchmarks/serving.py LFW/images --gallery postgresql://.../AN_EMPTY_DATABASE --out results/serving-postgres.json

The clients run on the same cores as the server, so they are kept cheap: bare sockets, and requests made beforehand.
"""

import argparse
import asyncio
import itertools
import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, deque
from collections.abc import Iterable
from pathlib import Path

import httpx
import numpy as np
import uvloop

import mien
from mien.gallery import Enrolment

CLIENTS = 16
PEOPLE = 1000
ROUNDS = 5
CHURN_EVERY = 50
KEY = secrets.token_hex(16)

Step = tuple[bytes, str | None]
"""A request, and the name whose presence in the reply ("+name") or absence from it ("-name") is checked."""


def request(method: str, path: str, photo: bytes | None = None, **fields: str) -> bytes:
    made = httpx.Request(method, f"http://mien{path}", files=photo and {"file": ("a.jpg", photo)}, data=fields)
    headers = "".join(f"{name}: {value}\r\n" for name, value in made.headers.items())
    return f"{method} {path} HTTP/1.1\r\n{headers}x-api-key: {KEY}\r\n\r\n".encode() + made.read()


async def drive(port: int, errands: Iterable[list[Step]]) -> dict[str, object]:
    """Each client takes the next errand, and sends its requests one after another."""
    errands, latencies, outcomes = iter(errands), [], Counter[str]()

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for data, check in itertools.chain.from_iterable(errands):
            sent = time.perf_counter()
            writer.write(data)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r")[0]))
            latencies.append(1000 * (time.perf_counter() - sent))
            stale = check is not None and (f'"{check[1:]}"'.encode() in body) != (check[0] == "+")
            outcomes["stale answer" if stale else head[9:12].decode()] += 1
        writer.close()

    start = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return {
        "requests": len(latencies),
        "per_second": round(len(latencies) / (time.perf_counter() - start), 1),
        **{f"p{q}_ms": round(float(np.percentile(latencies, q)), 1) for q in (50, 99)},
        "outcomes": outcomes,
        "errors": len(latencies) - outcomes["200"] - outcomes["201"],
    }


def visit(name: str, photo: bytes) -> list[Step]:
    """Enrol, be named, be erased, be unknown."""
    identify = request("POST", "/v1/identify", photo)
    enrol, erase = request("POST", "/v1/people", photo, name=name), request("DELETE", f"/v1/people?name={name}")
    return [(enrol, None), (identify, f"+{name}"), (erase, None), (identify, f"-{name}")]


def acceptable(gallery: mien.Gallery, people: list[tuple[str, Path]]) -> list[bytes]:
    """The photos that the gallery accepts, so that any later refusal of one is an error."""
    results = [(gallery.enroll_many([(name, file)])[0], file) for name, file in people]
    accepted = {result.name: file for result, file in results if isinstance(result, Enrolment)}
    for name in accepted:
        gallery.remove(name)
    return [file.read_bytes() for file in accepted.values()]


def measure(gallery: mien.Gallery, port: int, photos: list[bytes], visitors: list[bytes], total: int) -> dict:
    plain: list[list[Step]] = [[(request("POST", "/v1/identify", photo), None)] for photo in photos]
    uvloop.run(drive(port, plain[:200]))
    rounds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        deque(gallery.engine.runtime.map(gallery.identify, photos), maxlen=0)
        library = len(photos) / (time.perf_counter() - start)
        served = uvloop.run(drive(port, plain))
        rounds.append(served | {"library_per_second": round(library, 1), "share": served["per_second"] / library})
    rounds.sort(key=lambda each: each["share"])

    mixed, identify, guests = [], itertools.cycle(plain), itertools.cycle(visitors)
    for number in range(total // CHURN_EVERY):
        mixed += [visit(f"visitor-{number}", next(guests)), *itertools.islice(identify, CHURN_EVERY - 4)]
    shares = [round(each["share"], 3) for each in rounds]
    return {
        "identify": rounds[ROUNDS // 2] | {"share": statistics.median(shares), "share_of_each_round": shares},
        "mixed": uvloop.run(drive(port, mixed)) | {"enrolments": total // CHURN_EVERY},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="a folder of photos for each person")
    parser.add_argument("--gallery", help="an empty one; a temporary file by default")
    parser.add_argument("--photos", type=int, default=1500, help="in each round of the comparison")
    parser.add_argument("--requests", type=int, default=20_000, help="in the mixed run")
    parser.add_argument("--out", type=Path, default=Path("results/serving.json"))
    options = parser.parse_args()
    files = sorted(options.folder.glob("*/*.jpg"))
    firsts = list({file.parent.name: file for file in reversed(files)}.items())
    photos = [file.read_bytes() for file in files[:: len(files) // options.photos][: options.photos]]

    with tempfile.TemporaryDirectory() as folder:
        location = options.gallery or f"{folder}/gallery.db"
        with mien.Gallery(location) as gallery:
            if gallery.totals().people:
                parser.error("the gallery is not empty")
            gallery.enroll_many(firsts[:PEOPLE])
            visitors = acceptable(gallery, firsts[PEOPLE : PEOPLE + 100])
            command = [sys.executable, "-m", "mien", "serve", "--port", "0", "--json"]
            environment = os.environ | {"MIEN_API_KEY": KEY, "MIEN_GALLERY": location}
            with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as server:
                try:
                    port = int(json.loads(server.stdout.readline())["url"].rpartition(":")[2])
                    result = {"pack": gallery.engine.pack.name, "clients": CLIENTS, "people": gallery.totals().people}
                    result |= measure(gallery, port, photos, visitors, options.requests)
                finally:
                    server.terminate()
                    gallery.clear()
    options.out.write_text(json.dumps(result, indent=2) + "\n")
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
