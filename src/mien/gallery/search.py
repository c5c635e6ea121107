"""From faces to the stored faces that they may be, and from those to names."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from mien.calibration.likeness import MOST_SAMPLED
from mien.engine import Engine
from mien.gallery.mirror import Mirror
from mien.gallery.store import State, Store, StoredFace
from mien.gallery.values import Candidate
from mien.results import Encodings, Face, Match, Verdict

SHORTLIST = 5
"""Each pair has its own threshold, so the closest face is not always the one that passes."""
STALE_SHARE = 0.05


class Searcher:
    """The index only draws up a shortlist. Names and decisions come from the store's rows as they are now."""

    def __init__(self, store: Store, engine: Engine) -> None:
        self.mirror = Mirror(store, engine)
        self._store, self._engine, self._matcher = store, engine, engine.matcher
        self._measured = State(0, 0, 0, 0), 1.0

    def candidates(self, queries: Encodings, attempts: float = 1, count: int = SHORTLIST) -> list[list[Candidate]]:
        """For each query its closest stored faces, best first."""
        return [
            self.judge(queries.take(slice(row, row + 1)), *shortlist)[:count]
            for row, shortlist in enumerate(self._shortlists(queries, attempts, count))
        ]

    def likeness(self, state: State) -> float:
        """How alike the gallery's people are. It is measured again once enough of them have changed."""
        then, factor = self._measured
        if max(abs(now - before) for now, before in zip(state, then, strict=True)) > STALE_SHARE * then.people:
            sample = self._store.faces(self.mirror.encoder, self._store.first_faces(MOST_SAMPLED))
            factor = self._matcher.likeness(Encodings.of([sample[face] for face in sorted(sample)]), state.people)
            self._measured = state, factor
        return factor

    def stored(self, faces: Sequence[int]) -> dict[int, StoredFace]:
        """A few faces by id, without loading or encoding the rest of the gallery."""
        found = self._store.faces(self.mirror.encoder, faces)
        if missing := [face for face in faces if face not in found]:
            self.mirror.encode(missing)
            found |= self._store.faces(self.mirror.encoder, missing)
        return found

    def judge(self, query: Encodings, stored: Mapping[int, StoredFace], among: int | None = None) -> list[Candidate]:
        """One face against stored ones: those that pass first, then by similarity."""
        groups = defaultdict(list)
        for face, row in stored.items():
            groups[self._comparisons(row.faces_of_person, among)].append(face)
        candidates = []
        for comparisons, faces in groups.items():
            verdicts = self._matcher.judge(query, Encodings.of([stored[face] for face in faces]), comparisons)
            candidates += [Candidate(stored[f].name, f, verdict) for f, verdict in zip(faces, verdicts, strict=True)]
        return sorted(candidates, key=lambda c: (c.verdict.decision != "same", -c.verdict.similarity, c.face_id))

    def name(self, faces: Sequence[Face], attempts: float) -> list[Match]:
        """Name the faces of one picture. The closest pairs choose first, and a name goes to one face only."""
        shortlists = self.candidates(Encodings.of(faces), attempts)
        passes = [(i, c) for i, shortlist in enumerate(shortlists) for c in shortlist if c.verdict.decision == "same"]
        chosen: dict[int, Candidate] = {}
        taken = set()
        for i, candidate in sorted(passes, key=lambda pair: -pair[1].verdict.similarity):
            if i not in chosen and candidate.name not in taken:
                chosen[i] = candidate
                taken.add(candidate.name)
        return [
            Match(**vars(chosen[i].verdict), face=face, name=chosen[i].name)
            if i in chosen
            else Match(**vars(self._refusal(face, shortlist)), face=face, name=None)
            for i, (face, shortlist) in enumerate(zip(faces, shortlists, strict=True))
        ]

    def _shortlists(self, queries: Encodings, attempts: float, count: int) -> list[tuple[dict[int, StoredFace], int]]:
        """For each query, the stored faces to judge it against, and how many comparisons its search counts as."""
        # The index rounds embeddings, so it is asked for more faces than are wanted.
        shortlists, state = self.mirror.nearest(queries.embeddings, count * 3 // 2 + 1)
        stored = self._store.faces(self.mirror.encoder, sorted({face for ids in shortlists for face in ids}))
        among = partial(self._matcher.among, state.faces * max(attempts, 1), self.likeness(state))
        return [
            ({face: stored[face] for face in ids if face in stored}, among(quality))
            for ids, quality in zip(shortlists, queries.qualities, strict=True)
        ]

    def _refusal(self, face: Face, shortlist: list[Candidate]) -> Verdict:
        if shortlist:
            verdict = shortlist[0].verdict
        else:
            # An empty gallery is as far from a face as anything can be.
            query = face.encodings
            verdict = self._matcher.judge(query, Encodings(-query.embeddings, query.qualities), 1)[0]
        if verdict.decision != "same":
            return verdict
        return replace(verdict, decision="different" if self._matcher.is_clear(face.quality) else "unsure")

    def _comparisons(self, faces_of_person: int, among: int | None) -> int | None:
        """Each of a person's faces is a chance of a false match, so they share the rate that a 1:1 check allows."""
        if faces_of_person == 1:
            return among
        policy = self._matcher.policy
        return max(among or 0, math.ceil(faces_of_person * policy.stranger_rate / policy.false_match_rate))
