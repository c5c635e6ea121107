"""A contact sheet: one HTML file, with no scripts and nothing to fetch."""

import base64
import os
from collections.abc import Sequence
from html import escape
from pathlib import Path

from mien.errors import MienError
from mien.files import OutputKind, check_output, write_output
from mien.library.cache import Cache, open_cache
from mien.library.groups import Group, Library, PhotoFace

SHEET = OutputKind("a contact sheet", rb"<!doctype html>.{0,300}default-src 'none'.{0,2000}</style>\n<title>People in ")
FACES_PER_GROUP = 24
MAX_GROUPS = 500
MAX_LONE_FACES = 500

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


def write_sheet(library: Library, path: str | os.PathLike[str]) -> None:
    """Write the groups' faces as a page, each face a link to its photo. The file is private to its owner."""
    check_sheet_path(Path(path))
    several = [group for group in library.groups if len(group.faces) > 1 or group.name]
    lone = [group for group in library.groups if len(group.faces) == 1 and not group.name]
    title = escape(f"People in {library.folder.resolve().name}")
    page = [
        HEAD,
        f"<title>{title}</title>\n<h1>{title}</h1>\n",
        f"<p>Photos: {library.photos:,}. Groups: {len(library.groups):,}. Each runs from its most typical face to its"
        " least. To name one: <code>mien cluster FOLDER --enroll NUMBER --name NAME</code></p>\n",
    ]
    with open_cache(library.cache) as cache:
        page += [_group(group, cache) for group in several[:MAX_GROUPS]]
        if len(several) > MAX_GROUPS:
            page.append(f"<p>{len(several) - MAX_GROUPS:,} smaller groups are in the JSON output only.</p>\n")
        if lone:
            figures = [_figure(group.faces[0], cache, str(group.number)) for group in lone[:MAX_LONE_FACES]]
            page.append(_section("In one photo only", len(lone), figures))
        if library.ungrouped:
            figures = [_figure(face, cache) for face in library.ungrouped[:MAX_LONE_FACES]]
            page.append(_section("Too poor to group", len(library.ungrouped), figures))
    write_output(Path(path), "".join(page).encode(errors="replace"), SHEET)


def check_sheet_path(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise MienError(f"{path}: a contact sheet's name must end in .html")
    check_output(path, SHEET)


def _group(group: Group, cache: Cache) -> str:
    """Of a large group, the most typical faces and the least, among which any mistakes are."""
    half = FACES_PER_GROUP // 2
    faces = group.faces if len(group.faces) <= FACES_PER_GROUP else group.faces[:half] + group.faces[-half:]
    heading = f"Group {group.number}" + (f": {group.name}" if group.name else "")
    return _section(heading, len(group.faces), [_figure(face, cache) for face in faces])


def _section(heading: str, count: int, figures: Sequence[str]) -> str:
    note = f"{count:,} face{'s' * (count != 1)}" + (f", {len(figures)} shown" if len(figures) < count else "")
    return f"<section><h2>{escape(heading)} <small>{note}</small></h2><div>{''.join(figures)}</div></section>\n"


def _figure(face: PhotoFace, cache: Cache, caption: str = "") -> str:
    name, address = escape(face.path.name), escape(face.path.absolute().as_uri())
    jpeg = base64.b64encode(cache.thumbnail(face.id)).decode()
    picture = f'<a href="{address}" title="{name}"><img alt="{name}" src="data:image/jpeg;base64,{jpeg}"></a>'
    return f"<figure>{picture}{caption and f'<figcaption>{caption}</figcaption>'}</figure>"
