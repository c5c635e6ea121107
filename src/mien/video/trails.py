"""What the tracker remembers of one face while it follows it."""

from dataclasses import replace

import numpy as np

from mien.arrays import Floats
from mien.engine import THING_UNDER
from mien.matching.templates import fuse
from mien.results import Encodings, Face
from mien.video.sightings import Sighting
from mien.vision.alignment import CROP_SIDE
from mien.vision.boxes import Detections
from mien.vision.pictures import Picture

SHORTEST_VISIT = 0.399
"""Seconds in view: 0.4, less rounding."""
STEADY = 0.9
"""The share of scans that must find a face of which the detector is seldom sure."""
LEAST_QUALITY = 0.5
COASTING = 0.5
"""For this many seconds, a face that was missed is expected to move on as it did."""
KEPT = 24
"""Only a face's best encodings are fused, so neither memory nor the sway of poor frames grows with its stay."""
QUALITY_MARGIN = 0.15
"""Nor are those this much poorer than the best: poor frames share their faults, and many would drown a sharp one."""
SECONDS_PER_WEIGHT = 0.02
"""The more a face has shown, the less another frame adds, and the longer the wait to encode one."""
LONGEST_WAIT = 1.0
CUT_CHANGE = (0.03, 0.15)
"""A face's change between frames: under the first it is no cut, and over the second it may be."""
CUT_FACTOR = 2
"""In between, it may be a cut if it is this many times the face's usual change."""
MOST_DEPARTED = 8


class Evidence:
    """What a face's encoded frames have shown of its person."""

    def __init__(self, face: Face) -> None:
        self.best = face
        self.fused = face
        """The best frame's box and crop, with the embedding and quality of all."""
        self._kept = face.encodings
        signal = min(max(face.quality, 0.2), 0.9) ** 2
        self.weight = signal / (1 - signal)
        """How much has been seen in all, as signal over noise. It only paces further work."""

    def absorb(self, other: "Evidence") -> None:
        self.best = max(self.best, other.best, key=lambda face: face.quality)
        self.weight += other.weight
        both = Encodings.joined([self._kept, other._kept])
        good = np.count_nonzero(both.qualities >= both.qualities.max() - QUALITY_MARGIN)
        self._kept = both.take(np.argsort(-both.qualities, kind="stable")[: min(good, KEPT)])
        (embedding,), (quality,) = fuse(self._kept)
        self.fused = replace(self.best, embedding=embedding, quality=float(quality))


class Trail:
    def __init__(self, sighting: Sighting) -> None:
        assert sighting.face is not None
        self.first = self.last = self._last_encoded = sighting
        self.latest = sighting.face
        """The last encoding. A face that is turning resembles it more than it does the fused one."""
        self.evidence = Evidence(sighting.face)
        self.ids: frozenset[int] = frozenset()
        self.frames, self._scans = 1, int(sighting.scanned)
        self.seconds_in_view = self._seconds_sure = self._usual_change = 0.0
        self._velocity = np.zeros(2, np.float32)
        self.companions: set[Trail] = set()
        """Open trails that shared a frame with this one, and so are other people."""
        self.departed: list[Face] = []
        """The faces of companions who have left."""

    @property
    def is_visit(self) -> bool:
        """False for a false box: one that is brief, shows no face to the encoder, or is faint and comes and goes.

        A video gives such a box thousands of tries at the score that one picture asks, so a visit asks more.
        """
        is_steady = self._scans >= STEADY * (self.last.scans_so_far - self.first.scans_so_far + 1)
        is_lasting = self.seconds_in_view >= SHORTEST_VISIT and self.frames >= 3 and self._scans >= 2
        is_thing = self.evidence.best.quality < THING_UNDER and "small" not in self.evidence.best.flaws
        return is_lasting and not is_thing and (self._seconds_sure >= SHORTEST_VISIT or is_steady)

    def shift(self, time: float) -> Floats:
        """How far the face has probably moved since it was last seen."""
        return self._velocity * np.float32(min(time - self.last.time, COASTING))

    def expected(self, time: float) -> Detections:
        boxes, landmarks, scores = self.last.found
        shift = self.shift(time)
        return Detections(boxes + np.tile(shift, 2), landmarks + shift, scores)

    def may_be_cut(self, sighting: Sighting) -> bool:
        """Whether the face's look changed so abruptly that it may be someone else's."""
        return sighting.change_since(self.last) > float(np.clip(CUT_FACTOR * self._usual_change, *CUT_CHANGE))

    def wants_encoding(self, sighting: Sighting, picture: Picture) -> bool:
        """Whether this frame may add something, or may show someone else."""
        if self.may_be_cut(sighting) or sighting.size > 1.2 * self._last_encoded.size:
            return True
        waited = sighting.time - self._last_encoded.time
        if waited < min(LONGEST_WAIT, SECONDS_PER_WEIGHT * self.evidence.weight):
            return False
        return waited >= LONGEST_WAIT or not self._last_encoded.is_frozen_in(picture)

    def extend(self, sighting: Sighting, *, unbroken: bool) -> None:
        """`unbroken` says whether the frame before showed the face."""
        elapsed = sighting.time - self.last.time
        # Boxes jitter, so after the first steps what is measured is smoothed over a few tenths of a second.
        share = max(1 / self.frames, elapsed / (elapsed + 0.15))
        if unbroken:
            self.seconds_in_view += elapsed
            # A box this large has pixels enough, so if the encoder makes nothing of it, it is a print or a pattern.
            is_empty = sighting.size >= CROP_SIDE and self.evidence.fused.quality < LEAST_QUALITY
            self._seconds_sure += elapsed * (sighting.is_sure and not is_empty)
            self._usual_change += (sighting.change_since(self.last) - self._usual_change) * share
        if unbroken or elapsed <= COASTING:
            self._velocity += ((sighting.centre - self.last.centre) / elapsed - self._velocity) * share
        else:
            self._velocity[:] = 0
        self.last = sighting
        self.frames += 1
        self._scans += sighting.scanned
        if sighting.face is not None:
            self._last_encoded, self.latest = sighting, sighting.face
            self.evidence.absorb(Evidence(sighting.face))

    def absorb(self, other: "Trail") -> None:
        """Take over a later trail of the same person."""
        if other.last.time > self.last.time:
            self.last, self._velocity = other.last, other._velocity
            self._last_encoded, self.latest = other._last_encoded, other.latest
        self.evidence.absorb(other.evidence)
        self.ids |= other.ids
        self.frames += other.frames
        self._scans += other._scans
        self._seconds_sure += other._seconds_sure
        self.seconds_in_view += other.seconds_in_view
        self.remember(other.departed)
        self.companions |= other.companions
        for companion in other.companions:
            companion.companions.add(self)

    def remember(self, departed: list[Face]) -> None:
        """Only those most like this face are kept, since only they could be taken for the same person."""
        own = self.evidence.fused.embedding
        self.departed = sorted(self.departed + departed, key=lambda face: -float(face.embedding @ own))[:MOST_DEPARTED]
