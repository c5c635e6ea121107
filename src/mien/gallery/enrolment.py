"""Checking faces and adding them to a store."""

import heapq
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mien.engine import Engine, Source
from mien.errors import AmbiguousFaceError, MienError, NoFaceError, PictureError
from mien.gallery.crops import StoredCrop, pack_crop
from mien.gallery.errors import BadNameError, ConflictError, PoorFaceError
from mien.gallery.names import clean_name
from mien.gallery.search import SHORTLIST, Searcher
from mien.gallery.store import Store, StoredFace
from mien.gallery.values import Candidate, Enrolment
from mien.results import Encodings, Face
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
    def __init__(self, store: Store, engine: Engine, searcher: Searcher) -> None:
        self._store, self._engine, self._searcher = store, engine, searcher

    def prepare(self, name: str, image: Source | Face, face_index: int | None = None) -> Entry:
        name, label = clean_name(name), _label(image)
        face = self._engine.main_face(image, face_index)
        if not self._engine.matcher.is_clear(face.quality):
            raise PoorFaceError(f"{label}: the face is too small or blurred to enrol (quality {face.quality:.2f})")
        return Entry(name, label, face, pack_crop(face.crop))

    def add_many(self, pairs: Iterable[tuple[str, Source | Face]], force: bool) -> Iterator[Enrolment | MienError]:
        """One result a pair, in order, each given only once it is on disk."""
        batch: list[Entry | MienError] = []
        due = time.monotonic() + SECONDS_PER_COMMIT
        for count, prepared in enumerate(self._engine.runtime.map(self._attempt, pairs), 1):
            batch.append(prepared)
            if len(batch) == FACES_PER_COMMIT or time.monotonic() > due:
                yield from self._add_good(batch, force, count)
                batch, due = [], time.monotonic() + SECONDS_PER_COMMIT
        if batch:
            yield from self._add_good(batch, force, count)

    def add(self, entries: Sequence[Entry], force: bool, attempts: int = 1) -> list[Enrolment | ConflictError]:
        """Store faces in one transaction. `attempts` shares the stranger rate out over a long list of new people."""
        mirror = self._searcher.mirror
        if force:
            with self._store.writing():
                return [self._known(entry) or self._insert(entry) for entry in entries]
        # Any long work of encoding is done before other writers are made to wait.
        mirror.encode_missing()
        with mirror.lock, self._store.writing():
            queries = Encodings.of([entry.face for entry in entries])
            shortlists = self._searcher.candidates(queries, attempts)
            among = (self._store.state().faces + len(entries)) * attempts
            results: list[Enrolment | ConflictError] = []
            added: dict[int, StoredFace] = {}
            for entry, shortlist in zip(entries, shortlists, strict=True):
                # The index learns of this batch's faces only after the commit.
                rivals = shortlist + self._searcher.judge(entry.face.encodings, _closest(entry.face, added), among)
                result = self._known(entry) or _conflict(entry, rivals) or self._insert(entry)
                if isinstance(result, Enrolment):
                    added[result.face_id] = StoredFace(entry.name, 1, entry.face.quality, entry.face.embedding)
                results.append(result)
            return results

    def _attempt(self, pair: tuple[str, Source | Face]) -> Entry | MienError:
        try:
            return self.prepare(*pair)
        except BadNameError as error:
            return BadNameError(f"{_label(pair[1])}: {error}")
        except (PictureError, NoFaceError, AmbiguousFaceError, PoorFaceError) as error:
            # The traceback would keep the whole picture in memory.
            return type(error)(str(error))

    def _add_good(self, batch: list[Entry | MienError], force: bool, attempts: int) -> list[Enrolment | MienError]:
        entries = [entry for entry in batch if isinstance(entry, Entry)]
        results = iter(self.add(entries, force, attempts) if entries else ())
        return [next(results) if isinstance(entry, Entry) else entry for entry in batch]

    def _known(self, entry: Entry) -> Enrolment | None:
        person = self._store.namesakes(entry.name).get(entry.name)
        face = None if person is None else self._store.twin(person, entry.crop.digest)
        return None if face is None else Enrolment(entry.name, face, entry.face.quality, new=False)

    def _insert(self, entry: Entry) -> Enrolment:
        encodings = {self._searcher.mirror.encoder: entry.face.encodings}
        face = self._store.add_face(self._store.ensure_person(entry.name), entry.crop, encodings)
        return Enrolment(entry.name, face, entry.face.quality, new=True)


def _closest(face: Face, others: dict[int, StoredFace]) -> dict[int, StoredFace]:
    return dict(heapq.nlargest(SHORTLIST, others.items(), key=lambda item: item[1].embedding @ face.embedding))


def _conflict(entry: Entry, rivals: list[Candidate]) -> ConflictError | None:
    passes = [rival for rival in rivals if rival.verdict.decision == "same"]
    owner = max(passes, key=lambda rival: rival.verdict.similarity, default=None)
    if owner is None or owner.name == entry.name:
        return None
    return ConflictError(
        f"{entry.label}: this face is already enrolled as '{owner.name}' (similarity {owner.verdict.similarity:.2f}); "
        f"if '{entry.name}' is someone else, force the enrolment"
    )


def _label(image: Source | Face) -> str:
    if isinstance(image, Picture):
        return image.name
    return os.fspath(image) if isinstance(image, str | os.PathLike) else "the picture"
