import json
import re
import shutil

import pytest

from scenes import LANDSCAPE, orl_photo, scene


@pytest.fixture
def people(orl, tmp_path):
    for name, source in {"<b>x": "s01", "O'Neil": "s02", "José": "s03", "$a^$": "s04"}.items():
        (tmp_path / "people" / name).mkdir(parents=True)
        for path in orl[source][:3]:
            shutil.copy(path, tmp_path / "people" / name)
    return tmp_path / "people"


def figures(records, title):
    (record,) = (record for record in records if record["title"] == title)
    return {label: figure["value"] for label, figure in record["figures"].items()}


def test_a_folder_gives_figures_a_result_file_and_a_self_contained_report(run, people, tmp_path):
    out, report = tmp_path / "a.json", tmp_path / "report.html"
    result = run("evaluate", people, "--shrink", "14", "--end-to-end", "40", "--poor", "--out", out, "--json")
    assert figures(result.records, "Drawn pairs")["equal error rate"] == 0
    assert figures(result.records, "Gallery of 2")["rank 1"] == 1
    assert figures(result.records, "Poor faces")["clear enough to enrol, shrunk to 7 px"] == 0
    assert [section["title"] for section in json.loads(out.read_text())["sections"]] == [
        record["title"] for record in result.records
    ]
    assert str(tmp_path) not in out.read_text()

    out.write_text(json.dumps(json.loads(out.read_text()) | {"pack": "<i>$old^$"}))
    result = run("evaluate", people, "--against", out, "--report", report)
    assert re.search(r"equal error rate +0.00% .* 0.00% ", result.out)
    page = report.read_text(encoding="utf-8")
    assert "&lt;b&gt;x" in page and "&lt;i&gt;$old^$" in page and "<b>" not in page
    assert {source[:10] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image"}


def test_faceless_and_broken_pictures_count_as_errors(run, people):
    shutil.copy(LANDSCAPE, people / "rocket.jpg")
    (people / "broken.jpg").write_text("no picture")
    rows = ["José/01.png,José/02.png,1", "José/01.png,O'Neil/01.png,0"] * 4
    (people / "pairs.csv").write_text(
        "\n".join([*rows, "José/01.png,rocket.jpg,0", "José/01.png,broken.jpg,1"]), "utf-8"
    )
    result = run("evaluate", "--pairs", people / "pairs.csv", "--json")
    found = figures(result.records, "Pairs")
    assert (found["accuracy over folds"], found["pairs that lack a face (errors)"]) == (0.8, 2)
    assert result.err.count("broken.jpg") == 1


def test_groups_count_false_matches_inside_each_group(run, people):
    rows = ["José/01.png,twins", "José/02.png,twins", "O'Neil/01.png,others", "<b>x/01.png,others", "gone.png,others"]
    (people / "groups.csv").write_text("\n".join(["file,group", *rows]), "utf-8")
    found = figures(run("evaluate", "--groups", people / "groups.csv", "--json").records, "False matches by group")
    assert (found["group twins"], found["group others"], found["listed pictures that are missing"]) == (1, 0, 1)
    assert found["everyone"] == pytest.approx(1 / 6, rel=1e-3)


def test_fddb_for_two_packs(run, engine, tmp_path):
    shutil.copy(LANDSCAPE, tmp_path / "rocket.jpg")
    scene((300, 300), (orl_photo(1), (104, 94))).save(tmp_path / "face.jpg")
    (tmp_path / "FDDB-folds").mkdir()
    ellipses = "face\n1\n54 38 1.57 150 152  1\nrocket\n1\n30 20 1.57 50 50  1\n"
    (tmp_path / "FDDB-folds" / "FDDB-fold-01-ellipseList.txt").write_text(ellipses)
    records = run("evaluate", "--fddb", tmp_path, "--against", engine.pack.folder, "--json").records
    assert records[0] == records[1]
    assert figures(records[1:], "FDDB")["recall at 100 false boxes"] == 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to measure"),
        (["nowhere"], "nowhere"),
        (["people/José/01.png"], "is a picture"),
        (["one"], "one person only"),
        (["people", "--shrink", "0"], "--shrink takes whole numbers"),
        (["people", "--gallery-sizes", "50"], "cannot be drawn from 4 people"),
        (["people", "--against", "gone.json"], "not a result file"),
        (["--cfp", "people"], "Pair_list_F.txt"),
        (["--fddb", "people"], "FDDB-folds"),
        (["--fddb", "people", "--poor"], "need a folder of people"),
    ],
)
def test_bad_input_gets_one_line(run, people, monkeypatch, arguments, message):
    monkeypatch.chdir(people.parent)
    shutil.copytree(people / "José", "one/José")
    result = run("evaluate", *arguments)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
