"""What the video and clustering benchmarks share: filming photos, and writing results."""

import json
from collections.abc import Iterable
from pathlib import Path

import av
import cv2
import numpy as np

from mien import Engine


def paste(frame: np.ndarray, photo: np.ndarray, centre: np.ndarray, scale: float, degrees: float = 0) -> None:
    """Draw a photo as a sensor would take it: each pixel is the mean of the area that it covers."""
    reach = int(0.75 * scale * max(photo.shape[:2])) + 1
    left, top = np.maximum(centre.astype(int) - reach, 0)
    region = frame[top : int(centre[1]) + reach, left : int(centre[0]) + reach]
    finer = max(1, round(1 / scale))
    middle = np.array(photo.shape[1::-1]) / 2
    matrix = cv2.getRotationMatrix2D(middle.tolist(), degrees, scale * finer)
    matrix[:, 2] += (centre - (left, top)) * finer - middle
    large = cv2.resize(region, None, fx=finer, fy=finer, interpolation=cv2.INTER_NEAREST)
    cv2.warpAffine(photo, matrix, large.shape[1::-1], large, borderMode=cv2.BORDER_TRANSPARENT)
    region[:] = cv2.resize(large, region.shape[1::-1], interpolation=cv2.INTER_AREA)


def film(path: Path, frames: Iterable[np.ndarray], rate: int, noise: float, **x264: str) -> Path:
    """Write frames as H.264, with sensor noise of this standard deviation."""
    cv2.setRNGSeed(0)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", rate, {"preset": "veryfast", "g": str(2 * rate), **x264})
        for index, pixels in enumerate(frames):
            if not index:
                stream.cctx.height, stream.cctx.width = pixels.shape[:2]
            grain = cv2.randn(np.empty(pixels.shape[:2], np.int16), 0, noise)
            noisy = cv2.add(pixels, cv2.merge([grain] * 3), dtype=cv2.CV_8U)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noisy, "rgb24")))
        container.mux(stream.encode(None))
    return path


def write_result(path: Path, engine: Engine, figures: dict) -> None:
    about = {"pack": engine.pack.name, "encoder": engine.pack.spec("encoder").sha256, "threads": engine.runtime.threads}
    text = json.dumps(about | figures, indent=2)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")
    print(text)
