"""Reading lists as spreadsheets save them, and writing cells that a spreadsheet keeps as text."""

import csv
import io
import os
import re
from collections.abc import Collection, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mien.errors import MienError

DELIMITERS = "\t;,|"
"""Where two split as many rows, the earlier wins: a comma is likelier than a semicolon to be part of a name."""


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_rows(path: str | os.PathLike[str], *, spaces: bool = False) -> list[Row]:
    """The rows of a UTF-8 table, trimmed, without blank rows or the blank cells at a row's end.

    With `spaces`, a file that has no delimiter is split at spaces, as pair lists often are.
    """
    return read_table(path, spaces=spaces)[0]


def read_table(
    path: str | os.PathLike[str], *, spaces: bool = False, lines: int | None = None
) -> tuple[list[Row], str]:
    """`read_rows` of the first so many lines, or of all, and the delimiter."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = "".join(islice(file, lines))
    except OSError as error:
        raise MienError(f"{path}: cannot be read ({error.strerror})") from error
    except UnicodeDecodeError as error:
        raise MienError(f"{path}: is not UTF-8 text; save it as 'CSV UTF-8'") from error
    # Excel's hint at the delimiter is no row.
    text = re.sub(r'\A"?sep=."?(?=\n)', "", text)
    delimiter = max(DELIMITERS, key=lambda each: _rows_split(text, each))
    if spaces and not _rows_split(text, delimiter):
        delimiter = " "
    # Strict reading stops an unclosed quotation mark from swallowing the rows below, but allows no space after one.
    text = re.sub(rf'(?<=[^"]") +(?={re.escape(delimiter)}|$)', "", text, flags=re.MULTILINE)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=lines is None)
    rows, line = [], 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append(Row(line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise MienError(
            f"{path}, line {line}: cannot be read as a table ({error}); check its quotation marks"
        ) from error
    return rows, delimiter


def find_header(rows: list[Row], columns: Mapping[str, Collection[str]]) -> tuple[dict[str, int], list[Row]] | None:
    """Where each column is, and the rows below the header; None if no row names them all.

    `columns` gives each column's accepted headings, best first, each as `plain_heading` leaves it.
    """
    for position, row in enumerate(rows):
        headings = list(map(plain_heading, row.cells))
        places = {
            column: [headings.index(name) for name in names if name in headings] for column, names in columns.items()
        }
        if all(places.values()):
            below = [later for later in rows[position + 1 :] if later.cells != row.cells]
            return {column: found[0] for column, found in places.items()}, below
    return None


def plain_heading(text: str) -> str:
    """In lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", text.casefold())


def safe_cell(value: object) -> str:
    """A cell's text, with an apostrophe in front where a spreadsheet would run it as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return "" if value is None else str(value)


def _rows_split(text: str, delimiter: str) -> int:
    unquoted = re.sub(r'"[^"\n]*"', "", text)
    return sum(delimiter in line.strip() for line in unquoted.split("\n"))
