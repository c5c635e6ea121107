import itertools
import logging
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import mien
from galleries import made_up
from mien.gallery.errors import StoreError, UnavailableError
from mien.gallery.shortlists import SEARCHES_BEFORE_LOADING
from services import PASSWORD, free_port


@pytest.fixture
def location(postgres):
    return postgres.new_gallery()


def test_the_first_searches_run_in_the_database(gallery, location, engine, faces):
    gallery.enroll_many((f"p{i}", photos[0]) for i, photos in enumerate(faces))
    with mien.Gallery(location, engine) as fresh:
        early = [fresh.candidates(faces[2][1].encodings, 2)[0] for _ in range(SEARCHES_BEFORE_LOADING)]
        assert len(fresh._shortlister._index) == 0
        late = fresh.candidates(faces[2][1].encodings, 2)[0]
        assert len(fresh._shortlister._index) == 4
    assert late[0].name == "p2"
    assert [(c.name, vars(c.verdict)) for c in early[0]] == [(c.name, vars(c.verdict)) for c in late]


def test_a_crash_amid_enrolments_loses_none_that_was_acknowledged(gallery, postgres, face, faces):
    acknowledged, under_way, numbers = [], threading.Event(), itertools.count()

    def enrol_until_refused(_):
        with pytest.raises(UnavailableError):
            for i in numbers:
                gallery.enroll(f"p{i}", made_up(face, i))
                acknowledged.append(i)
                if len(acknowledged) > 12:
                    under_way.set()

    with ThreadPoolExecutor(3) as pool:
        ends = pool.map(enrol_until_refused, range(3))
        assert under_way.wait(60)
        postgres.crash()
    postgres.start()
    list(ends)
    matches = gallery.match([made_up(face, i) for i in acknowledged])
    assert [match.name for match in matches] == [f"p{i}" for i in acknowledged]

    # A restart between two calls goes unnoticed.
    postgres.crash()
    postgres.start()
    assert gallery.enroll("Ada", faces[1][0], force=True).new


def test_a_database_that_is_down_is_one_error_and_no_log(location, postgres, monkeypatch, capsys):
    monkeypatch.setattr("mien.store.postgres.CONNECT_SECONDS", 1)
    monkeypatch.setattr(logging.root, "handlers", [])
    with mien.Gallery(location) as gallery:
        postgres.crash()
        try:
            with pytest.raises(UnavailableError):
                gallery.people()
        finally:
            postgres.start()
    assert capsys.readouterr().err == ""


def test_pgvector_may_be_in_a_schema_off_the_search_path(location, engine, faces):
    with psycopg.connect(location, autocommit=True) as connection:
        connection.execute('CREATE SCHEMA "Add ons"; CREATE EXTENSION vector SCHEMA "Add ons"')
        try:
            with mien.Gallery(f"{location}?options=-csearch_path%3D%22Add%5C%20ons%22") as neighbour:
                neighbour.add_person("Not ours")
            with mien.Gallery(location, engine) as gallery:
                gallery.enroll("Ada", faces[0][0])
                assert gallery.match([faces[0][1]])[0].name == "Ada"
                assert gallery.totals().people == 1
        finally:
            connection.execute('DROP SCHEMA "Add ons" CASCADE')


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
