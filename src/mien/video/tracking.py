"""Sightings in, tracks out: which face in this frame is which of the faces seen before.

Position settles the plain cases at no cost. Wherever it leaves a doubt, the face's embedding decides.
"""

import itertools
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from mien.arrays import Floats
from mien.matching.decisions import Policy
from mien.matching.linking import cosine_matcher
from mien.packs.manifest import Pack
from mien.results import Encodings, Face
from mien.video.sightings import Sighting
from mien.video.trails import COASTING, Trail
from mien.vision.boxes import Detections, iou
from mien.vision.pictures import Picture

NEAR = 0.8
"""Distances are in face sizes."""
SPEED = 10.0
"""Face sizes a second, a brisk walk, by which the search for a missed face widens."""
FARTHEST = 3.0
LINK_RATES = (2e-2, 1e-3, 1e-5)
"""The false-match rates of a link to the frame before, to a place nearby and to anywhere. The more that position says
for a link, the less the embeddings have to."""
UNBROKEN_SHARE, NEARBY_SHARE = 0.8, 0.5
"""Two views of one person have a cosine of about the product of their qualities. A link needs this share of that too,
since strangers filmed by one camera can be far more alike than the rates allow for."""


@dataclass(frozen=True, eq=False)
class Track:
    """One face's stay in view, as it stood at one moment. It never changes, so it can wait or go to another thread."""

    ids: frozenset[int]
    """Shared with earlier states of this track, and of any others that turned out to be the same person."""
    is_visit: bool
    """False where a track that looked like a visit has ended as a false box."""
    start: float
    end: float
    started_at: datetime | None
    ended_at: datetime | None
    frames: int
    box: Floats
    """Where the face is now."""
    best: Face
    fused: Face
    weight: float
    """How much the track has shown. It only grows."""
    others: tuple[Face, ...]
    """The faces of people seen at the same time."""


class Tracker:
    """Keeps the open tracks of one source. A track ends when its face has been gone for `gap` seconds."""

    def __init__(self, pack: Pack, policy: Policy, gap: float) -> None:
        self._trails: list[Trail] = []
        self._in_view: list[Trail] = []
        self._gap, self._ids = gap, itertools.count()
        self._unbroken, self._nearby, self._anywhere = (cosine_matcher(pack, policy, rate) for rate in LINK_RATES)

    def expected(self, time: float) -> Detections:
        """Where the faces that were seen just now should be."""
        return Detections.joined([trail.expected(time) for trail in self._trails if self._is_followed(trail, time)])

    def worth_encoding(self, sightings: list[Sighting], picture: Picture) -> list[int]:
        """The sightings whose faces `update` needs: those that position cannot place, or that show something new."""
        plain = self._plain_owners(sightings, self._distances(sightings))
        return [i for i, each in enumerate(sightings) if i not in plain or plain[i].wants_encoding(each, picture)]

    def update(self, sightings: list[Sighting]) -> None:
        """Take in all the faces of one frame."""
        distances = self._distances(sightings)
        owners = {i: trail for i, trail in self._plain_owners(sightings, distances).items() if not sightings[i].face}
        self._assign_by_embedding(sightings, distances, owners)
        for index, sighting in enumerate(sightings):
            if index in owners:
                owners[index].extend(sighting, unbroken=owners[index] in self._in_view)
            else:
                owners[index] = Trail(sighting)
                self._trails.append(owners[index])
        self._in_view = list(owners.values())
        boxes = Detections.joined([sighting.found for sighting in sightings]).boxes
        # Boxes that touch may be two on one face.
        for one, other in np.argwhere(iou(boxes, boxes) == 0).tolist():
            owners[one].companions.add(owners[other])
        for index, sighting in enumerate(sightings):
            if sighting.face:
                self._rejoin(owners[index])

    def in_view(self, time: float) -> list[Track]:
        """The visits that the last frame showed."""
        return [self._track(trail, time) for trail in self._in_view if trail.is_visit]

    def end(self, time: float) -> list[Track]:
        """End the tracks whose faces have been gone for too long by `time`: with infinity, all."""
        ended = []
        for trail in [trail for trail in self._trails if time - trail.last.time > self._gap]:
            if trail.is_visit or trail.ids:
                ended.append(self._track(trail, trail.last.time))
            for companion in trail.companions if trail.is_visit else ():
                companion.remember([trail.evidence.fused])
            self._remove(trail)
        return ended

    def _track(self, trail: Trail, time: float) -> Track:
        trail.ids = trail.ids or frozenset([next(self._ids)])
        return Track(
            ids=trail.ids,
            is_visit=trail.is_visit,
            start=trail.first.time,
            end=trail.last.time,
            started_at=trail.first.clock,
            ended_at=trail.last.clock,
            frames=trail.frames,
            box=trail.expected(time).boxes[0],
            best=trail.evidence.best,
            fused=trail.evidence.fused,
            weight=trail.evidence.weight,
            others=(*(other.evidence.fused for other in trail.companions if other.is_visit), *trail.departed),
        )

    def _remove(self, trail: Trail) -> None:
        self._trails.remove(trail)
        self._in_view = [other for other in self._in_view if other is not trail]
        for companion in trail.companions:
            companion.companions.discard(trail)

    def _is_followed(self, trail: Trail, time: float) -> bool:
        return time - trail.last.time <= COASTING or trail in self._in_view

    def _distances(self, sightings: list[Sighting]) -> Floats:
        """How far (sightings, trails) each face is from where each trail expects its own, in place and in size."""
        time = sightings[0].time if sightings else 0
        centres = np.reshape([sighting.centre for sighting in sightings], (-1, 1, 2))
        sizes = np.reshape([sighting.size for sighting in sightings], (-1, 1))
        expected = np.reshape([trail.last.centre + trail.shift(time) for trail in self._trails], (-1, 2))
        earlier_sizes = np.array([trail.last.size for trail in self._trails])
        apart = np.linalg.norm(centres - expected, axis=-1) / np.maximum(sizes, earlier_sizes)
        return np.hypot(apart, np.log(sizes / earlier_sizes)).astype(np.float32)

    def _plain_owners(self, sightings: list[Sighting], distances: Floats) -> dict[int, Trail]:
        """The sightings that carry on a trail from the frame before, with no rival about."""
        if not sightings:
            return {}
        followed = np.array([self._is_followed(trail, sightings[0].time) for trail in self._trails], bool)
        near = (distances < NEAR) & followed
        alone = near & (near.sum(0) == 1) & (near.sum(1, keepdims=True) == 1)
        pairs = ((index, self._trails[column]) for index, column in np.argwhere(alone).tolist())
        return {index: trail for index, trail in pairs if trail in self._in_view}

    def _assign_by_embedding(self, sightings: list[Sighting], distances: Floats, owners: dict[int, Trail]) -> None:
        """Give encoded faces to the free trails within reach that they resemble, the best fit first."""
        links = []
        for index, column in np.argwhere(distances < FARTHEST).tolist():
            sighting, trail, distance = sightings[index], self._trails[column], float(distances[index, column])
            elapsed = sighting.time - trail.last.time
            if sighting.face and distance < NEAR + SPEED * elapsed and trail not in owners.values():
                views = Encodings.of([trail.evidence.fused, trail.latest])
                cosines = views.embeddings @ sighting.face.embedding
                unbroken = distance < NEAR and elapsed <= COASTING
                if (cosines >= self._needed_nearby(sighting.face.encodings, views, unbroken)).any():
                    links.append((float(cosines.max()) - 0.1 * distance, index, column))
        for _, index, column in sorted(links, reverse=True):
            if index not in owners and self._trails[column] not in owners.values():
                owners[index] = self._trails[column]

    def _needed_nearby(self, face: Encodings, views: Encodings, unbroken: bool = False) -> Floats:
        """The cosine with each view that links a face to it, where position speaks for the link."""
        # Poor faces must reach a very high threshold to be proved the same. Here that of clear faces will do, since
        # frames of one video are far more alike than photos are, however poor.
        ours, theirs = (each._replace(qualities=np.ones_like(each.qualities)) for each in (face, views))
        matcher, share = (self._unbroken, UNBROKEN_SHARE) if unbroken else (self._nearby, NEARBY_SHARE)
        return np.maximum(matcher.thresholds(ours, theirs), share * face.qualities * views.qualities)

    def _rejoin(self, trail: Trail) -> None:
        """Merge the trail with another of the same person, who turned away and came back, maybe somewhere else."""
        apart = trail.companions.union(self._in_view)
        others = [other for other in self._trails if other not in apart]
        if not others:
            return
        ours, theirs = trail.evidence.fused.encodings, Encodings.of([other.evidence.fused for other in others])
        needed = self._anywhere.thresholds(ours, theirs)
        # A face that comes back is often half hidden at first, so its link to the place gets another hearing.
        if any(nearby := [_resumes(trail, other) for other in others]):
            needed = np.where(nearby, self._needed_nearby(ours, theirs), needed)
        margins = theirs.embeddings @ ours.embeddings[0] - needed
        if margins.max() >= 0:
            earlier, later = sorted([trail, others[margins.argmax()]], key=self._trails.index)
            earlier.absorb(later)
            self._in_view = [earlier if each is later else each for each in self._in_view]
            self._remove(later)


def _resumes(trail: Trail, other: Trail) -> bool:
    """Whether a young trail began near where the other's face was last seen, and not in its place at once."""
    start, end = trail.first, other.last
    distance = np.linalg.norm(start.centre - end.centre) / max(start.size, end.size)
    is_cut = distance < NEAR and start.scans_so_far <= end.scans_so_far + 1
    is_young = trail.seconds_in_view < 2 * COASTING
    return bool(is_young and distance < FARTHEST and end.time < start.time and not is_cut)
