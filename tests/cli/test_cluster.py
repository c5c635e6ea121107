import pytest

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
