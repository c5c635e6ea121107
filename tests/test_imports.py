"""The order of parts that docs/architecture.md gives."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import mien

SOURCE = Path(mien.__file__).parent
LAYERS = [
    "arrays errors progress samples",
    "results tables",
    "files records",
    "packs",
    "calibration vision",
    "matching",
    "engine",
    "store",
    "gallery",
    "evaluation",
    "library training video",
    "server",
    "cli",
    "__init__ __main__",
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts.split()}


def imports_of(part):
    for file in [*SOURCE.glob(f"{part}.py"), *SOURCE.glob(f"{part}/**/*.py")]:
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = [node.module] if isinstance(node, ast.ImportFrom) else []
                yield from (".".join([*module, alias.name]).split(".") for alias in node.names)


@pytest.mark.parametrize("part", [path.stem for path in SOURCE.iterdir() if path.stem not in ("py", "__pycache__")])
def test_imports_run_one_way_and_only_training_has_torch(part):
    found = list(imports_of(part))
    parts = {path[1] for path in found if path[0] == "mien"} - {part}
    assert {other for other in parts if LEVELS[other] >= LEVELS[part]} == set()
    assert part == "training" or not any(path[0] == "torch" for path in found)


def test_video_and_libraries_load_on_first_use():
    script = "import mien, sys; print('mien.video' in sys.modules, mien.watch.__name__, mien.cluster.__name__)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "watch", "cluster"]
