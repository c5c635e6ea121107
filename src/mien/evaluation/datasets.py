"""Reading the labels of evaluation sets: pair lists, CFP, FDDB and group labels."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mien.arrays import Floats
from mien.errors import MienError
from mien.files import PICTURE_HEADINGS, is_picture_name, labelled_pictures, listed_path, picture_files
from mien.tables import Row, find_header, plain_heading, read_rows

FOLDS = 10
ANSWERS = dict.fromkeys(("1", "true", "yes", "same"), True) | dict.fromkeys(("0", "false", "no", "different"), False)

PAIR_HEADINGS = {
    "first": ("first", "a", *(f"{heading}1" for heading in PICTURE_HEADINGS)),
    "second": ("second", "b", *(f"{heading}2" for heading in PICTURE_HEADINGS)),
    "same": ("same", "issame", "match", "label"),
}

People = dict[str, list[Path]]


class Pair(NamedTuple):
    first: Path
    second: Path
    same: bool
    fold: int


def read_people(source: Path) -> People:
    people = defaultdict(list)
    for name, path in labelled_pictures(source):
        people[name].append(path)
    if len(people) < 2:
        raise MienError(f"{source}: shows one person only; give a folder that has a subfolder for each of several")
    return dict(people)


def read_pairs(table: Path, images: Path | None = None) -> list[Pair]:
    """LFW's form (`name n m` and `name n other m`, under a line `folds pairs-of-each-kind`), or `picture picture same`.

    Pictures are looked for in `images`; by default beside the list or in a folder `images` or `lfw` there.
    """
    rows = read_rows(table, spaces=True)
    if header := find_header(rows, PAIR_HEADINGS):
        places, below = header
        rows = [Row(line, [cells[at] for at in places.values() if at < len(cells)]) for line, cells in below]
    start = next(
        (i for i, row in enumerate(rows) if any(map(is_picture_name, row.cells)) or _is_numbered_pair(row)), len(rows)
    )
    above, rows = [row.cells for row in rows[:start]], rows[start:]
    rows = [row for row in rows if row.cells not in above]
    roots = [images] if images else [table.parent, table.parent / "images", table.parent / "lfw"]

    @cache
    def numbered_pictures(name: str) -> dict[int, Path]:
        folders = [folder for root in roots if (folder := listed_path(name, root)).is_dir()]
        endings = {path: re.search(r"\d+$", path.stem) for path in picture_files(folders[:1])}
        return {int(ending[0]): path for path, ending in endings.items() if ending}

    def find(line: int, cell: str, number: str | None = None) -> Path:
        if number is not None:
            path = numbered_pictures(cell).get(int(number))
        else:
            path = next(filter(Path.exists, (listed_path(cell, root) for root in roots)), None)
        if path is None:
            what = cell if number is None else f"number {number} of {cell}"
            raise MienError(f"{table}, line {line}: no picture {what} in {roots[0]}; --images gives their folder")
        return path

    listed = []
    for row in rows:
        line, cells = row
        if _is_listed_pair(row):
            listed.append((find(line, cells[0]), find(line, cells[1]), bool(_answer(cells[2]))))
        elif _is_numbered_pair(row):
            other = cells[0] if len(cells) == 3 else cells[2]
            listed.append((find(line, cells[0], cells[1]), find(line, other, cells[-1]), other == cells[0]))
        else:
            raise MienError(f"{table}, line {line}: is not 'name n m', 'name n other m' or 'picture picture 1|0'")
    same = np.array([answer for _, _, answer in listed], bool)
    if min(same.sum(), (~same).sum()) < 2:
        raise MienError(f"{table}: needs at least two pairs of one person and two pairs of different people")
    return [Pair(*pair, fold) for pair, fold in zip(listed, _folds(table, above, same), strict=True)]


def read_cfp(folder: Path, split: str) -> list[Pair]:
    """CFP's ten folds: "FF" pairs two frontal pictures, and "FP" a frontal one with a profile."""
    protocol = folder / "Protocol"
    try:
        firsts, seconds = (
            {cells[0]: protocol / cells[1] for _, cells in read_rows(protocol / f"Pair_list_{view}.txt", spaces=True)}
            for view in split
        )
        pairs = [
            Pair(firsts[first].resolve(), seconds[second].resolve(), kind == "same", fold)
            for fold, path in enumerate(sorted((protocol / "Split" / split).glob("[0-9]*")))
            for kind in ("same", "diff")
            for _, (first, second) in read_rows(path / f"{kind}.txt")
        ]
    except (LookupError, ValueError) as error:
        raise MienError(f"{protocol}: is not CFP's protocol ({error!r})") from error
    if not pairs:
        raise MienError(f"{protocol}: has no folds under Split/{split}")
    return pairs


def read_fddb(folder: Path) -> dict[Path, Floats]:
    """Each picture's faces, as the boxes (N, 4) around FDDB's ellipses."""
    root = next(filter(Path.is_dir, (folder / "images", folder / "originalPics")), folder)
    faces = {}
    for table in sorted(folder.glob("FDDB-folds/*-ellipseList.txt")):
        rows = iter(read_rows(table, spaces=True))
        for line, (name, *_) in rows:
            try:
                ellipses = [next(rows).cells[:5] for _ in range(int(next(rows).cells[0]))]
                boxes = [ellipse_box(*map(float, ellipse)) for ellipse in ellipses]
            except (ValueError, TypeError, StopIteration) as error:
                raise MienError(f"{table}, line {line}: is not followed by a count and that many ellipses") from error
            faces[root / f"{name}.jpg"] = np.array(boxes, np.float32).reshape(-1, 4)
    if not faces:
        raise MienError(f"{folder}: has no FDDB-folds/*-ellipseList.txt")
    return faces


def ellipse_box(major: float, minor: float, angle: float, x: float, y: float) -> list[float]:
    half_width = math.hypot(major * math.cos(angle), minor * math.sin(angle))
    half_height = math.hypot(major * math.sin(angle), minor * math.cos(angle))
    return [x - half_width, y - half_height, x + half_width, y + half_height]


def read_groups(table: Path, columns: Sequence[str]) -> dict[str, list[Path]]:
    """The pictures of each group, such as "age 0-2", from a table with a column of pictures and the named `columns`."""
    wanted = {column: [plain_heading(column)] for column in columns}
    header = find_header(read_rows(table), {"": PICTURE_HEADINGS, **wanted})
    if header is None:
        raise MienError(f"{table}: has no row of headings with 'file' and {' and '.join(map(repr, columns))}")
    places, rows = header
    groups = defaultdict(list)
    for column in columns:
        for _, cells in rows:
            if max(places[""], places[column]) < len(cells) and cells[places[""]] and cells[places[column]]:
                label = " ".join([column, *unicodedata.normalize("NFC", cells[places[column]]).split()])
                groups[label].append(listed_path(cells[places[""]], table.parent))
    return dict(sorted(groups.items(), key=lambda item: re.sub(r"\d+", lambda n: n[0].zfill(9), item[0])))


def read_aliases(table: Path, people: People) -> list[list[str]]:
    """Rows of names, each row's names being one person. Rows above the first known name are headings."""
    rows = [(line, [unicodedata.normalize("NFC", cell) for cell in cells if cell]) for line, cells in read_rows(table)]
    rows = list(dropwhile(lambda row: people.keys().isdisjoint(row[1]), rows)) or rows
    for line, names in rows:
        if unknown := [name for name in names if name not in people]:
            raise MienError(f"{table}, line {line}: '{unknown[0]}' is not one of the people")
        if len(names) < 2:
            raise MienError(f"{table}, line {line}: needs the other name of '{names[0]}'")
    return [names for _, names in rows]


def _answer(cell: str) -> bool | None:
    """Spreadsheets and data frames write 1 as 1.0, 1,00 or 1.0e+00."""
    return ANSWERS.get(re.sub(r"([.,]0*)?(e\+?0+)?$", "", cell.lower()))


def _is_listed_pair(row: Row) -> bool:
    return len(row.cells) == 3 and all(map(is_picture_name, row.cells[:2])) and _answer(row.cells[2]) is not None


def _is_numbered_pair(row: Row) -> bool:
    return len(row.cells) in (3, 4) and row.cells[1].isdecimal() and row.cells[-1].isdecimal()


def _folds(table: Path, above: list[list[str]], same: np.ndarray) -> list[int]:
    """The folds that the list's first line states or, without one, ten that share out each kind of pair in order."""
    for cells in above:
        if len(cells) == 2 and all(map(str.isdecimal, cells)):
            folds, each = map(int, cells)
            if 2 * folds * each != len(same):
                raise MienError(f"{table}: its first line promises {2 * folds * each} pairs, and it has {len(same)}")
            if folds > 1:
                return [index // (2 * each) for index in range(len(same))]
    count = min(FOLDS, same.sum(), (~same).sum())
    place = np.where(same, (np.cumsum(same) - 1) * count // same.sum(), (np.cumsum(~same) - 1) * count // (~same).sum())
    return list(place.tolist())
