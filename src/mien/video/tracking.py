"""Which face in this frame is which of the faces seen before.

Position settles the plain cases at no cost. Wherever it leaves a doubt, the face is encoded and its looks decide.
"""

import math
from collections.abc import Callable
from datetime import datetime

import numpy as np

from mien.arrays import Floats
from mien.engine import Engine
from mien.matching.linking import cosine_matcher
from mien.results import Encodings, Face
from mien.video.tracks import COASTING, Sighting, Track, glimpse
from mien.vision.boxes import Detections, iou, suppress
from mien.vision.pictures import Picture

SCAN_INTERVAL = 0.2
"""Seconds between scans of the whole frame. In between, known faces are followed."""
LOOK_INTERVAL = 0.05
"""Frames closer together than this show nothing new."""
SAME_BOX = 0.3
NEAR = 0.8
"""Distances are in face sizes."""
SPEED = 10.0
"""Face sizes a second, a brisk walk, by which the search for a missed face widens."""
FARTHEST = 3.0


class Tracker:
    """Keeps the open tracks of one source. A track closes when its face has been gone for `gap` seconds.

    `on_merge(kept, absorbed)` hears of two tracks that turn out to be one person.
    """

    def __init__(self, engine: Engine, gap: float, on_merge: Callable[[Track, Track], None]) -> None:
        self.tracks: list[Track] = []
        self.in_view: list[Track] = []
        """The tracks that the last frame showed."""
        self._engine, self._gap, self._on_merge = engine, gap, on_merge
        self._last_look, self._last_scan, self._scans = -math.inf, -math.inf, 0
        # The more that position says for a link, the less its looks have to.
        self._unbroken, self._nearby, self._anywhere = (
            cosine_matcher(engine.pack, engine.matcher.policy, rate) for rate in (2e-2, 1e-3, 1e-5)
        )

    def wants_frame(self, time: float) -> bool:
        """With no face to follow, the frames between scans need not be looked at."""
        return time - self._last_look >= LOOK_INTERVAL - 1e-3 and (
            self._scan_is_due(time) or bool(self._followed(time))
        )

    def update(self, picture: Picture, time: float, clock: datetime | None = None) -> None:
        found, scanned = self._find(picture, time)
        self._last_look = time
        sure = (found.scores >= self._engine.sure_score).tolist()
        sightings = [
            Sighting(time, clock, found.take([index]), glimpse(picture, box), index < scanned, self._scans, sure[index])
            for index, box in enumerate(found.boxes)
        ]
        distances = self._distances(sightings, time)
        owners = self._plain_owners(picture, sightings, distances, time)
        doubtful = [index for index in range(len(sightings)) if index not in owners]
        faces = dict(zip(doubtful, self._engine.faces_at(picture, found.take(doubtful)), strict=True))
        self._assign_by_looks(faces, distances, owners, time)

        for index, sighting in enumerate(sightings):
            if index in owners:
                owners[index].extend(sighting, faces.get(index), unbroken=owners[index] in self.in_view)
            else:
                owners[index] = Track.begin(sighting, faces[index])
                self.tracks.append(owners[index])
        self.in_view = list(owners.values())
        # Boxes that touch may be two on one face.
        for one, other in np.argwhere(iou(found.boxes, found.boxes) == 0).tolist():
            owners[one].companions.add(owners[other])
        for index in faces:
            self._rejoin(owners[index])

    def ended(self, time: float) -> list[Track]:
        """The tracks whose faces have been gone for too long by `time`. The caller then removes each."""
        return [track for track in self.tracks if time - track.last.time > self._gap]

    def remove(self, track: Track) -> None:
        self.tracks.remove(track)
        self.in_view = [other for other in self.in_view if other is not track]
        for companion in track.companions:
            companion.companions.discard(track)

    def _scan_is_due(self, time: float) -> bool:
        return time - self._last_scan >= SCAN_INTERVAL - 1e-3

    def _followed(self, time: float) -> list[Track]:
        return [track for track in self.tracks if time - track.last.time <= COASTING or track in self.in_view]

    def _find(self, picture: Picture, time: float) -> tuple[Detections, int]:
        """The frame's faces, and how many of them, from the first, a full scan found."""
        expected = Detections.joined([track.expected(time) for track in self._followed(time)])
        if not self._scan_is_due(time):
            followed = self._follow(picture, expected)
            # A face that slips away may only have moved fast, so it is looked for everywhere at once.
            if len(followed.scores) >= len(self.in_view):
                return followed, 0
        scanned, self._last_scan = self._engine.locate(picture), time
        self._scans += 1
        # A scan misses faint faces that a look at the right place still finds.
        missed = _apart(self._follow(picture, _apart(expected, scanned)), scanned)
        return Detections.joined([scanned, missed]), len(scanned.scores)

    def _follow(self, picture: Picture, expected: Detections) -> Detections:
        return suppress(self._engine.locate(picture, near=expected), SAME_BOX) if len(expected.scores) else expected

    def _distances(self, sightings: list[Sighting], time: float) -> Floats:
        """How far (sightings, tracks) each face is from where each track expects its own, in place and in size."""
        centres = np.reshape([sighting.centre for sighting in sightings], (-1, 1, 2))
        sizes = np.reshape([sighting.size for sighting in sightings], (-1, 1))
        expected = np.reshape([track.last.centre + track.shift(time) for track in self.tracks], (-1, 2))
        earlier_sizes = np.array([track.last.size for track in self.tracks])
        apart = np.linalg.norm(centres - expected, axis=-1) / np.maximum(sizes, earlier_sizes)
        return np.hypot(apart, np.log(sizes / earlier_sizes)).astype(np.float32)

    def _plain_owners(
        self, picture: Picture, sightings: list[Sighting], distances: Floats, time: float
    ) -> dict[int, Track]:
        """The sightings that carry on a track with no rival about, and that have nothing new to show."""
        followed = self._followed(time)
        near = (distances < NEAR) & np.array([track in followed for track in self.tracks], bool)
        alone = near & (near.sum(0) == 1) & (near.sum(1, keepdims=True) == 1)
        pairs = ((index, self.tracks[column]) for index, column in np.argwhere(alone).tolist())
        return {
            i: track for i, track in pairs if track in self.in_view and not track.wants_encoding(sightings[i], picture)
        }

    def _assign_by_looks(
        self, faces: dict[int, Face], distances: Floats, owners: dict[int, Track], time: float
    ) -> None:
        """Give encoded faces to the free tracks within reach that they resemble, the best fit first."""
        links = []
        for column, track in enumerate(self.tracks):
            reach = min(NEAR + SPEED * (time - track.last.time), FARTHEST)
            for index, face in faces.items():
                distance = float(distances[index, column])
                if distance < reach and track not in owners.values():
                    unbroken = distance < NEAR and time - track.last.time <= COASTING
                    similarity = self._resemblance(face, track, unbroken)
                    if similarity is not None:
                        links.append((similarity - 0.1 * distance, index, column))
        for _, index, column in sorted(links, reverse=True):
            if index not in owners and self.tracks[column] not in owners.values():
                owners[index] = self.tracks[column]

    def _resemblance(self, face: Face, track: Track, unbroken: bool) -> float | None:
        """The face's similarity to the track, or None if it is too low for one person."""
        views = Encodings.joined([track.evidence.fused, track.latest])
        cosines = views.embeddings @ face.embedding
        needed = (self._unbroken if unbroken else self._nearby).thresholds(_as_clear(face.encodings), _as_clear(views))
        return float(cosines.max()) if (cosines >= needed).any() else None

    def _rejoin(self, track: Track) -> None:
        """Merge the track with another of the same person, who turned away and came back, maybe somewhere else."""
        apart = track.companions.union(self.in_view)
        others = [other for other in self.tracks if other not in apart]
        if not others:
            return
        ours, theirs = track.evidence.fused, Encodings.joined(other.evidence.fused for other in others)
        needed = self._anywhere.thresholds(ours, theirs)
        # A face that comes back is often half hidden at first, so its link to the place gets another hearing.
        if any(nearby := [_resumes(track, other) for other in others]):
            needed = np.where(nearby, self._nearby.thresholds(_as_clear(ours), _as_clear(theirs)), needed)
        margins = theirs.embeddings @ ours.embeddings[0] - needed
        if margins.max() >= 0:
            earlier, later = sorted([track, others[margins.argmax()]], key=self.tracks.index)
            earlier.absorb(later)
            self._on_merge(earlier, later)
            self.in_view = [earlier if each is later else each for each in self.in_view]
            self.remove(later)


def _as_clear(faces: Encodings) -> Encodings:
    """Poor faces must reach a very high threshold to be proved the same. Where position speaks for a link, that of
    clear faces will do: frames of one video are far more alike than photos are, however poor."""
    return Encodings(faces.embeddings, np.ones_like(faces.qualities))


def _resumes(track: Track, other: Track) -> bool:
    """Whether a young track began after the other's face was last seen, and near there."""
    start, end = track.first, other.last
    is_near = np.linalg.norm(start.centre - end.centre) < FARTHEST * max(start.size, end.size)
    return bool(is_near and end.time < start.time and track.seconds_in_view < 2 * COASTING)


def _apart(found: Detections, others: Detections) -> Detections:
    """Those of `found` that are none of `others`."""
    return found.take(iou(found.boxes, others.boxes).max(1, initial=0) < SAME_BOX)
