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
