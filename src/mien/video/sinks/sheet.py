"""Visits as rows of a spreadsheet."""

import csv
import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mien.errors import MienError
from mien.records import Record
from mien.tables import plain_heading, read_table, safe_cell

COLUMNS = ("name", "decision", "started_at", "ended_at", "start", "end", "similarity", "source", "id", "crop")
NEEDED = ("name", "decision", "id")
"""A file with these headings is taken for a sheet."""
LINES_TO_HEADINGS = 20


class AttendanceSheet:
    """A CSV file that grows by a whole row a visit. Later runs add to it.

    It is opened anew for each row, so it can be moved away at the end of a day. Rows follow the columns and the
    delimiter that it has by then, since a spreadsheet may have saved it.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._unwritten: list[Record] = []
        self._append([])

    def add(self, record: Mapping[str, Any]) -> None:
        """A row that cannot be written, as while Excel holds the file, is tried again with the next."""
        # Spreadsheets read "2027-01-02 08:30:00" as a time, and the same with a zone as text.
        local = {key: record[key][:19].replace("T", " ") for key in ("started_at", "ended_at") if record[key]}
        self._unwritten.append({**record, **local})
        self._append(self._unwritten)
        self._unwritten.clear()

    def _append(self, records: Iterable[Record]) -> None:
        text = io.StringIO()
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with open(self._path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                if file.tell():
                    columns, delimiter = self._layout()
                    file.seek(-1, os.SEEK_END)
                    text.write("" if file.read() in b"\r\n" else "\r\n")
                else:
                    columns, delimiter = list(COLUMNS), ","
                    # Without the mark, Excel misreads names that are not ASCII.
                    text.write(f"\ufeff{delimiter.join(columns)}\r\n")
                rows = ([safe_cell(record.get(column)) for column in columns] for record in records)
                csv.writer(text, delimiter=delimiter).writerows(rows)
                file.write(text.getvalue().encode(errors="replace"))
        except OSError as error:
            raise MienError(f"{self._path}: cannot be written ({error.strerror})") from error

    def _layout(self) -> tuple[list[str], str]:
        """What goes in each column ("" in one that the user has added), and the delimiter."""
        rows, delimiter = read_table(self._path, lines=LINES_TO_HEADINGS)
        known = {plain_heading(column): column for column in COLUMNS}
        for row in rows:
            columns = [known.get(plain_heading(cell), "") for cell in row.cells]
            if set(NEEDED) <= set(columns):
                return columns, delimiter
        raise MienError(f"{self._path}: lacks the headings {', '.join(NEEDED)}, so no rows are added to it")
