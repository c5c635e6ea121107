"""The fixtures were written by the versions that had those formats, and are never regenerated."""

import multiprocessing
import os
import shutil
import signal
from contextlib import closing
from pathlib import Path

import numpy as np
import psycopg
import pytest

import mien
from mien import samples
from mien.errors import StoreError
from mien.gallery import Person, Totals
from mien.store import migrations
from mien.store.locations import is_url, open_database
from mien.store.store import Store

HERE = Path(__file__).parent
FILES = {1: HERE.parent / "gallery" / "format-1.db", 2: HERE / "format-2.db"}
NEWEST = len(migrations.MIGRATIONS)
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")


def restore(location, number):
    if not is_url(location):
        shutil.copyfile(FILES[number], location)
        return
    with psycopg.connect(location) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        connection.execute((HERE / f"format-{number}.sql").read_bytes())


def as_it_is(location):
    return closing(open_database(location, create=False, upgrade=False))


def format_at(location):
    with as_it_is(location) as database:
        return migrations.format_of(database)


def contents(location):
    with as_it_is(location) as database:
        store = Store(database)
        people = list(store.people())
        faces = [face for person in people for face in person.face_ids]
        encodings = [
            {encoder: [part.tobytes() for part in encoding] for encoder, encoding in store.all_encodings(face).items()}
            for face in faces
        ]
        return people, store.totals(), store.last_person(), [store.picture(face) for face in faces], encodings


@pytest.mark.parametrize("number", range(1, NEWEST + 1))
def test_every_format_opens_whole_with_any_pack(location, engine, number):
    restore(location, number)
    before = contents(location)
    with mien.Gallery(location, engine, create=False) as gallery:
        assert (format_at(location), contents(location)) == (NEWEST, before)
        assert gallery.identify(samples.SUBJECT_10_AGAIN)[0].name == "José"
        assert gallery.verify("Grace", samples.HOPPER).decision == "same"
        gallery.enroll("Eileen", samples.COLLINS)
        assert gallery.person("Eileen").id == before[2] + 1
        assert gallery.identify(samples.COLLINS)[0].name == "Eileen"


def test_ids_of_format_1_last_and_erased_ones_stay_unused(postgres):
    restore(url := postgres.new_gallery(), 1)
    with mien.Gallery(url) as gallery:
        assert gallery.people() == [Person("Grace", (3,), 3), Person("José", (2, 4), 2), Person("Nobody yet", (), 4)]
        assert gallery.add_person("New").id == 6


def test_the_newest_format_holds_templates_as_this_version_makes_them(location):
    """A change to how templates or codes are made needs a migration, even an empty one, so that they are rebuilt."""
    restore(location, NEWEST)
    with as_it_is(location) as database:
        tables, ((encoder,),) = Store(database).templates, database.run("SELECT encoder FROM mien_encoders")
        stored, block = tables.of(encoder, [2, 3])[1], tables.block(encoder, 0)
        with database.writing():
            tables.rebuild()
        for person, templates in tables.of(encoder, [2, 3])[1].items():
            for now, then in zip(templates, stored[person], strict=True):
                np.testing.assert_allclose(now, then, atol=1e-5)
        np.testing.assert_allclose(
            tables.block(encoder, 0).codes, block.codes[block.people.argsort(kind="stable")], atol=1
        )


def test_importing_format_1_leaves_it_as_it_is(location, tmp_path):
    restore(location, 1)
    before = contents(location)
    with mien.Gallery(tmp_path / "new.db") as gallery:
        assert gallery.import_from(location) == before[1]
        assert {(each.name, each.id) for each in gallery.people()} == {(each.name, each.id) for each in before[0]}
    assert contents(tmp_path / "new.db")[4] == before[4]
    assert format_at(location) == 1
    assert is_url(location) or Path(location).read_bytes() == FILES[1].read_bytes()


def test_a_read_only_database_in_format_1_says_what_to_do_and_that_works(postgres, tmp_path):
    restore(url := postgres.new_gallery(), 1)
    read_only = f"{url}?options=-cdefault_transaction_read_only%3Don"
    with pytest.raises(StoreError, match=r"older format 1, and is read-only.*mien people import"):
        mien.Gallery(read_only)
    with mien.Gallery(tmp_path / "new.db") as gallery:
        assert gallery.import_from(read_only) == Totals(3, 3)


def open_in_a_child(location, before_statement):
    """Start a process that opens the gallery, and calls `before_statement` with each statement that it runs."""

    def child():
        with as_it_is(location) as database:
            kind = type(database)
        run = kind.run

        def watched(self, sql, *parameters):
            before_statement(sql)
            return run(self, sql, *parameters)

        kind.run = watched
        mien.Gallery(location).close()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    return process


@needs_fork
@pytest.mark.parametrize(
    "statement",
    ["DROP TABLE mien_removals", "CREATE TABLE mien_templates", "INTO mien_template_blocks", "SET format"],
)
def test_a_migration_that_is_killed_leaves_the_old_format_whole(location, statement):
    restore(location, 1)
    before = contents(location)
    process = open_in_a_child(location, lambda sql: statement in sql and os.kill(os.getpid(), signal.SIGKILL))
    process.join(60)
    assert process.exitcode == -signal.SIGKILL
    assert (format_at(location), contents(location)) == (1, before)
    mien.Gallery(location).close()
    assert (format_at(location), contents(location)) == (NEWEST, before)


@needs_fork
def test_processes_that_all_find_the_old_format_migrate_it_once(location):
    restore(location, 1)
    before = contents(location)
    all_have_looked = multiprocessing.get_context("fork").Barrier(3, timeout=30)

    def wait_to_write(sql):
        if "BEGIN" in sql or "advisory" in sql:
            all_have_looked.wait()

    processes = [open_in_a_child(location, wait_to_write) for _ in range(3)]
    for process in processes:
        process.join(60)
    assert [process.exitcode for process in processes] == [0, 0, 0]
    assert (format_at(location), contents(location)) == (NEWEST, before)


def test_erasing_after_a_migration_leaves_no_byte(tmp_path):
    restore(path := tmp_path / "gallery.db", 1)
    people, _, _, pictures, encodings = contents(path)
    with mien.Gallery(path) as gallery:
        gallery.remove(people[0].name)
    data = path.read_bytes()
    for person, (_, png), by_encoder in zip(people, pictures, encodings, strict=True):
        pieces = [person.name.encode(), png[60:76], *(embedding[:16] for embedding, _ in by_encoder.values())]
        assert [piece in data for piece in pieces] == [person != people[0]] * len(pieces)
