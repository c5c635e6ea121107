import numpy as np
import pytest

from mien.samples import COLLINS
from mien.video.sightings import Sighting
from mien.video.trails import Trail
from mien.vision.boxes import Detections


@pytest.mark.parametrize(
    ("frames", "is_visit"),
    [
        ("SSSSS", True),
        ("SSSS", False),
        ("sssss", True),
        ("sss..s.sss.s", False),
        ("SSS..S.SSS.s", True),
        ("SFFFFF", False),
    ],
)
def test_what_counts_as_a_visit(engine, frames, is_visit):
    """Each letter is a tenth of a second: found by a scan (s), by following (f) or not (.); a capital is sure."""
    face = engine.main_face(COLLINS)
    found = Detections(face.box[None], face.landmarks[None], np.ones(1))
    sightings = [
        Sighting(index / 10, None, found, np.eye(32, dtype=np.float32), letter in "sS", index, letter.isupper())
        for index, letter in enumerate(frames)
    ]
    trail = Trail(sightings[0]._replace(face=face))
    for before, letter, sighting in zip(frames, frames[1:], sightings[1:], strict=False):
        if letter != ".":
            trail.extend(sighting, unbroken=before != ".")
    assert trail.is_visit == is_visit
