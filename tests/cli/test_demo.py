from PIL import Image


def test_the_demo_names_the_four_and_not_the_stranger(run, tmp_path):
    records = run("demo", "--json", "--out", tmp_path / "demo.png").records
    names = [record["name"] for record in sorted(records, key=lambda record: record["box"])]
    assert names == ["subject-10", "subject-22", "subject-35", None, "subject-05"]
    assert Image.open(tmp_path / "demo.png").format == "PNG"


def test_the_demo_leaves_one_picture_and_no_gallery(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run("demo")
    assert result.code == 0 and "same person" in result.out and "different people" in result.out
    assert [path.name for path in tmp_path.iterdir()] == ["mien-demo.jpg"]
