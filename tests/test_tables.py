import pytest

from mien import MienError
from mien.tables import Row, find_header, read_rows, safe_cell

CLEAN = [["name", "path"], ["Sánchez, José", "a b.jpg"], ["007", "c.jpg"]]


def cells_of(tmp_path, text, **options):
    path = tmp_path / "list.csv"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return [row.cells for row in read_rows(path, **options)]


@pytest.mark.parametrize(
    "text",
    [
        'name,path\n"Sánchez, José",a b.jpg\n007,c.jpg',
        "\ufeffname;path\r\nSánchez, José;a b.jpg\r\n;\r\n\r\n007;c.jpg\r\n",
        "name\tpath\t\rSánchez, José\ta b.jpg\t\r007\tc.jpg\t\r",
        'sep=;\n"name";"path"\n"Sánchez, José";"a b.jpg"\n"007";"c.jpg"\n',
        ' name , path \n "Sánchez, José" , "a b.jpg" \n 007 , c.jpg \n',
    ],
)
def test_every_way_of_saving_gives_the_same_cells(tmp_path, text):
    assert cells_of(tmp_path, text) == CLEAN


def test_spaces_split_only_where_asked_and_nothing_else_does(tmp_path):
    assert cells_of(tmp_path, "a.jpg  b.jpg 1\n", spaces=True) == [["a.jpg", "b.jpg", "1"]]
    assert cells_of(tmp_path, "a 1.jpg,b.jpg\n", spaces=True) == [["a 1.jpg", "b.jpg"]]
    assert cells_of(tmp_path, "Ada King\n") == [["Ada King"]]


def test_rows_know_their_lines(tmp_path):
    (tmp_path / "list.csv").write_text('a,b\n\n"two\nlines",c\nd,e\n')
    assert [row.line for row in read_rows(tmp_path / "list.csv")] == [1, 3, 5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("José,a.jpg".encode("cp1252"), "CSV UTF-8"), ('a,b\n"c,d\ne,f\n', "line 2.*quotation marks")],
)
def test_an_unreadable_table_says_why(tmp_path, text, cause):
    with pytest.raises(MienError, match=cause):
        cells_of(tmp_path, text)


def test_a_header_is_found_below_a_title_and_not_repeated():
    header = ["ID", "File name", "Name"]
    rows = [Row(line, cells) for line, cells in enumerate([["Staff"], header, ["1", "a.jpg", "Ada"], header])]
    assert find_header(rows, {"who": ("name", "id"), "where": ("filename",)}) == ({"who": 2, "where": 1}, [rows[2]])
    assert find_header(rows, {"group": ("group",)}) is None


@pytest.mark.parametrize(
    ("value", "cell"),
    [("=1+1", "'=1+1"), (" @x", "' @x"), ("-1+A1", "'-1+A1"), ("O'Neil", "O'Neil"), (-1.5, "-1.5"), (None, "")],
)
def test_no_cell_is_a_formula(value, cell):
    assert safe_cell(value) == cell
