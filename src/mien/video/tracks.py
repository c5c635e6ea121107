"""One face, followed through time."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

import cv2
import numpy as np

from mien.arrays import Floats, unit
from mien.results import Encodings, Face
from mien.video.fusion import Evidence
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
SECONDS_PER_WEIGHT = 0.02
"""The more evidence a track has, the less another frame adds, and the longer it waits to encode one."""
LONGEST_WAIT = 1.0
CUT_LIKENESS = 0.6
"""Two frames whose glimpses are less alike than this may show two people."""
FROZEN_LIKENESS = 0.999
GLIMPSE_SIDE = 12


class Sighting(NamedTuple):
    """A face in one frame."""

    time: float
    clock: datetime | None
    found: Detections
    """Just this face."""
    glimpse: Floats
    """A few pixels of it, to notice change by without encoding."""
    scanned: bool
    """Whether a scan of the whole frame found it, with no hint of where to look."""
    scans_so_far: int
    is_sure: bool
    """Whether the detector had no doubt of it."""

    @property
    def centre(self) -> Floats:
        box = self.found.boxes[0]
        return (box[:2] + box[2:]) / 2

    @property
    def size(self) -> float:
        box = self.found.boxes[0]
        return float(max(box[2] - box[0], box[3] - box[1]))


def glimpse(picture: Picture, box: Floats) -> Floats:
    """A unit vector of the box's coarse brightness pattern."""
    # A box from an earlier frame can lie outside, if the stream has changed its size.
    left, top, right, bottom = np.minimum(box, [picture.width - 1, picture.height - 1] * 2).astype(int).tolist()
    stride = max(1, (right - left) // (4 * GLIMPSE_SIDE))
    green = picture.level()[top : bottom + 1 : stride, left : right + 1 : stride, 1]
    small = cv2.resize(green, (GLIMPSE_SIDE, GLIMPSE_SIDE), interpolation=cv2.INTER_AREA).astype(np.float32).ravel()
    return unit(small - small.mean())


@dataclass(eq=False)
class Track:
    first: Sighting
    last: Sighting
    last_encoded: Sighting
    latest: Encodings
    """The encoding of `last_encoded`. A face that is turning resembles it more than it does the fused one."""
    evidence: Evidence
    scans: int
    frames: int = 1
    seconds_in_view: float = 0.0
    seconds_sure: float = 0.0
    velocity: Floats = field(default_factory=lambda: np.zeros(2, np.float32))
    companions: set["Track"] = field(default_factory=set, repr=False)
    """Open tracks that shared a frame with this one, and so are other people."""

    @classmethod
    def begin(cls, sighting: Sighting, face: Face) -> "Track":
        return cls(sighting, sighting, sighting, face.encodings, Evidence(face), int(sighting.scanned))

    @property
    def is_visit(self) -> bool:
        """False for a false box: one that is brief, or that is faint and comes and goes.

        A video gives such a box thousands of tries at the score that one picture asks, so a visit asks more.
        """
        is_steady = self.scans >= STEADY * (self.last.scans_so_far - self.first.scans_so_far + 1)
        is_lasting = self.seconds_in_view >= SHORTEST_VISIT and self.frames >= 3 and self.scans >= 2
        return is_lasting and (self.seconds_sure >= SHORTEST_VISIT or is_steady)

    @property
    def fused_face(self) -> Face:
        """The best frame's box and crop, with the whole track's embedding and quality."""
        embeddings, qualities = self.evidence.fused
        return replace(self.evidence.best, embedding=embeddings[0], quality=float(qualities[0]))

    def shift(self, time: float) -> Floats:
        """How far the face has probably moved since it was last seen."""
        return self.velocity * np.float32(min(time - self.last.time, COASTING))

    def expected(self, time: float) -> Detections:
        boxes, landmarks, scores = self.last.found
        shift = self.shift(time)
        return Detections(boxes + np.tile(shift, 2), landmarks + shift, scores)

    def wants_encoding(self, sighting: Sighting, picture: Picture) -> bool:
        """Whether this frame may add something, or may show someone else."""
        if sighting.glimpse @ self.last.glimpse < CUT_LIKENESS or sighting.size > 1.2 * self.last_encoded.size:
            return True
        waited = sighting.time - self.last_encoded.time
        if waited < min(LONGEST_WAIT, SECONDS_PER_WEIGHT * self.evidence.weight):
            return False
        # The earlier box is used again, since a box jitters even on a picture that has not changed.
        likeness = glimpse(picture, self.last_encoded.found.boxes[0]) @ self.last_encoded.glimpse
        return waited >= LONGEST_WAIT or bool(likeness < FROZEN_LIKENESS)

    def extend(self, sighting: Sighting, face: Face | None, *, unbroken: bool) -> None:
        """`face` is the sighting's encoding, if it has one; `unbroken`, whether the frame before showed the face."""
        elapsed = sighting.time - self.last.time
        if unbroken:
            self.seconds_in_view += elapsed
            # A box this large has pixels enough, so if the encoder makes nothing of it, it is a print or a pattern.
            is_empty = sighting.size >= CROP_SIDE and self.evidence.fused.qualities[0] < LEAST_QUALITY
            self.seconds_sure += elapsed * (sighting.is_sure and not is_empty)
        if unbroken or elapsed <= COASTING:
            measured = (sighting.centre - self.last.centre) / np.float32(elapsed)
            # Boxes jitter, so after the first steps the velocity is smoothed over a few tenths of a second.
            self.velocity += (measured - self.velocity) * np.float32(max(1 / self.frames, elapsed / (elapsed + 0.15)))
        else:
            self.velocity[:] = 0
        self.last = sighting
        self.frames += 1
        self.scans += sighting.scanned
        if face is not None:
            self.last_encoded, self.latest = sighting, face.encodings
            self.evidence.add(face)

    def absorb(self, other: "Track") -> None:
        """Take over a later track of the same person."""
        if other.last.time > self.last.time:
            self.last, self.velocity = other.last, other.velocity
            self.last_encoded, self.latest = other.last_encoded, other.latest
        self.evidence.absorb(other.evidence)
        self.frames += other.frames
        self.scans += other.scans
        self.seconds_sure += other.seconds_sure
        self.seconds_in_view += other.seconds_in_view
        self.companions |= other.companions
        for companion in other.companions:
            companion.companions.add(self)
