"""Memory and latency of `detect` over 5,000 pictures of ever new sizes, in blocks of 1,000.

python benchmarks/endurance.py
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

import mien
from mien import samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/endurance.json"))
    options = parser.parse_args()
    engine = mien.Engine()
    pixels = np.asarray(Image.open(samples.COLLINS).crop((0, 0, 1000, 1000)))
    blocks = []
    for sizes in np.random.default_rng(0).integers(280, 1000, (5, 1000, 2)):
        seconds = []
        for height, width in sizes:
            start = time.perf_counter()
            engine.detect(pixels[:height, :width])
            seconds.append(time.perf_counter() - start)
        memory = psutil.Process().memory_info().rss
        blocks.append({"median_ms": round(1000 * float(np.median(seconds)), 1), "resident_mb": round(memory / 1e6)})
    text = json.dumps(blocks, indent=2)
    options.out.parent.mkdir(exist_ok=True)
    options.out.write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
