"""Checking faces and adding them to a store."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mien.engine import Engine, Source
from mien.errors import AmbiguousFaceError, MienError, NoFaceError, PictureError
from mien.gallery.errors import BadNameError, ConflictError, PoorFaceError, StrangerError
from mien.gallery.names import clean_name
from mien.gallery.shortlists import Shortlist, Shortlister
from mien.gallery.values import Enrolment
from mien.matching.templates import Templates, templates_of
from mien.results import Encodings, Face
from mien.store.crops import StoredCrop, pack_crop
from mien.store.store import Store
from mien.vision.pictures import Picture

FACES_PER_COMMIT = 64
SECONDS_PER_COMMIT = 1.0


class Entry(NamedTuple):
    """A face that is ready to store. `label` is what messages call it."""

    name: str
    label: str
    face: Face
    crop: StoredCrop


class Enroller:
    """`force` and `trust_name` are those of `Gallery.enroll`."""

    def __init__(self, store: Store, engine: Engine, shortlister: Shortlister, force: bool, trust_name: bool) -> None:
        self._store, self._engine, self._shortlister = store, engine, shortlister
        self._force, self._trust_name = force, trust_name

    def prepare(self, name: str, image: Source | Face, face_index: int | None = None) -> Entry:
        name, label = clean_name(name), _label(image)
        face = self._engine.main_face(image, face_index)
        if not self._engine.matcher.can_enrol(face):
            why = ", ".join([*face.flaws, f"quality {face.quality:.2f}"])
            raise PoorFaceError(f"{label}: the face is too poor to enrol ({why})")
        return Entry(name, label, face, pack_crop(face.crop))

    def add_many(self, pairs: Iterable[tuple[str, Source | Face]]) -> Iterator[Enrolment | MienError]:
        """One result a pair, in order, each given only once it is on disk."""
        batch: list[Entry | MienError] = []
        due = time.monotonic() + SECONDS_PER_COMMIT
        for count, prepared in enumerate(self._engine.runtime.map(self._attempt, pairs), 1):
            batch.append(prepared)
            if len(batch) == FACES_PER_COMMIT or time.monotonic() > due:
                yield from self._add_good(batch, count)
                batch, due = [], time.monotonic() + SECONDS_PER_COMMIT
        if batch:
            yield from self._add_good(batch, count)

    def add(self, entries: Sequence[Entry], attempts: int = 1) -> list[Enrolment | ConflictError]:
        """Store faces in one transaction. `attempts` shares the stranger rate out over a long list of new people."""
        if self._force:
            with self._store.writing():
                return [self._put(entry) for entry in entries]
        # Any long work of encoding is done before other writers are made to wait.
        self._shortlister.encode_missing()
        with self._shortlister.lock, self._store.writing():
            named = [person for entry in entries if (person := self._person(entry))]
            shortlist = self._shortlister.shortlist(Encodings.of([entry.face for entry in entries]), including=named)
            shortlist = shortlist._replace(gallery_size=shortlist.gallery_size + len(entries))
            return [self._put_checked(entry, shortlist, attempts) for entry in entries]

    def _attempt(self, pair: tuple[str, Source | Face]) -> Entry | MienError:
        try:
            return self.prepare(*pair)
        except BadNameError as error:
            return BadNameError(f"{_label(pair[1])}: {error}")
        except (PictureError, NoFaceError, AmbiguousFaceError, PoorFaceError) as error:
            # The traceback would keep the whole picture in memory.
            return type(error)(str(error))

    def _add_good(self, batch: list[Entry | MienError], attempts: int) -> list[Enrolment | MienError]:
        entries = [entry for entry in batch if isinstance(entry, Entry)]
        results = iter(self.add(entries, attempts) if entries else ())
        return [next(results) if isinstance(entry, Entry) else entry for entry in batch]

    def _person(self, entry: Entry) -> int | None:
        return self._store.namesakes(entry.name).get(entry.name)

    def _put_checked(self, entry: Entry, shortlist: Shortlist, attempts: int) -> Enrolment | ConflictError:
        person = self._person(entry)
        if person in self._store.copies(entry.crop.digest):
            return self._put(entry)
        if conflict := self._conflict(entry, person, shortlist, attempts):
            return conflict
        enrolment = self._put(entry)
        # The store's templates change only at the commit, and the rest of the batch is checked against this face too.
        person = self._store.ensure_person(entry.name)
        earlier = [shortlist.people[person]] if person in shortlist.people else []
        shortlist.people[person] = Templates.joined([*earlier, templates_of(entry.face.encodings)])
        shortlist.names[person] = entry.name
        return enrolment

    def _conflict(self, entry: Entry, person: int | None, shortlist: Shortlist, attempts: int) -> ConflictError | None:
        matcher, face = self._engine.matcher, entry.face.encodings
        (answer,) = shortlist.search(matcher, face, attempts=attempts)
        if answer.person is not None and answer.person != person:
            return ConflictError(
                f"{entry.label}: this face is already enrolled as '{shortlist.names[answer.person]}' (similarity "
                f"{answer.verdict.similarity:.2f}); if '{entry.name}' is someone else, force the enrolment"
            )
        if self._trust_name or answer.person is not None or person not in shortlist.people:
            return None
        if matcher.is_plainly_another(face, shortlist.people[person]):
            return StrangerError(
                f"{entry.label}: this face is plainly not the '{entry.name}' who is enrolled; "
                "choose another name or, if it is them, force the enrolment"
            )
        return None

    def _put(self, entry: Entry) -> Enrolment:
        store = self._store
        person, copies = store.ensure_person(entry.name), store.copies(entry.crop.digest)
        moved_from = None
        for other in copies.keys() - {person} if self._force and not self._trust_name else ():
            moved_from = store.name_of(other)
            store.move_face(copies[other], person)
        face = store.copies(entry.crop.digest).get(person)
        if face is None:
            face = store.add_face(person, entry.crop, {self._shortlister.encoder: entry.face.encodings})
        return Enrolment(entry.name, face, entry.face.quality, new=person not in copies, moved_from=moved_from)


def _label(image: Source | Face) -> str:
    if isinstance(image, Picture):
        return image.name
    return os.fspath(image) if isinstance(image, str | os.PathLike) else "the picture"
