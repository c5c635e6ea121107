import csv

import pytest

import mien
from mien.video.sinks.sheet import AttendanceSheet


def visit(name):
    return {"name": name, "started_at": "2027-01-02T08:30:00+01:00", "ended_at": None, "similarity": -0.1}


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_runs_add_to_one_sheet_and_names_stay_text(tmp_path):
    path = tmp_path / "sheet.csv"
    for name in ("=1+1", 'O\'Neil, "José"', None):
        AttendanceSheet(path).add(visit(name))
    assert [row["name"] for row in rows(path)] == ["'=1+1", 'O\'Neil, "José"', ""]
    assert (rows(path)[0]["started_at"], rows(path)[0]["similarity"]) == ("2027-01-02 08:30:00", "-0.1")
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_sheet_saved_without_its_last_line_end_still_gets_whole_rows(tmp_path):
    path = tmp_path / "sheet.csv"
    AttendanceSheet(path).add(visit("Ada"))
    path.write_text(path.read_text(encoding="utf-8-sig").strip())
    AttendanceSheet(path).add(visit("Ben"))
    assert [row["name"] for row in rows(path)] == ["Ada", "Ben"]


def test_rows_follow_a_sheet_that_a_spreadsheet_has_saved(tmp_path):
    path = tmp_path / "sheet.csv"
    saved = "Week 1;;;;\r\nStarted at;Notes;Name;Decision;ID\r\n02.01.2027 08:00;late;Zoë;same;1f\r\n"
    path.write_bytes(saved.encode("utf-8-sig"))
    AttendanceSheet(path).add(visit("Lovelace; Ada"))
    assert path.read_bytes().decode("utf-8-sig") == saved + '2027-01-02 08:30:00;;"Lovelace; Ada";;\r\n'


def test_a_sheet_in_another_encoding_is_named_and_left_alone(tmp_path):
    path, saved = tmp_path / "sheet.csv", "name,decision,id\r\nZoë,same,1f\r\n".encode("cp1252")
    path.write_bytes(saved)
    with pytest.raises(mien.MienError, match="CSV UTF-8"):
        AttendanceSheet(path)
    assert path.read_bytes() == saved


def test_another_file_is_left_alone(tmp_path):
    path = tmp_path / "people.csv"
    path.write_text("name,path\n")
    with pytest.raises(mien.MienError, match="lacks the headings name, decision, id"):
        AttendanceSheet(path)
    assert path.read_text() == "name,path\n"


def test_a_row_that_could_not_be_written_comes_with_the_next(tmp_path):
    path = tmp_path / "sheet.csv"
    sheet = AttendanceSheet(path)
    path.unlink()
    path.mkdir()
    with pytest.raises(mien.MienError, match="cannot be written"):
        sheet.add(visit("Ada"))
    path.rmdir()
    sheet.add(visit("Ben"))
    assert [row["name"] for row in rows(path)] == ["Ada", "Ben"]
