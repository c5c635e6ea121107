"""A contact sheet: one HTML file, with no scripts and nothing to fetch."""

import base64
import os
import shlex
from collections.abc import Sequence
from html import escape
from pathlib import Path

from mien.errors import MienError
from mien.files import OutputKind, check_output, write_output
from mien.library.cache import Cache, open_cache
from mien.library.groups import Group, Library, PhotoFace

Captioned = tuple[PhotoFace, str]

SHEET = OutputKind("a contact sheet", rb"<!doctype html>.{0,300}default-src 'none'.{0,2000}</style>\n<title>People in ")
FACES_PER_GROUP = 24
MAX_GROUPS = 500
MAX_LONE_FACES = 500
"""Past these, a photo gets a link without a thumbnail."""

HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark }
body { font: 16px/1.4 system-ui, sans-serif; max-width: 66rem; margin: 2rem auto; padding: 0 1rem }
h1, h2, code { overflow-wrap: anywhere }
h2 { font-size: 1.1rem; margin: 1.5rem 0 .4rem }
small, figcaption { font-weight: normal; opacity: .75 }
section { content-visibility: auto; contain-intrinsic-size: auto 9rem }
section div { display: flex; flex-wrap: wrap; gap: 4px }
figure { margin: 0; text-align: center; font-size: .85rem }
img { display: block; width: 80px; height: 80px; border-radius: 4px }
</style>
"""


def write_sheet(
    library: Library, path: str | os.PathLike[str], *, names: bool = True, options: Sequence[str] = ()
) -> None:
    """Write the groups' faces as a page, each face a link to its photo. The file is private to its owner.

    `options` go into the command that the page gives for naming a group.
    """
    check_sheet_path(Path(path))
    title = escape(f"People in {library.folder.resolve().name}")
    command = shlex.join(["mien", "cluster", str(library.folder.absolute()), *options])
    page = [
        HEAD,
        f"<title>{title}</title>\n<h1>{title}</h1>\n",
        f"<p>Photos: {library.photos:,}. People: {len(library.people):,}. Each group runs from its most typical face to"
        f" its least. To name one: <code>{escape(command)} --enroll NUMBER --name NAME</code></p>\n",
    ]
    with open_cache(library.cache) as cache:
        for place, group in enumerate(library.people):
            page.append(_group(group, group.name if names else None, cache, FACES_PER_GROUP * (place < MAX_GROUPS)))
        singles = [(group.faces[0], str(group.number)) for group in library.singles]
        poor = [(face, "") for face in library.ungrouped]
        for heading, faces in ("In one photo only", singles), ("Too poor to group", poor):
            if faces:
                page.append(_section(heading, faces[:MAX_LONE_FACES], faces[MAX_LONE_FACES:], cache))
    write_output(Path(path), "".join(page).encode(errors="replace"), SHEET)


def check_sheet_path(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise MienError(f"{path}: a contact sheet's name must end in .html")
    check_output(path, SHEET)


def _group(group: Group, name: str | None, cache: Cache, most: int) -> str:
    """Of a large group, the most typical faces and the least are shown, since any mistakes are among the last."""
    faces, start = [(face, "") for face in group.faces], most // 2
    end = start + max(0, len(faces) - most)
    heading = f"Group {group.number}" + (f": {name}" if name else "")
    return _section(heading, faces[:start] + faces[end:], faces[start:end], cache)


def _section(heading: str, shown: Sequence[Captioned], linked: Sequence[Captioned], cache: Cache) -> str:
    count = len(shown) + len(linked)
    figures = "".join(_figure(face, caption, cache) for face, caption in shown)
    links = "".join(f"<li>{caption} {_link(face, escape(face.path.name))}" for face, caption in linked)
    more = links and f"<details><summary>{len(linked):,} more</summary><ul>{links}</ul></details>"
    note = f"{count:,} face{'s' * (count != 1)}"
    return f"<section><h2>{escape(heading)} <small>{note}</small></h2><div>{figures}</div>{more}</section>\n"


def _figure(face: PhotoFace, caption: str, cache: Cache) -> str:
    name, jpeg = escape(face.path.name), base64.b64encode(cache.thumbnail(face.id)).decode()
    picture = _link(face, f'<img alt="{name}" title="{name}" src="data:image/jpeg;base64,{jpeg}">')
    return f"<figure>{picture}{caption and f'<figcaption>{caption}</figcaption>'}</figure>"


def _link(face: PhotoFace, inside: str) -> str:
    return f'<a href="{escape(face.path.absolute().as_uri())}">{inside}</a>'
