"""Time `mien verify` from the shell's point of view, and its peak memory, on ordinary and on large photos.

python benchmarks/cold_start.py
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MEGAPIXELS = (1.2, 12, 100)


def write_photos(folder: Path) -> None:
    """Runs in a process of its own, since a child's peak memory starts from its parent's."""
    from PIL import Image

    from mien import samples

    for name, sample in ("first", samples.COLLINS), ("second", samples.HOPPER):
        photo = Image.open(sample)
        photo.save(folder / f"{name}-samples.jpg", quality=90)
        for megapixels in MEGAPIXELS:
            factor = (megapixels * 1e6 / photo.width / photo.height) ** 0.5
            large = photo.resize((round(photo.width * factor), round(photo.height * factor)))
            large.save(folder / f"{name}-{megapixels} MP.jpg", quality=90)


def verify(*photos: Path) -> tuple[float, float]:
    """Seconds and peak megabytes of one new process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "mien", "verify", *photos], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (1, 3):  # Different, or unsure.
        sys.exit(f"two different people gave exit code {process.returncode}")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--out", type=Path, default=Path("results/cold_start.json"))
    options = parser.parse_args()
    results = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        writer = multiprocessing.Process(target=write_photos, args=[folder])
        writer.start()
        writer.join()
        for size in "samples", *(f"{megapixels} MP" for megapixels in MEGAPIXELS):
            photos = folder / f"first-{size}.jpg", folder / f"second-{size}.jpg"
            seconds, megabytes = zip(*(verify(*photos) for _ in range(options.runs)), strict=True)
            results[size] = {"median_seconds": round(statistics.median(seconds), 2), "peak_mb": round(max(megabytes))}
    text = json.dumps(results, indent=2)
    options.out.parent.mkdir(exist_ok=True)
    options.out.write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
