"""Run `mien calibrate` on the FairFace training pictures that the built-in encoder does not train on.

python benchmarks/calibrate_on_fairface.py DATA/fairface/train --models PACK --out NEW_PACK

They are the pictures whose number n has n % 13 < 2. Options go on to `mien calibrate`.
"""

import csv
import sys
import tempfile
from pathlib import Path

from mien import cli
from mien.files import picture_files

SOURCE = "FairFace (Kärkkäinen and Joo, 2021; CC BY 4.0): training pictures set aside from the encoder's training"


def main(folder: str, *options: str) -> None:
    set_aside = [path for path in picture_files(Path(folder).resolve(), required=True) if int(path.stem) % 13 < 2]
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch) / "set-aside.csv"
        with table.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("name", "path"), *((path.stem, path) for path in set_aside)])
        cli.main(["calibrate", str(table), "--source", SOURCE, *options])


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 1 else sys.exit(__doc__)
