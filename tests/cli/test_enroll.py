import shutil

import pytest

from mien.samples import COLLINS, GROUP, PEOPLE, SUBJECT_10, SUBJECT_10_AGAIN
from scenes import LANDSCAPE


def people(run):
    return {record["name"]: record["faces"] for record in run("people", "--json").records}


def test_photos_are_enrolled_once(run):
    assert "Enrolled 2 photos of Ada" in run("enroll", "Ada", SUBJECT_10, SUBJECT_10_AGAIN).out
    again = run("enroll", "Ada", SUBJECT_10)
    assert again.code == 0 and "1 already there" in again.out
    assert people(run) == {"Ada": 2}


def test_a_folder_run_carries_on_past_a_refusal(run, tmp_path):
    folder = shutil.copytree(PEOPLE, tmp_path / "people")
    shutil.copy(LANDSCAPE, folder / "a rocket.jpg")
    result = run("enroll", "--from", folder, "--json")
    assert result.code == 2 and "a rocket.jpg: no face" in result.err
    refused, *accepted = result.records
    assert refused["file"].endswith("a rocket.jpg") and "no face" in refused["error"]
    assert all(record["file"].endswith(record["name"] + ".jpg") for record in accepted)
    assert people(run) == {path.stem: 1 for path in PEOPLE.iterdir()}


def test_another_persons_face_needs_force(run):
    run("enroll", "Ada", SUBJECT_10)
    refused = run("enroll", "Bo", SUBJECT_10_AGAIN)
    assert refused.code == 2 and "'Ada'" in refused.err and "--force" in refused.err
    assert run("enroll", "Bo", SUBJECT_10_AGAIN, "--force").code == 0
    assert people(run) == {"Ada": 1, "Bo": 1}


def test_a_misfiled_face_moves_by_force(run):
    run("enroll", "Max", SUBJECT_10)
    assert "moved from Max" in run("enroll", "Gina", SUBJECT_10, "--force").out
    assert people(run) == {"Gina": 1, "Max": 0}


@pytest.mark.parametrize("way", ["command", "folder", "csv"])
def test_a_stranger_under_a_name_in_use_needs_force(run, tmp_path, way):
    (folder := tmp_path / "people" / "Ada").mkdir(parents=True)
    for number, photo in enumerate([SUBJECT_10, COLLINS, SUBJECT_10_AGAIN]):
        (folder / f"{number}{photo.suffix}").write_bytes(photo.read_bytes())
    (tmp_path / "list.csv").write_text("".join(f"Ada,{path}\n" for path in sorted(folder.iterdir())))
    arguments = {
        "command": ["Ada", folder],
        "folder": ["--from", folder.parent],
        "csv": ["--from", tmp_path / "list.csv"],
    }
    refused = run("enroll", *arguments[way])
    assert refused.code == 2 and "plainly not" in refused.err and "--force" in refused.err
    assert people(run) == {"Ada": 2}
    assert run("enroll", *arguments[way], "--force").code == 0
    assert people(run) == {"Ada": 3}


def test_a_face_is_chosen_by_its_number(run, engine):
    index = next(index for index, face in enumerate(engine.detect(GROUP)) if 650 < face.box[0] < 830)
    assert run("enroll", "Eileen Collins", GROUP, "--face", index).code == 0
    assert run("verify", COLLINS, "--name", "Eileen Collins").code == 0


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["Ada"],
        [SUBJECT_10, SUBJECT_10_AGAIN],
        ["Ada", COLLINS, "--from", PEOPLE],
        ["--from", PEOPLE, "--face", 0],
        ["--from", COLLINS],
    ],
)
def test_a_muddled_command_makes_no_gallery(run, tmp_path, arguments):
    assert run("enroll", *arguments, "--gallery", tmp_path / "new.db").code == 2
    assert not (tmp_path / "new.db").exists()
