"""From faces to the stored faces that they may be, and from those to names."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mien.engine import Engine
from mien.gallery.mirror import Mirror
from mien.gallery.store import Store, StoredFace
from mien.gallery.values import Candidate
from mien.results import Encodings, Face, Match, Verdict

SHORTLIST = 5
"""Each pair has its own threshold, so the closest face is not always the one that passes."""


class Searcher:
    """The index only draws up a shortlist. Names and decisions come from the store's rows as they are now."""

    def __init__(self, store: Store, engine: Engine) -> None:
        self.mirror = Mirror(store, engine)
        self._store, self._matcher = store, engine.matcher

    def candidates(self, queries: Encodings, attempts: float = 1, count: int = SHORTLIST) -> list[list[Candidate]]:
        """For each query its closest stored faces, best first."""
        # The index rounds embeddings, so it is asked for more faces than are wanted.
        shortlists, searched = self.mirror.nearest(queries.embeddings, count * 3 // 2 + 1)
        stored = self._store.faces(self.mirror.encoder, sorted({face for ids in shortlists for face in ids}))
        return [
            self.judge(
                Encodings(embedding[None], quality[None]),
                {face: stored[face] for face in ids if face in stored},
                math.ceil(searched * max(attempts, 1)),
            )[:count]
            for embedding, quality, ids in zip(*queries, shortlists, strict=True)
        ]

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
            verdicts = self._matcher.judge(query, stack([stored[face] for face in faces]), comparisons)
            candidates += [Candidate(stored[f].name, f, verdict) for f, verdict in zip(faces, verdicts, strict=True)]
        return sorted(candidates, key=lambda c: (c.verdict.decision != "same", -c.verdict.similarity, c.face_id))

    def name(self, faces: Sequence[Face], attempts: float) -> list[Match]:
        """Name the faces of one picture. The closest pairs choose first, and a name goes to one face only."""
        shortlists = self.candidates(stack(faces), attempts)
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


def stack(faces: Sequence[Face] | Sequence[StoredFace]) -> Encodings:
    return Encodings(np.array([f.embedding for f in faces]), np.array([f.quality for f in faces], np.float32))
