"""Where a frame's faces are: the whole frame is scanned now and then, and known faces are followed in between."""

import math
from datetime import datetime
from typing import NamedTuple

import cv2
import numpy as np

from mien.arrays import Floats
from mien.engine import Engine
from mien.results import Face
from mien.vision.boxes import Detections, iou, suppress
from mien.vision.pictures import Picture

SCAN_INTERVAL = 0.199
"""Seconds between scans of the whole frame: 0.2, less rounding."""
LOOK_INTERVAL = 0.049
"""Frames closer together than this show nothing new."""
SAME_BOX = 0.3
THUMBNAIL_SIDE = 32
FROZEN = 0.998
JITTER = 4
"""By how many of a thumbnail's pixels a face may sit elsewhere in its box from one frame to the next."""


class Sighting(NamedTuple):
    """A face in one frame."""

    time: float
    clock: datetime | None
    found: Detections
    """Just this face."""
    thumbnail: Floats
    """A few pixels of it, to notice change by without encoding."""
    scanned: bool
    """Whether a scan of the whole frame found it, with no hint of where to look."""
    scans_so_far: int
    is_sure: bool
    """Whether the detector had no doubt of it."""
    face: Face | None = None
    """Set if it was encoded."""

    @property
    def box(self) -> Floats:
        return self.found.boxes[0]

    @property
    def centre(self) -> Floats:
        return (self.box[:2] + self.box[2:]) / 2

    @property
    def size(self) -> float:
        return float((self.box[2:] - self.box[:2]).max())

    def change_since(self, earlier: "Sighting") -> float:
        """How different the face looks, from 0 to 2, whatever the light and wherever it sits in its box."""
        middle = earlier.thumbnail[JITTER:-JITTER, JITTER:-JITTER]
        return 1 - float(cv2.matchTemplate(self.thumbnail, middle, cv2.TM_CCOEFF_NORMED).max())

    def is_frozen_in(self, picture: Picture) -> bool:
        """Whether a later frame shows just the same here. Its own box would not do, since boxes jitter."""
        now = _thumbnail(picture, self.box)
        return bool(cv2.matchTemplate(now, self.thumbnail, cv2.TM_CCOEFF_NORMED).max() >= FROZEN)


def _thumbnail(picture: Picture, box: Floats) -> Floats:
    # A box from an earlier frame can lie outside, if the stream has changed its size.
    left, top, right, bottom = np.minimum(box, [picture.width - 1, picture.height - 1] * 2).astype(int).tolist()
    stride = max(1, (right - left) // (2 * THUMBNAIL_SIDE))
    green = picture.level()[top : bottom + 1 : stride, left : right + 1 : stride, 1]
    return cv2.resize(green, (THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32)


class Finder:
    """Finds and encodes the faces in one source's frames. `expected` is where known faces should be by now."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._last_look = self._last_scan = -math.inf
        self._scans = self._last_count = 0

    def is_due(self, time: float, expected: Detections) -> bool:
        """With no face to follow, the frames between scans need not be looked at."""
        is_wanted = len(expected.scores) > 0 or time - self._last_scan >= SCAN_INTERVAL
        return is_wanted and time - self._last_look >= LOOK_INTERVAL

    def find(self, picture: Picture, time: float, clock: datetime | None, expected: Detections) -> list[Sighting]:
        found, scanned = self._locate(picture, time, expected)
        self._last_look, self._last_count = time, len(found.scores)
        sure = (found.scores >= self._engine.sure_score).tolist()
        return [
            Sighting(time, clock, found.take([i]), _thumbnail(picture, box), i < scanned, self._scans, sure[i])
            for i, box in enumerate(found.boxes)
        ]

    def encoded(self, picture: Picture, sightings: list[Sighting], which: list[int]) -> list[Sighting]:
        """The same sightings, those numbered in `which` with their faces."""
        found = Detections.joined([sightings[index].found for index in which])
        faces = dict(zip(which, self._engine.faces_at(picture, found), strict=True))
        return [sighting._replace(face=faces.get(index)) for index, sighting in enumerate(sightings)]

    def _locate(self, picture: Picture, time: float, expected: Detections) -> tuple[Detections, int]:
        """The frame's faces, and how many of them, from the first, a full scan found."""
        if time - self._last_scan < SCAN_INTERVAL:
            followed = self._follow(picture, expected)
            # A face that slips away may only have moved fast, so it is looked for everywhere at once.
            if len(followed.scores) >= self._last_count:
                return followed, 0
        scanned, self._last_scan = self._engine.locate(picture), time
        self._scans += 1
        # A scan misses faint faces that a look at the right place still finds.
        missed = _apart(self._follow(picture, _apart(expected, scanned)), scanned)
        return Detections.joined([scanned, missed]), len(scanned.scores)

    def _follow(self, picture: Picture, expected: Detections) -> Detections:
        return suppress(self._engine.locate(picture, near=expected), SAME_BOX) if len(expected.scores) else expected


def _apart(found: Detections, others: Detections) -> Detections:
    """Those of `found` that are none of `others`."""
    return found.take(iou(found.boxes, others.boxes).max(1, initial=0) < SAME_BOX)
