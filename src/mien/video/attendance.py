"""Visits as rows of a spreadsheet."""

import csv
import io
import os
from collections.abc import Iterable
from pathlib import Path

from mien.errors import MienError
from mien.records import Record
from mien.tables import safe_cell

COLUMNS = ("name", "decision", "started_at", "ended_at", "start", "end", "similarity", "source", "id", "crop")


class AttendanceSheet:
    """A CSV file that grows by a whole row a visit. Later runs add to it.

    It is opened anew for each row, so it can be moved away at the end of a day.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._unwritten: list[list[object]] = []
        self._append([])

    def add(self, record: Record) -> None:
        """A row that cannot be written, as while Excel holds the file, is tried again with the next."""
        # Spreadsheets read "2027-01-02 08:30:00" as a time, and the same with a zone as text.
        local = {key: record[key][:19].replace("T", " ") for key in ("started_at", "ended_at") if record[key]}
        self._unwritten.append([(record | local).get(column) for column in COLUMNS])
        self._append(self._unwritten)
        self._unwritten.clear()

    def _append(self, rows: Iterable[Iterable[object]]) -> None:
        text = io.StringIO()
        writer = csv.writer(text)
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with open(self._path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.seek(0)
                if not (heading := file.readline(1000)):
                    text.write("\ufeff")  # Without this mark, Excel misreads names that are not ASCII.
                    writer.writerow(COLUMNS)
                elif heading.decode("utf-8-sig", "replace").replace('"', "").strip() != ",".join(COLUMNS):
                    raise MienError(f"{self._path}: is not a sheet as mien writes it, so no rows are added to it")
                else:
                    file.seek(-1, os.SEEK_END)
                    text.write("" if file.read() in b"\r\n" else "\r\n")
                writer.writerows([safe_cell(cell) for cell in row] for row in rows)
                file.write(text.getvalue().encode(errors="replace"))
        except OSError as error:
            raise MienError(f"{self._path}: cannot be written ({error.strerror})") from error
