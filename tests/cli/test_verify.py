import pytest

from mien.samples import COLLINS, HOPPER, SUBJECT_10, SUBJECT_10_AGAIN
from scenes import LANDSCAPE, orl_photo, scene


@pytest.mark.parametrize(("other", "code", "decision"), [(SUBJECT_10_AGAIN, 0, "same"), (HOPPER, 1, "different")])
def test_the_exit_code_is_the_decision(run, engine, other, code, decision):
    text, data = run("verify", SUBJECT_10, other), run("verify", SUBJECT_10, other, "--json")
    assert (text.code, data.code) == (code, code) and text.out.startswith(decision)
    (record,) = data.records
    verdict = engine.verify(SUBJECT_10, other)
    assert record["decision"] == decision and record["b"]["file"] == str(other)
    for key in "similarity", "distance", "threshold":
        assert record[key] == pytest.approx(getattr(verdict, key), abs=1e-3)


def test_against_a_name(run):
    run("enroll", "Ada", SUBJECT_10)
    assert [run("verify", photo, "--name", "Ada").code for photo in (SUBJECT_10_AGAIN, HOPPER)] == [0, 1]
    unknown = run("verify", HOPPER, "--name", "Bo")
    assert unknown.code == 2 and "Bo" in unknown.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([COLLINS], "two photos"),
        ([COLLINS, HOPPER, "--name", "Ada"], "two photos"),
        ([COLLINS, "absent.jpg"], "absent.jpg: no such file"),
        ([LANDSCAPE, COLLINS], "rocket.jpg: no face"),
        ([COLLINS, "new\nline.jpg"], r"new\nline.jpg"),
        ([COLLINS, HOPPER, "--models", "nowhere"], "nowhere"),
        ([COLLINS, HOPPER, "--face", "5"], "has no face 5"),
        ([COLLINS, HOPPER, "--false-match-rate", "2"], "rate"),
    ],
)
def test_an_error_is_one_line_and_exit_2(run, arguments, cause):
    result = run("verify", *arguments)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err and result.err.count("\n") == 1


def test_two_faces_of_one_size_need_choosing(run, tmp_path):
    pair = tmp_path / "pair.png"
    scene((300, 160), (orl_photo(10, 2), (24, 24)), (orl_photo(10, 2), (184, 24))).save(pair)
    assert "--face N" in run("verify", pair, SUBJECT_10).err
    assert "--other-face N" in run("verify", SUBJECT_10, pair).err
    chosen = [run("verify", SUBJECT_10, pair, "--other-face", index, "--json").records[0] for index in (0, 1)]
    assert {record["b"]["box"][0] > 150 for record in chosen} == {False, True}


def test_policy_options_move_the_threshold(run):
    def record(*options):
        return run("verify", SUBJECT_10, SUBJECT_10_AGAIN, "--json", *options).records[0]

    assert record("--false-match-rate", 1e-6)["threshold"] > record()["threshold"]
    assert record("--threshold", 0.999)["decision"] == record("--max-distance", 0.01)["decision"] == "different"
