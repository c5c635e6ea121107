"""Which way a face looks, from its five landmarks."""

import numpy as np

from mien.arrays import Floats
from mien.vision.alignment import TEMPLATE

HEAD = np.column_stack([TEMPLATE, [0, 0, 19, 3, 3]])
"""The template, with how far its nose and mouth stand out from its eyes."""
HEAD[2, 1] += 3.5  # The template's own face looks up a little.
_TO_AXES = np.linalg.pinv(HEAD - HEAD.mean(0)).astype(np.float32)


def poses(landmarks: Floats) -> Floats:
    """The `Pose`s (N, 3) of the faces whose landmarks (N, 5, 2) are given."""
    # The head's own axes, as the picture shows them: the nearest rotation to their least-squares fit.
    left, _, right = np.linalg.svd(_TO_AXES @ landmarks, full_matrices=False)
    across, down, out = (left @ right).transpose(1, 0, 2)
    roll = np.arctan2(-down[:, 0], down[:, 1])
    depth_of_down = out[:, 0] * across[:, 1] - out[:, 1] * across[:, 0]
    cos, sin = np.cos(roll), np.sin(roll)
    yaw = np.arctan2(out[:, 0] * cos + out[:, 1] * sin, across[:, 0] * cos + across[:, 1] * sin)
    return np.degrees(np.stack([yaw, np.arcsin(depth_of_down.clip(-1, 1)), roll], 1))
