import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mien.gallery.errors import BadNameError
from mien.gallery.names import clean_name


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("Jose\u0301", "Jos\xe9"),
        ("\ufeff Ada\xa0 Lovelace\r\n", "Ada Lovelace"),
        ("\u202eAda\u200b", "Ada"),
        ("a\u200cb", "a\u200cb"),
        ("x" * 200, "x" * 200),
    ],
)
def test_one_spelling(typed, name):
    assert clean_name(typed) == name


@pytest.mark.parametrize(
    ("typed", "cause"),
    [(" \u200b", "empty"), ("x" * 201, "limit of 200"), ("a\x1b[2J", "control"), ("a\udce9", "not text"), (7, "text")],
)
def test_refusals(typed, cause):
    with pytest.raises(BadNameError, match=cause):
        clean_name(typed)


@settings(derandomize=True)
@given(st.text(st.characters(exclude_categories=["Cc", "Cs"]), max_size=30))
def test_cleaning_twice_changes_nothing(text):
    name = clean_name(f"a{text}")
    assert clean_name(name) == name
