"""Building test videos from the sample pictures."""

import math
from fractions import Fraction

import av
import numpy as np

from scenes import orl_photo, scaled, scene

SIZE = (480, 240)
RATE = 10


def stay(person, start, end, place, to=None, photos=(2, 3), size=1):
    """An ORL person in view from `start` to `end` seconds, standing at `place` or walking from there `to` another."""

    def at(time):
        if not start <= time < end:
            return None
        share = (time - start) / (end - start)
        corner = np.round(np.add(place, share * np.subtract(to or place, place))).astype(int)
        return scaled(orl_photo(person, photos[int(share * len(photos))]), size), tuple(corner.tolist())

    return at


def frames_of(seconds, *stays, rate=RATE):
    """Later stays are drawn in front of earlier ones."""
    times = np.arange(round(seconds * rate)) / rate
    return [np.asarray(scene(SIZE, *filter(None, (each(time) for each in stays)))) for time in times]


def write_clip(target, frames, rate=RATE, *, kind=None, options=None, prepare=None):
    """H.264 with a key frame every second. `prepare` may change the stream before it is written."""
    with av.open(target if kind else str(target), "w", kind, container_options=options) as container:
        stream = container.add_stream(
            "h264", Fraction(rate), {"preset": "ultrafast", "crf": "18", "g": str(math.ceil(rate))}
        )
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        if prepare:
            prepare(stream)
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")))
        container.mux(stream.encode(None))
    return target


def read_clip(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
