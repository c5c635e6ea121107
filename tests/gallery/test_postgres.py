import traceback

import pytest
from services import PASSWORD, free_port

import mien
from mien.gallery.errors import StoreError
from mien.gallery.mirror import SEARCHES_BEFORE_LOADING


@pytest.fixture
def location(postgres):
    return postgres.new_gallery()


def test_the_first_searches_run_in_the_database(gallery, location, engine, faces):
    gallery.enroll_many((f"p{i}", photos[0]) for i, photos in enumerate(faces))
    with mien.Gallery(location, engine) as fresh:
        early = [fresh.candidates(faces[2][1].encodings, 2)[0] for _ in range(SEARCHES_BEFORE_LOADING)]
        assert len(fresh._searcher.mirror._index) == 0
        late = fresh.candidates(faces[2][1].encodings, 2)[0]
        assert len(fresh._searcher.mirror._index) == 4
    assert late[0].name == "p2"
    assert [(c.name, vars(c.verdict)) for c in early[0]] == [(c.name, vars(c.verdict)) for c in late]


def test_a_crash_of_the_database_loses_nothing_and_needs_no_reopening(gallery, postgres, faces):
    gallery.enroll("Ada", faces[0][0])
    postgres.crash()
    postgres.start()
    gallery.enroll("Bob", faces[1][0], force=True)
    postgres.crash()
    try:
        with pytest.raises(StoreError, match="does not answer"):
            gallery.people()
    finally:
        postgres.start()
    assert [match.name for match in gallery.match([faces[0][1], faces[1][1]])] == ["Ada", "Bob"]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://mien:hunter2@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgresql://mien@127.0.0.1:{port}/postgres?password=hunter2", "password authentication failed"),
        ("postgresql://mien:{password}@127.0.0.1:{port}/typo", '"typo" does not exist'),
        ("postgresql://mien:hunter2@127.0.0.1:{closed}/postgres", "refused"),
        ("postgresql://mien:x@hunter2@127.0.0.1:{port}/postgres", "%40"),
        ("postgresql://mien:hunter2/x@127.0.0.1:{port}/postgres", "%2F"),
        ("postgresql://mien:hunter2%zz@127.0.0.1:{port}/postgres", "%25"),
    ],
)
def test_messages_name_the_cause_and_never_the_password(postgres, url, cause):
    with pytest.raises(StoreError, match=cause) as refusal:
        mien.Gallery(url.format(port=postgres.port, password=PASSWORD, closed=free_port()))
    told = "".join(traceback.format_exception(refusal.value))
    assert "hunter2" not in told
    assert PASSWORD not in told


def test_the_location_is_shown_without_its_password(gallery, location):
    assert gallery.location == location.replace(f":{PASSWORD}", "")
