"""Any run of changes, and any gallery of format 1, leaves the store equal to a plain dictionary."""

import sqlite3
import tempfile
import zlib
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mien.arrays import unit
from mien.matching.templates import templates_of
from mien.results import Encodings
from mien.store import migrations, templates
from mien.store.codes import to_codes
from mien.store.crops import StoredCrop
from mien.store.locations import open_database
from mien.store.sqlite import SQLite
from mien.store.store import Store, Totals

ENCODERS = "one", "two"
names = st.sampled_from(["Ada", "ada", "Bob", "José", "김"])
pictures = st.integers(0, 7)
encoders = st.sets(st.sampled_from(ENCODERS))
kinds = st.sampled_from(["add", "add", "add", "encode", "move", "erase", "forget"])
changes = st.lists(st.tuples(kinds, names, pictures, encoders), min_size=1, max_size=6)
quick = settings(derandomize=True, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(templates, "BLOCK_PEOPLE", 3)


def encoding(picture, encoder):
    noise = np.random.default_rng([picture, ENCODERS.index(encoder)]).standard_normal((1, 16), np.float32)
    return Encodings(unit(noise + picture % 2 * 2), np.float32([0.6 + picture / 20]))


def crop(picture):
    return StoredCrop(b"png", bytes([picture]))


def check(store, people, faces):
    """`people` is {name: id}, and `faces` is {id: (name, picture, encoders)}."""
    own = {name: sorted(face for face in faces if faces[face][0] == name) for name in people}
    assert {each.name: (each.id, list(each.face_ids)) for each in store.people()} == {
        name: (person, own[name]) for name, person in people.items()
    }
    assert store.totals() == Totals(len(people), len(faces))
    for encoder in ENCODERS:
        assert store.unencoded(encoder) == sorted(face for face in faces if encoder not in faces[face][2])
        expected = {
            people[name]: templates_of(Encodings.joined(found))
            for name in people
            if (found := [encoding(faces[face][1], encoder) for face in own[name] if encoder in faces[face][2]])
        }
        np.testing.assert_equal(store.templates.of(encoder, list(people.values()))[1], expected)
        blocks = [store.templates.block(encoder, number) for number in store.templates.revisions(encoder)]
        assert sorted((p, row.tobytes()) for block in blocks for p, row in zip(*block[1:], strict=True)) == sorted(
            (person, row.tobytes()) for person, each in expected.items() for row in to_codes(each.embeddings)
        )


def apply(store, people, faces, kind, name, picture, chosen):
    face = sorted(faces)[picture % len(faces)] if faces else None
    if kind in ("add", "move") and name not in people:
        last = store.last_person()
        people[name] = store.ensure_person(name)
        assert people[name] > last
    if kind == "add" and people[name] not in store.copies(crop(picture).digest):
        encodings = {encoder: encoding(picture, encoder) for encoder in sorted(chosen)}
        faces[store.add_face(people[name], crop(picture), encodings)] = name, picture, chosen
    elif kind == "encode" and face:
        for encoder in sorted(chosen):
            store.add_encodings(encoder, [face], encoding(faces[face][1], encoder))
        faces[face] = *faces[face][:2], faces[face][2] | chosen
    elif kind == "move" and face:
        store.move_face(face, people[name])
        moved = name, *faces.pop(face)[1:]
        if moved[:2] not in [other[:2] for other in faces.values()]:
            faces[face] = moved
    elif kind == "erase" and face:
        store.remove_face(face)
        del faces[face]
    elif kind == "forget" and name in people:
        store.remove_person(people.pop(name))
        for face in [face for face in faces if faces[face][0] == name]:
            del faces[face]


def test_the_store_follows_any_changes_and_undoes_a_failed_transaction(location):
    @quick
    @given(st.lists(st.tuples(changes, st.sampled_from([False, False, True])), max_size=5))
    def run(transactions):
        with store.writing():
            for person in list(store.people()):
                store.remove_person(person.id)
        people, faces = {}, {}
        for steps, fails in transactions:
            new = dict(people), dict(faces)
            with suppress(ZeroDivisionError), store.writing():
                for step in steps:
                    apply(store, *new, *step)
                people, faces = 1 / 0 if fails else new
            check(store, people, faces)

    with closing(Store(open_database(location, create=True))) as store:
        run()


@quick
@given(st.dictionaries(names, st.dictionaries(pictures, encoders, max_size=4)), st.integers(1, 3), changes)
def test_any_gallery_of_format_1_migrates_whole_and_can_then_be_changed(gallery, id_step, later):
    people = {name: id_step * place for place, name in enumerate(gallery, 1)}
    rows = [(name, *each) for name, own in gallery.items() for each in own.items()]
    faces = {id_step * place: row for place, row in enumerate(sorted(rows, key=lambda row: row[1]), 1)}
    with tempfile.TemporaryDirectory() as folder:
        with closing(sqlite3.connect(path := Path(folder, "gallery.db"))) as old, old:
            old.executescript(migrations.MIGRATIONS[0].sql.format(**SQLite.types))
            sql = "UPDATE mien_state SET people = ?, faces = ?, last_person = 20, last_face = 90"
            old.execute(sql, [len(people), len(faces)])
            for name, person in people.items():
                sql = "INSERT INTO mien_people (id, bucket, name) VALUES (?, ?, ?)"
                old.execute(sql, [person, zlib.crc32(name.casefold().encode()) & 0xFFFF, name])
            for face, (name, picture, chosen) in faces.items():
                sql = "INSERT INTO mien_faces (id, person, bucket, crop, digest) VALUES (?, ?, ?, ?, ?)"
                old.execute(sql, [face, people[name], zlib.crc32(crop(picture).digest) & 0xFFFF, *crop(picture)])
                for encoder in chosen:
                    embedding, quality = encoding(picture, encoder)
                    sql = "INSERT INTO mien_encodings (face, encoder, quality, embedding) VALUES (?, ?, ?, ?)"
                    old.execute(sql, [face, encoder, quality.item(), embedding.tobytes()])
        with closing(Store(open_database(path, create=False))) as store:
            check(store, people, faces)
            with store.writing():
                for step in later:
                    apply(store, people, faces, *step)
            check(store, people, faces)
