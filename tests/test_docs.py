"""The Python examples of the README and the manual, each page in a folder of the files that they speak of."""

import re
import shutil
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
def test_the_examples_run(page, example_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "work"))
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, page, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
