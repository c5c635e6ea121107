"""Run `mien calibrate` as it was run for the built-in pack.

python benchmarks/calibrate_builtin.py DATA PACK NEW_PACK

The people are the FairFace training pictures whose number n has n % 13 < 2, on which the encoder does not train, and
London's training people, who give pairs of one person. Every second other FairFace picture is the population, and
the children among those are a circle.
"""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from mien.files import picture_files

SOURCE = "FairFace (Kärkkäinen and Joo, 2021; CC BY 4.0): its training pictures"
HEADROOM = 1.05
"""A factor on the thresholds of two clear faces, for groups that are more alike than any of FairFace's."""
CHILDREN = "0-2", "3-9"


def lists(data: Path) -> dict[str, list[tuple[str, Path]]]:
    pictures = [(path.stem, path) for path in picture_files(data / "fairface" / "train", required=True)]
    london = [(f"london {path.name[:3]}", path) for path in picture_files(data / "london") if int(path.name[:3]) % 3]
    population = [row for row in pictures if int(row[0]) % 13 >= 2][::2]
    with (data / "fairface" / "fairface_label_train.csv").open(encoding="utf-8") as file:
        children = {Path(row["file"]).stem for row in csv.DictReader(file) if row["age"] in CHILDREN}
    return {
        "people": [row for row in pictures if int(row[0]) % 13 < 2] + london,
        "population": population,
        "circle": [row for row in population if row[0] in children],
    }


def main(data: str, pack: str, out: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tables = []
        for name, rows in lists(Path(data).resolve()).items():
            tables.append(f"{scratch}/{name}.csv")
            with Path(tables[-1]).open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([("name", "path"), *rows])
        people, population, circle = tables
        options = "--population", population, "--circle", circle, "--source", SOURCE, "--models", pack, "--out", out
        subprocess.run([sys.executable, "-m", "mien", "calibrate", people, *options], check=True)
    manifest = Path(out, "pack.json")
    body = json.loads(manifest.read_text(encoding="utf-8"))
    body["calibration"]["stretch"][0] = HEADROOM
    manifest.write_text(json.dumps(body, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
