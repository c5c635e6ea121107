"""Moving people between stores. An export is itself a SQLite gallery."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from mien.gallery.crops import pack_crop
from mien.gallery.errors import StoreError
from mien.gallery.locations import Location, is_url, open_database
from mien.gallery.names import clean_name
from mien.gallery.store import Store
from mien.gallery.values import Person, Totals
from mien.progress import with_progress

FACES_PER_COMMIT = 128


def copy(source: Store, target: Store) -> Totals:
    """Add what the target lacks, and count it. People arrive whole, so a stopped copy can simply be run again."""
    people = faces = 0
    for batch in _batches(with_progress(source.people(), "Copying people", source.state().people)):
        # Reading comes first, so that the two stores are never locked at once.
        crops = source.crops([face for person in batch for face in person.face_ids])
        rows = {face: (pack_crop(crop), source.all_encodings(face)) for face, crop in crops.items()}
        with target.writing():
            before = target.state()
            for person in batch:
                owner = target.ensure_person(clean_name(person.name))
                for crop, encodings in (rows[face] for face in person.face_ids if face in rows):
                    if target.twin(owner, crop.digest) is None:
                        target.add_face(owner, crop, encodings)
            after = target.state()
        people, faces = people + after.people - before.people, faces + after.faces - before.faces
    return Totals(people, faces)


def export(source: Store, location: Location) -> Totals:
    """Write a new file, which gets its name only when it is whole."""
    if is_url(location):
        raise StoreError("an export is a file; to fill a database, open it as the gallery and import into it")
    path = Path(location).expanduser()
    if os.path.lexists(path):
        raise StoreError(f"{path}: already exists, and an export never overwrites a file")
    try:
        with tempfile.TemporaryDirectory(".partial", f"{path.name}.", path.parent) as folder:
            with closing(Store(open_database(Path(folder, path.name), create=True))) as target:
                totals = copy(source, target)
            Path(folder, path.name).rename(path)
    except OSError as error:
        raise StoreError(f"{path}: cannot write the export ({error.strerror})") from error
    return totals


def _batches(people: Iterable[Person]) -> Iterator[list[Person]]:
    batch: list[Person] = []
    size = 0
    for person in people:
        batch.append(person)
        size += len(person.face_ids) or 1
        if size >= FACES_PER_COMMIT:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
