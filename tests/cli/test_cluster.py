import html
import re
import shlex

import pytest

from mien import samples
from scenes import orl_photo


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos").mkdir()
    for person, photo in [(2, 1), (2, 2), (2, 3), (3, 1), (3, 2)]:
        orl_photo(person, photo).save(tmp_path / "photos" / f"{person}-{photo}.png")
    return tmp_path / "photos"


def test_group_then_enrol_by_number(run, folder, tmp_path):
    (folder / "broken.jpg").write_text("no picture")
    first = run("cluster", folder, "--json", "--sheet", tmp_path / "sheet.html")
    assert first.code == 0
    assert [(r["group"], r["name"], len(r["faces"])) for r in first.records] == [(1, None, 3), (2, None, 2)]
    assert "broken.jpg" in first.err
    assert "Group 2" in (tmp_path / "sheet.html").read_text(encoding="utf-8")

    assert run("cluster", folder, "--enroll", 2, "--name", "Ben").out.startswith("Enrolled group 2 as Ben")
    again = run("cluster", folder)
    assert again.out.splitlines()[3].split()[:3] == ["2", "Ben", "2"]
    assert "0 new or changed" in again.err


def test_a_number_needs_a_name(run, folder):
    result = run("cluster", folder, "--enroll", 1)
    assert (result.code, "--name" in result.err) == (2, True)


def test_grouping_makes_no_gallery_and_a_mistyped_one_is_an_error(run, folder, tmp_path):
    assert run("cluster", folder).code == 0
    result = run("cluster", folder, "--gallery", tmp_path / "typo.db")
    assert (result.code, "typo.db" in result.err, list(tmp_path.glob("*.db"))) == (2, True, [])


def test_single_faces_are_counted_apart_from_people(run, folder):
    orl_photo(7).save(folder / "passer-by.png")
    result = run("cluster", folder)
    assert "passer-by" not in result.out and "2 people in 6 photos" in result.err and "1 face seen once" in result.err


def test_the_automatic_sheet_has_no_names_and_a_command_that_can_be_pasted(run, folder, tmp_path):
    gallery = tmp_path / "our family.db"
    run("enroll", "Benedict", folder / "2-1.png", "--gallery", gallery)
    assert "Benedict" in run("cluster", folder, "--gallery", gallery).out
    (sheet,) = tmp_path.rglob("*.html")
    assert not any(b"Benedict" in file.read_bytes() for file in sheet.parent.iterdir())
    command = html.unescape(re.search("<code>mien (.*)</code>", sheet.read_text(encoding="utf-8"))[1])
    assert run(*shlex.split(command.replace("NUMBER", "2").replace("NAME", "Cyril"))).code == 0
    assert "Cyril" in run("people", "--gallery", gallery).out


def test_a_stranger_joins_a_name_only_by_force(run, folder):
    run("enroll", "Eileen", samples.COLLINS)
    run("cluster", folder)
    assert run("cluster", folder, "--enroll", 1, "--name", "Eileen").code == 2
    assert len(run("people", "faces", "Eileen", "--json").records) == 1
    assert run("cluster", folder, "--enroll", 1, "--name", "Eileen", "--force").code == 0
