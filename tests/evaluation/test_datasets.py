import math

import pytest

from mien import MienError
from mien.evaluation.datasets import ellipse_box, read_aliases, read_cfp, read_fddb, read_groups, read_pairs

LFW_LIST = "2\t1\nAda\t1\t2\nAda\t1\tBo\t2\nBo\t1\t2\nBo\t1\tAda\t2\n"


@pytest.fixture
def write(tmp_path):
    def write_file(name, text=""):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    for name in ("Ada", "Bo"):
        for number in (1, 2):
            write_file(f"images/{name}/{name}_{number:04}.jpg")
    return write_file


@pytest.mark.parametrize(
    "text",
    [
        LFW_LIST,
        LFW_LIST.replace("\t", " "),
        "\ufeff2;1;;\r\n;;;\r\nAda;1;2;\r\nAda;1;Bo;2\r\nBo;1;2;\r\n\r\nBo;1;Ada;2\r\n",
        "name,first,second\n" + LFW_LIST.replace("\t", ",").partition("\n")[2],
        "Label;note;Image 1;Image 2\n1;;Ada/Ada_0001.jpg;Ada/Ada_0002.jpg\n0;x;Ada/Ada_0001.jpg;Bo/Bo_0002.jpg\n"
        "1;;Bo/Bo_0001.jpg;Bo/Bo_0002.jpg\n0;;Bo/Bo_0001.jpg;Ada/Ada_0002.jpg\n",
        "a,b,same\nAda/Ada_0001.jpg,Ada/Ada_0002.jpg,TRUE\nAda\\Ada_0001.jpg,Bo/Bo_0002.jpg,no\n"
        "Bo/Bo_0001.jpg,Bo/Bo_0002.jpg,1\nBo/Bo_0001.jpg,Ada/Ada_0002.jpg,0\n",
    ],
)
def test_pair_lists_in_every_form(write, text):
    pairs = [(a.stem, b.stem, same, fold) for a, b, same, fold in read_pairs(write("pairs.txt", text))]
    assert pairs == [
        ("Ada_0001", "Ada_0002", True, 0),
        ("Ada_0001", "Bo_0002", False, 0),
        ("Bo_0001", "Bo_0002", True, 1),
        ("Bo_0001", "Ada_0002", False, 1),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "at least two pairs"),
        (LFW_LIST.replace("2\t1\n", "10\t300\n"), "promises 6000 pairs"),
        (LFW_LIST.replace("Bo\t1\t2", "Bo\t1\t3"), "line 4: no picture number 3 of Bo"),
        (LFW_LIST + "Ada\tBo\n", "line 6: is not"),
        ("Ada/Ada_0001.jpg,Ada/Ada_0002.jpg,maybe\nAda/Ada_0001.jpg,Ada/Ada_0002.jpg,1\n", "line 1: is not"),
    ],
)
def test_a_faulty_pair_list_names_the_fault(write, text, message):
    with pytest.raises(MienError, match=message):
        read_pairs(write("pairs.txt", text))


def test_cfp_pairs_a_frontal_number_with_a_profile_number(write, tmp_path):
    write("Protocol/Pair_list_F.txt", "1 ../Data/f1.jpg\n2 ../Data/f2.jpg\n")
    write("Protocol/Pair_list_P.txt", "1 ../Data/p1.jpg\n")
    for fold in ("01", "02"):
        write(f"Protocol/Split/FP/{fold}/same.txt", "1,1\n")
        write(f"Protocol/Split/FP/{fold}/diff.txt", "2,1\n")
    pairs = [(a.stem, b.stem, same, fold) for a, b, same, fold in read_cfp(tmp_path, "FP")]
    assert pairs == [("f1", "p1", True, 0), ("f2", "p1", False, 0), ("f1", "p1", True, 1), ("f2", "p1", False, 1)]
    with pytest.raises(MienError, match="no folds"):
        read_cfp(tmp_path, "FF")


def test_an_upright_ellipse_gives_a_tall_box():
    assert ellipse_box(30, 20, math.pi / 2, 100, 50) == pytest.approx([80, 20, 120, 80])


def test_a_cut_off_ellipse_list_is_refused(write, tmp_path):
    write("FDDB-folds/FDDB-fold-01-ellipseList.txt", "a/img_1\n2\n30 20 1.5 100 50  1\n")
    with pytest.raises(MienError, match="line 1: is not followed"):
        read_fddb(tmp_path)


def test_groups_come_from_the_named_columns_in_natural_order(write):
    table = write("labels.csv", "File name;Age band;note\na.jpg;10-19;x\nb.jpg;3-9\nc.jpg;;y\nd.jpg;3-9\n")
    groups = {label: [path.name for path in paths] for label, paths in read_groups(table, ["age band"]).items()}
    assert list(groups.items()) == [("age band 3-9", ["b.jpg", "d.jpg"]), ("age band 10-19", ["a.jpg"])]
    with pytest.raises(MienError, match="'race'"):
        read_groups(table, ["race"])


def test_a_mistyped_alias_is_refused(write):
    people = {"Ada": [], "Bo": []}
    assert read_aliases(write("aliases.csv", "name,other name\nAda,Bo\n"), people) == [["Ada", "Bo"]]
    with pytest.raises(MienError, match="line 1: 'Bob'"):
        read_aliases(write("aliases.csv", "Ada,Bob\n"), people)


def test_labels_written_as_decimals(write):
    row = "Ada/Ada_0001.jpg;Bo/Bo_0001.jpg;{}\n"
    pairs = read_pairs(write("pairs.csv", "".join(map(row.format, ("1.0", "0.0", "1,00", "0.00E+00")))))
    assert [pair.same for pair in pairs] == [True, False, True, False]
    with pytest.raises(MienError, match="line 1"):
        read_pairs(write("pairs.csv", row.format("0.5")))
