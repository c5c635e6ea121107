"""Every accuracy figure of one pack, as result files of `mien evaluate`.

python benchmarks/accuracy.py DATA [SET ...] [--models PACK] [--out results/builtin] [--reports FOLDER]

DATA holds the folders lfw (with pairs.txt and images/), cfp, fddb and fairface. The tables show the baseline's
committed figures beside the pack's.
"""

import argparse
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
BASELINE = HERE.parent / "results" / "baseline"


def runs(data: Path) -> dict[str, list[object]]:
    fairface = data / "fairface" / "fairface_label_val.csv"
    return {
        "lfw-pairs": ["--pairs", data / "lfw" / "pairs.txt", "--shrink", "28,14,7", "--end-to-end", "28,14,7"],
        "lfw-people": [data / "lfw" / "images", "--aliases", HERE / "lfw-aliases.csv", "--poor"],
        "cfp": ["--cfp", data / "cfp"],
        "fddb": ["--fddb", data / "fddb"],
        "fairface": ["--groups", fairface, "--by", "race", "--by", "age", "--by", "gender", "--false-match-rate", 1e-3],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", help=f"any of {', '.join(runs(Path()))}; all by default")
    parser.add_argument("--models", default="builtin")
    parser.add_argument("--out", type=Path, default=HERE.parent / "results" / "builtin")
    parser.add_argument("--reports", type=Path, help="a folder for the HTML reports, which hold the sets' pictures")
    parser.add_argument("--threshold", help="a fixed cosine, for a pack without a calibration")
    parser.add_argument("--threads")
    options = parser.parse_args()
    known = runs(options.data)
    if unknown := set(options.sets) - set(known):
        parser.error(f"there is no set {', '.join(unknown)}")
    for name in options.sets or known:
        arguments = [*known[name], "--models", options.models, "--out", options.out / f"{name}.json"]
        if options.out.resolve() != BASELINE.resolve() and (BASELINE / f"{name}.json").exists():
            arguments += ["--against", BASELINE / f"{name}.json"]
        for option in ("threshold", "threads"):
            if value := getattr(options, option):
                arguments += [f"--{option}", value]
        if options.reports:
            arguments += ["--report", options.reports / f"{name}.html"]
        subprocess.run([sys.executable, "-m", "mien", "evaluate", *map(str, arguments)], check=True)


if __name__ == "__main__":
    main()
