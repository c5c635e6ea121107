"""The Python examples of the README and the manual, each page in a folder of the files that they speak of.

A comment at the end of a `print` line shows its output, and is checked. Where the line runs several times, "; " joins
its outputs. "..." stands for any text.
"""

import io
import re
import shutil
import sys
import tokenize
from collections import defaultdict
from pathlib import Path

import av
import pytest
from PIL import Image

from mien import samples
from scenes import orl_photo, scaled, scene

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLE = re.compile(r"^(<!-- not run.*-->\n+)?```python\n((?s:.*?))^```", re.MULTILINE)


def examples(page):
    """Each is moved down to its place in the page, so that a traceback gives the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    return ["\n" * text.count("\n", 0, found.start(2)) + found[2] for found in EXAMPLE.finditer(text) if not found[1]]


def shown_outputs(example):
    """The comment on each line that calls `print`, by the line's number."""
    tokens = list(tokenize.generate_tokens(io.StringIO(example).readline))
    printing = {token.start[0] for token in tokens if token.string == "print"}
    comments = {token.start[0]: token.string[1:].strip() for token in tokens if token.type == tokenize.COMMENT}
    return {line: comment for line, comment in comments.items() if line in printing}


def run_examples(sources, name):
    """Run them in turn as one program. Returns a line for each output that is not the one shown."""
    printed = defaultdict(list)

    def record(*values):
        printed[sys._getframe(1).f_lineno].append(" ".join(map(str, values)))

    namespace, shown = {"__name__": "__main__", "print": record}, {}
    for source in sources:
        exec(compile(source, name, "exec"), namespace)
        shown |= shown_outputs(source)
    outputs = {line: "; ".join(printed[line]) for line in shown}
    return [
        f"line {line} shows {text!r} and prints {outputs[line]!r}"
        for line, text in shown.items()
        if not (printed[line] and re.fullmatch(".*".join(map(re.escape, text.split("..."))), outputs[line], re.DOTALL))
    ]


@pytest.fixture(scope="module")
def example_files(tmp_path_factory, orl):
    folder = tmp_path_factory.mktemp("examples")
    copies = {"ada": samples.SUBJECT_10, "ada-again": samples.SUBJECT_10_AGAIN, "stranger": samples.HOPPER}
    for name, source in (copies | {"group": samples.GROUP}).items():
        shutil.copy(source, folder / f"{name}.jpg")
    card = scene((300, 190), (Image.new("RGB", (300, 190), "white"), (0, 0)), (orl_photo(10, 2), (20, 40)))
    card.save(folder / "id-card.jpg", quality=90)
    scene((480, 640), (scaled(orl_photo(10, 5), 3), (100, 120))).save(folder / "selfie.jpg")
    for person in list(orl)[20:28]:
        shutil.copytree(orl[person][0].parent, folder / "people" / person)
    shutil.copytree(folder / "people", folder / "photos")
    with av.open(folder / "door.mp4", "w") as video:
        stream = video.add_stream("mpeg4", 10, width=320, height=240, bit_rate=2_000_000)
        for left in range(20, 200, 6):
            video.mux(stream.encode(av.VideoFrame.from_image(scene((320, 240), (orl_photo(10, 4), (left, 60))))))
        video.mux(stream.encode())
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run_and_print_what_they_show(page, example_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "work"))
    assert run_examples(examples(page), page) == []


@pytest.mark.parametrize(
    ("example", "right"),
    [
        ("print('same', 0.81)  # same 0.8...", True),
        ("print('different')  # same", False),
        ("print('not the same')  # same", False),
        ("for name in 'Ada', None: print(name)  # Ada; None", True),
        ("for name in 'Ada', 'Ada': print(name)  # Ada; None", False),
        ("for name in []: print(name)  # ...", False),
        ("name = 'Ada'  # a remark\nprint('# no comment')", True),
    ],
)
def test_an_output_that_is_not_the_one_shown_is_caught(example, right):
    assert (run_examples([example], "page") == []) == right


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
