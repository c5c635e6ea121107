"""The array types that pass between mien's parts."""

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""RGB, height first: one picture (H, W, 3) or a batch (N, H, W, 3)."""

Floats = NDArray[np.float32]


def unit(vectors: Floats) -> Floats:
    """Scale vectors to length 1 along the last axis. A zero vector stays zero."""
    return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors))[..., None], np.float32(1e-12))
