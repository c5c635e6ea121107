"""Run `mien calibrate` on the FairFace training pictures that the built-in encoder does not train on.

python benchmarks/calibrate_on_fairface.py DATA/fairface/train --models PACK --out NEW_PACK

They are the pictures whose number n has n % 13 < 2. The rest are the population. Options go on to `mien calibrate`.
"""

import csv
import sys
import tempfile
from pathlib import Path

from mien import cli
from mien.files import picture_files

SOURCE = "FairFace (Kärkkäinen and Joo, 2021; CC BY 4.0): its training pictures"


def write_list(table: Path, pictures: list[Path]) -> str:
    with table.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("name", "path"), *((path.stem, path) for path in pictures)])
    return str(table)


def main(folder: str, *options: str) -> None:
    pictures = picture_files(Path(folder).resolve(), required=True)
    with tempfile.TemporaryDirectory() as scratch:
        set_aside = write_list(Path(scratch, "set-aside.csv"), [path for path in pictures if int(path.stem) % 13 < 2])
        trained = write_list(Path(scratch, "trained.csv"), [path for path in pictures if int(path.stem) % 13 >= 2])
        cli.main(["calibrate", set_aside, "--population", trained, "--source", SOURCE, *options])


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 1 else sys.exit(__doc__)
