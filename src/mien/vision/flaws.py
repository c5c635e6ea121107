"""Why a face is poor, in words that tell a user what to change."""

import numpy as np

from mien.arrays import Floats, Pixels
from mien.results import Flaw, Pose

SMALL_UNDER = 28
"""Pixels, on the longer side of the box."""
DARK_UNDER = 60
"""Of 255, at the face's brightest parts. Those stay bright on dark skin in good light."""
MOST_YAW, MOST_PITCH = 50, 30


def flaws_of(box: Floats, crop: Pixels, pose: Pose, covered: bool, blurred: bool) -> tuple[Flaw, ...]:
    left, top, right, bottom = box.tolist()
    small = max(right - left, bottom - top) < SMALL_UNDER
    middle = crop[40:100:4, 36:76:4].ravel()
    found: dict[Flaw, bool] = {
        "small": small,
        "blurred": blurred and not small,
        "dark": bool(np.count_nonzero(middle >= DARK_UNDER) < 0.02 * len(middle)),
        "turned": abs(pose.yaw) > MOST_YAW or abs(pose.pitch) > MOST_PITCH,
        "covered": covered,
    }
    return tuple(flaw for flaw, is_there in found.items() if is_there)
