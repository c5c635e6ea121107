import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from PIL import Image

import mien
from doors import Refused
from mien.engine import MAX_FACES
from mien.samples import COLLINS, GROUP, HOPPER
from scenes import declared_png, encoded, orl_photo, scaled, scene

CAPPED = """
import resource, sys, psutil
from mien import cli
cap = psutil.Process().memory_info().vms + int(sys.argv[1]) * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
cli.main([*sys.argv[2:], "--threads", "1", "--json"])
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")


def capped(megabytes, *arguments):
    """Run a command with this much memory beyond what importing mien takes."""
    # Each further thread would reserve address space of its own.
    environment = os.environ | {"MALLOC_ARENA_MAX": "1", "OPENCV_FOR_THREADS_NUM": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", CAPPED, str(megabytes), *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def test_eight_threads_from_a_cold_start(engine):
    pictures = [
        np.asarray(scaled(Image.open(file), size)) for file in (COLLINS, HOPPER, GROUP) for size in (0.4, 1, 1.7)
    ]
    cold, start = mien.Engine(), threading.Barrier(8)

    def work(offset):
        start.wait()
        return {number % 9: cold.detect(pictures[number % 9]) for number in range(offset, offset + 9)}

    serial = [engine.detect(picture) for picture in pictures]
    with ThreadPoolExecutor(8) as pool:
        for results in pool.map(work, range(8)):
            for number, faces in results.items():
                for face, expected in zip(faces, serial[number], strict=True):
                    assert face.box == pytest.approx(expected.box, abs=0.01)
                    assert face.embedding == pytest.approx(expected.embedding, abs=1e-4)


def test_memory_levels_off_over_5000_sizes(engine):
    pixels = np.asarray(scene((260, 260), (scaled(orl_photo(1), 0.6), (4, 4))))
    used = []
    for sizes in np.random.default_rng(0).integers(70, 260, (5, 1000, 2)):
        for height, width in sizes:
            engine.detect(pixels[:height, :width])
        used.append(psutil.Process().memory_info().rss)
    assert used[-1] - used[0] < 20e6


@on_linux
@pytest.mark.parametrize(("kind", "megabytes"), [("JPEG", 1200), ("PNG", 1500)])
def test_100_megapixels_work_under_a_cap(save, kind, megabytes):
    photo = scene((11_548, 8660), (Image.open(COLLINS), (9000, 7000)))
    file = save(encoded(photo, kind, compress_level=1))
    result = capped(megabytes, "verify", file, COLLINS)
    assert (result.returncode, result.stderr) == (0, "")
    assert json.loads(result.stdout)["a"]["box"][0] == pytest.approx(9178, abs=15)


@on_linux
def test_a_declared_size_is_refused_before_memory_is_taken(gallery, save):
    jpeg = encoded(Image.new("RGB", (17, 19)), "JPEG").replace(b"\0\x13\0\x11", b"\xea\x60" * 2, 1)
    gif = encoded(Image.new("P", (17, 19)), "GIF").replace(b"\x11\0\x13\0", b"\x60\xea" * 2)
    bmp = encoded(Image.new("RGB", (17, 19)), "BMP").replace(b"\x11\0\0\0\x13\0\0\0", b"\x60\xea\0\0" * 2)
    files = [save(data) for data in (jpeg, gif, bmp, declared_png(12_000, 12_000), b"P5 12000 12000 255 ")]
    result = capped(200, "identify", *files)
    assert result.returncode == 2
    assert ["megapixels" in line for line in result.stderr.splitlines()] == [True] * len(files)


@on_linux
def test_too_little_memory_is_an_error_and_no_decision(save):
    result = capped(200, "verify", save(encoded(Image.new("1", (11_000, 11_000)))), COLLINS)
    assert result.returncode == 2 and "memory" in result.stderr and result.stderr.count("\n") == 1


def crowd(columns, rows):
    tile = scene((36, 40), (scaled(orl_photo(10), 0.3), (4, 3)))
    return np.tile(np.asarray(tile), (rows, columns, 1))


def test_a_crowd_is_found(engine):
    assert len(engine.detect(crowd(20, 10))) == 200


def test_the_limit_on_faces(door, save):
    with pytest.raises(Refused, match=f"limit of {MAX_FACES:,}"):
        door.identify(save(crowd(50, 44)))
