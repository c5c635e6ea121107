"""Moving people between stores. An export is itself a SQLite gallery."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from mien.errors import MienError, StoreError
from mien.files import check_output
from mien.gallery.names import clean_name
from mien.progress import with_progress
from mien.store.crops import pack_crop
from mien.store.locations import Location, is_url, open_database
from mien.store.store import Person, Store, Totals

FACES_PER_COMMIT = 128


def copy(source: Store, target: Store) -> Totals:
    """Add what the target lacks, and count it. People arrive whole, so a stopped copy can simply be run again.

    They arrive in the order of their ids, so in a new gallery each keeps theirs.
    """
    people = faces = 0
    for batch in _batches(with_progress(source.people(), "Copying people", source.totals().people)):
        # Reading comes first, so that the two stores are never locked at once.
        crops = source.crops([face for person in batch for face in person.face_ids])
        rows = {face: (pack_crop(crop), source.all_encodings(face)) for face, crop in crops.items()}
        with target.writing():
            before = target.totals()
            for person in batch:
                owner = target.ensure_person(clean_name(person.name), person.id)
                for crop, encodings in (rows[face] for face in person.face_ids if face in rows):
                    if owner not in target.copies(crop.digest):
                        target.add_face(owner, crop, encodings)
            after = target.totals()
        people, faces = people + after.people - before.people, faces + after.faces - before.faces
    last_person = source.last_person()
    with target.writing():
        target.retire_ids(last_person)
    return Totals(people, faces)


def export(source: Store, location: Location) -> Totals:
    """Write a new file, which gets its name only when it is whole."""
    if is_url(location):
        raise StoreError("an export is a file; to fill a database, open it as the gallery and import into it")
    path = Path(location).expanduser()
    _check_free(path)
    try:
        with tempfile.TemporaryDirectory(".partial", f"{path.name}.", path.parent) as folder:
            with closing(Store(open_database(Path(folder, path.name), create=True))) as target:
                totals = copy(source, target)
            _check_free(path)
            Path(folder, path.name).replace(path)
    except OSError as error:
        raise StoreError(f"{path}: cannot write the export ({error.strerror})") from error
    return totals


def _check_free(path: Path) -> None:
    """Not even an earlier export is replaced: it may be a gallery in use, or the only backup."""
    try:
        check_output(path)
    except MienError as error:
        raise StoreError(str(error)) from None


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
