"""The gallery as its users see it."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import closing, suppress
from typing import Self

from mien.engine import Engine, Source
from mien.errors import MienError
from mien.gallery import transfer
from mien.gallery.enrolment import Enroller
from mien.gallery.errors import ConflictError, NotEnrolledError
from mien.gallery.names import clean_name
from mien.gallery.shortlists import Shortlister
from mien.gallery.values import Candidate, Enrolment
from mien.matching.search import SHORTLIST, verify_person
from mien.progress import with_progress
from mien.results import Encodings, Face, Match, Verdict
from mien.store.locations import Location, open_database
from mien.store.store import Person, Store, Totals


class Gallery:
    """The people who are enrolled. Any number of threads and processes can share one.

    `location` is a file or a postgresql:// URL: by default `MIEN_GALLERY`, or else a file in the user's data folder.
    With `create=False`, a gallery that does not exist is an error. A change is on disk when its call returns, and
    every later query knows of it, in any process.
    """

    def __init__(self, location: Location | None = None, engine: Engine | None = None, *, create: bool = True) -> None:
        self._store = Store(open_database(location, create))
        self.location = self._store.label
        """Where the gallery is, without any password."""
        self._engine = engine
        self._shortlists: Shortlister | None = None
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

    @property
    def engine(self) -> Engine:
        """The engine that was given, or a default one. Listing and erasing people need none."""
        with self._lock:
            self._engine = self._engine or Engine()
            return self._engine

    def load(self) -> None:
        """Do now what the first search would do: encode the faces that this pack has not seen, and read them all."""
        self._shortlister.load()

    def enroll(
        self,
        name: str,
        image: Source | Face,
        *,
        force: bool = False,
        trust_name: bool = False,
        face_index: int | None = None,
    ) -> Enrolment:
        """Add a picture's largest face, or the one numbered `face_index`, to a new or known person.

        A face that is too poor is refused. So is one that belongs to another name, or plainly not to this one, unless
        `force` is set; a forced face that is stored under another name moves to this one. With `trust_name`, as in
        CompreFace, one name may hold the faces of different people, and no face moves.
        """
        enroller = Enroller(self._store, self.engine, self._shortlister, force, trust_name)
        result = enroller.add([enroller.prepare(name, image, face_index)])[0]
        if isinstance(result, MienError):
            raise result
        return result

    def enroll_many(
        self,
        pairs: Iterable[tuple[str, Source | Face]],
        *,
        force: bool = False,
        trust_name: bool = False,
        on_result: Callable[[Enrolment | MienError], object] | None = None,
    ) -> list[Enrolment | MienError]:
        """Enrol (name, picture) pairs on every core. A pair that is refused has its error in its place.

        `on_result` is called with each result as soon as it is on disk.
        """
        enroller, results = Enroller(self._store, self.engine, self._shortlister, force, trust_name), []
        total = len(pairs) if isinstance(pairs, Sized) else None
        for result in with_progress(enroller.add_many(pairs), "Enrolling", total):
            results.append(result)
            if on_result:
                on_result(result)
        return results

    def identify(self, image: Source) -> list[Match]:
        """A match for each face in a picture, largest first."""
        return self.match(self.engine.detect(image))

    def identify_many(self, images: Iterable[Source]) -> Iterator[list[Match] | MienError]:
        """`identify` on one picture a core, in order. A picture that cannot be read yields its error."""
        return self.engine.each(self.identify, images)

    def match(self, faces: Sequence[Face], *, attempts: float = 1) -> list[Match]:
        """A match for each of the faces of one picture. No two get the same name.

        Where one stranger is tried several times, as in a video, `attempts` shares the stranger rate among the tries.
        """
        return [match for match, _ in self.search(faces, 0, attempts=attempts)]

    def search(self, faces: Sequence[Face], top: int, *, attempts: float = 1) -> list[tuple[Match, list[Candidate]]]:
        """As `match`, with each face's `top` closest people whether they pass or not, most similar first."""
        if not len(faces):
            return []
        queries = Encodings.of(faces)
        shortlist = self._shortlister.shortlist(queries, top)
        answers = shortlist.search(self.engine.matcher, queries, top=top, attempts=attempts, one_picture=True)
        return [
            (Match(**vars(answer.verdict), face=face, name=shortlist.name(answer)), shortlist.candidates(answer))
            for face, answer in zip(faces, answers, strict=True)
        ]

    def candidates(self, queries: Encodings, count: int = SHORTLIST) -> list[list[Candidate]]:
        """For each query, its `count` closest people whether they pass or not, most similar first."""
        shortlist = self._shortlister.shortlist(queries, count)
        return [shortlist.candidates(answer) for answer in shortlist.search(self.engine.matcher, queries, top=count)]

    def verify(self, name: str, image: Source | Face) -> Verdict:
        """Whether a picture shows this person, going by all their stored faces."""
        person = self.person(name)
        self._shortlister.encode_missing(person.face_ids)
        _, templates = self._store.templates.of(self._shortlister.encoder, [person.id])
        if not templates:
            raise NotEnrolledError(f"'{person.name}' has no stored face")
        return verify_person(self.engine.matcher, self.engine.main_face(image).encodings, templates[person.id])

    def totals(self) -> Totals:
        return self._store.totals()

    def people(self) -> list[Person]:
        """Everyone, by name."""
        return sorted(self._store.people(), key=lambda person: (person.name.casefold(), person.name))

    def person(self, name: str) -> Person:
        name = clean_name(name)
        found = self._store.namesakes(name)
        if name not in found:
            hint = f"; did you mean '{next(iter(found))}'?" if found else ""
            raise NotEnrolledError(f"no one named '{name}' is enrolled{hint}")
        return Person(name, tuple(self._store.face_ids(found[name])), found[name])

    def spelling(self, name: str) -> str | None:
        """The enrolled name that is this one but for letter case, if there is one."""
        name = clean_name(name)
        found = self._store.namesakes(name)
        return name if name in found else next(iter(found), None)

    def add_person(self, name: str) -> Person:
        """Add someone who has no face yet. `enroll` does not need this."""
        name = clean_name(name)
        with self._store.writing():
            if name in self._store.namesakes(name):
                raise ConflictError(f"'{name}' is already enrolled")
            return Person(name, (), self._store.ensure_person(name))

    def rename(self, old: str, new: str, merge: bool = False) -> Person:
        """Change a name. If the new one is taken, `merge` makes the two people one, with the new name's id."""
        old, new = clean_name(old), clean_name(new)
        with self._store.writing():
            person, other = self.person(old), self._store.namesakes(new).get(new)
            if other is None or other == person.id:
                self._store.rename_person(person.id, new)
            elif merge:
                for face in person.face_ids:
                    self._store.move_face(face, other)
                self._store.remove_person(person.id)
            else:
                raise ConflictError(f"'{new}' is already enrolled; if '{old}' is the same person, merge them")
            return self.person(new)

    def remove(self, name: str) -> int:
        """Erase a person: their name, pictures and embeddings. Returns how many faces they had."""
        with self._store.writing():
            return self._store.remove_person(self.person(name).id)

    def picture(self, face_id: int) -> bytes:
        """A stored face's aligned crop, as PNG."""
        return self._picture(face_id)[1]

    def stored_face(self, face_id: int) -> tuple[str, Encodings]:
        """Whose a stored face is, and its encoding."""
        name = self._picture(face_id)[0]
        self._shortlister.encode_missing([face_id])
        if not (found := self._store.encodings(self._shortlister.encoder, [face_id])):
            raise NotEnrolledError(f"the face {face_id} has just been erased")
        return name, found

    def move_face(self, face_id: int, name: str) -> Person:
        """Give a stored face, unchecked, to a new or known person. Its old owner stays, even with no face left."""
        with self._store.writing():
            self._picture(face_id)
            self._store.move_face(face_id, self._store.ensure_person(clean_name(name)))
            return self.person(name)

    def remove_face(self, face_id: int) -> str:
        """Erase one stored face, and return whose it was. The person stays, even with no face left."""
        with self._store.writing():
            name = self._picture(face_id)[0]
            self._store.remove_face(face_id)
        return name

    def remove_faces(self, face_ids: Iterable[int]) -> dict[int, str]:
        """Erase several at once, passing over ids that are not stored. Returns whose each erased one was."""
        names = {}
        with self._store.writing():
            for face_id in face_ids:
                with suppress(NotEnrolledError):
                    names[face_id] = self.remove_face(face_id)
        return names

    def clear(self) -> int:
        """Erase everyone. Returns how many people there were."""
        with self._store.writing():
            return len([self._store.remove_person(person.id) for person in self._store.people()])

    def export(self, path: Location) -> Totals:
        """Write everyone to a new file, which is itself a gallery."""
        return transfer.export(self._store, path)

    def import_from(self, location: Location) -> Totals:
        """Add the people of an export or another gallery, and count what was new. One name is one person."""
        with closing(Store(open_database(location, create=False, upgrade=False))) as source:
            return transfer.copy(source, self._store)

    def _picture(self, face_id: int) -> tuple[str, bytes]:
        if (found := self._store.picture(face_id)) is None:
            raise NotEnrolledError(f"no stored face has the id {face_id}")
        return found

    @property
    def _shortlister(self) -> Shortlister:
        with self._lock:
            self._shortlists = self._shortlists or Shortlister(self._store, self.engine)
            return self._shortlists
