"""From a container's packets to timed frames, as a player would display them."""

import logging
from collections.abc import Generator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange, VideoReformatter

from mien.arrays import Pixels
from mien.errors import MienError
from mien.video.sources import Source
from mien.vision.decoding import MAX_PIXELS, turned
from mien.vision.pictures import Picture

log = logging.getLogger("mien")

NETWORK_TIMEOUTS = (10.0, 5.0)
"""Seconds to wait for a connection, and for its next packet."""
USUAL_FRAME_RATE = 25
SPARSE = 1.5
"""With more seconds than this between frames, someone who walks by is not seen often enough to make a visit."""
# Colour matrices, by their numbers in ITU-T H.273.
CONVERTIBLE_MATRICES = {0, 1, 2, 3, 4, 5, 6, 7, 9}
YCGCO, BT2020 = 8, 9
YCGCO_TO_RGB = np.array([[1, -1, 1, 0], [1, 1, 0, -128], [1, -1, -1, 256]], np.float32)
"""With a last column for the 128 that is added to Cg and Co."""


def open_video(source: Source) -> InputContainer:
    # UDP loses packets, which smears the frames that follow, so it is only for cameras that refuse TCP.
    options = {"rtsp_flags": "prefer_tcp", "max_pixels": str(MAX_PIXELS)}
    if source.device_format == "avfoundation":
        options["framerate"] = "30"  # Its default, 29.97, is one that cameras refuse.
    if not source.is_file:
        options["analyzeduration"] = str(av.time_base)  # A second, in place of five in which we would see nothing.
    timeout = None if source.is_file else NETWORK_TIMEOUTS
    try:
        container = av.open(source.address, "r", source.device_format, options, timeout=timeout)
    except av.FFmpegError as error:
        cause = failure(error)
        if source.is_file and not isinstance(error, OSError):
            cause = "it is not a video, or is cut off before its index"
        # FFmpeg's error quotes the whole address, password and all.
        raise MienError(f"{source.name}: cannot be opened ({cause})") from None
    # FFmpeg plays text files as "tty" video.
    if container.format.name == "tty" or _video_stream(container) is None:
        container.close()
        raise MienError(f"{source.name}: holds no video that can be decoded")
    return container


def failure(error: av.FFmpegError) -> str:
    """The cause in words, without the address."""
    return "no answer in time" if isinstance(error, av.ExitError) else str(error.strerror)


def is_live(source: Source, container: InputContainer) -> bool:
    """Whether the source goes on without us. A recording on a web server does not."""
    if source.is_file or source.device_format:
        return not source.is_file
    # A playlist's size says nothing, and cameras that send JPEG after JPEG often make a size up.
    return not container.duration and (container.format.name in ("hls", "mpjpeg") or (container.size or 0) <= 0)


def _video_stream(container: InputContainer) -> av.VideoStream | None:
    for stream in container.streams.video:
        if stream.cctx is not None and not stream.disposition & av.stream.Disposition.attached_pic:
            return stream
    return None


class Decoded(NamedTuple):
    decoder: "Decoder"
    frame: av.VideoFrame
    step: float
    """Seconds since the frame before."""


class Decoder:
    """Decodes the video stream of one container."""

    def __init__(self, container: InputContainer, name: str, threads: int) -> None:
        stream = _video_stream(container)
        assert stream is not None
        self.stream, self.name = stream, name
        self.damaged_packets = 0
        stream.cctx.thread_type, stream.cctx.thread_count = "AUTO", threads
        stream.cctx.options = {"max_pixels": str(MAX_PIXELS)}
        self._pixel_shape = float(stream.sample_aspect_ratio or 1)
        self._usual_step = 1 / float(stream.guessed_rate or USUAL_FRAME_RATE)
        self._previous: float | None = None
        self._last_step, self._is_sparse = 0.0, False
        self._display: list[int] | None = None
        self._reformatter = VideoReformatter()

    def decode(self, packet: av.Packet) -> list[Decoded]:
        """The frames that a packet completes."""
        try:
            frames = self.stream.decode(packet)
        except av.FFmpegError:
            self.damaged_packets += 1
            return []
        self.damaged_packets += packet.is_corrupt or any(frame.is_corrupt for frame in frames)
        return [Decoded(self, frame, self._step(frame.time)) for frame in frames]

    def picture(self, frame: av.VideoFrame) -> Picture:
        """The frame with square pixels, turned and mirrored as its metadata asks."""
        width = round(frame.width * self._pixel_shape) if 0.25 <= self._pixel_shape <= 4 else frame.width
        pixels = self._rgb(frame, width)
        if self._display is None:
            matrix = frame.side_data.get("DISPLAYMATRIX")
            self._display = [1, 0, 0, 0, 1] if matrix is None else np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        # The matrix takes (x, y) to (a * x + c * y, b * x + d * y).
        a, b, _, c, d = self._display
        pixels = turned(pixels, True, c < 0, b < 0) if abs(b) > abs(a) else turned(pixels, False, a < 0, d < 0)
        return Picture(np.ascontiguousarray(pixels), self.name)

    def _rgb(self, frame: av.VideoFrame, width: int) -> Pixels:
        """FFmpeg converts neither YCgCo nor the rare variants of BT.2020, which are read as plain BT.2020."""
        is_ycgco = frame.colorspace == YCGCO
        if frame.colorspace not in CONVERTIBLE_MATRICES:
            frame.colorspace = BT2020
        try:
            layout = "yuv444p" if is_ycgco else "rgb24"
            converted = self._reformatter.reformat(frame, width, format=layout, threads=1)
        except av.FFmpegError as error:
            raise MienError(f"{self.name}: its frames cannot be converted to RGB ({failure(error)})") from None
        if not is_ycgco:
            return np.asarray(converted.to_ndarray(), np.uint8)
        black, span = (0, 255) if converted.color_range == ColorRange.JPEG else (16, 219)
        matrix = (YCGCO_TO_RGB - [0, 0, 0, black]) * 255 / span
        return np.asarray(cv2.transform(cv2.merge(list(converted.to_ndarray())), matrix), np.uint8)

    def _step(self, time: float | None) -> float:
        """Raw streams carry no times, and in recordings joined end to end the times jump back."""
        previous, self._previous = self._previous, time
        step = self._usual_step if time is None or previous is None or time <= previous else time - previous
        # One long step is only a pause.
        if min(step, self._last_step) > SPARSE and not self._is_sparse:
            self._is_sparse = True
            log.warning(
                "%s: has a frame only every %.0f s, and a visit needs a face in 3 frames with no more than the gap "
                "between them; record more often, or give a gap of over %.0f s",
                *(self.name, step, step),
            )
        self._last_step = step
        return step


@dataclass
class Frame:
    """A moment of a source. Its pixels are converted only if someone asks for them."""

    time: float
    """Seconds since the first frame."""
    clock: datetime | None = None
    """When it arrived, if the source is live."""
    decoded: Decoded | None = None
    """None while a live source is silent: time passes, with nothing to see."""

    @cached_property
    def picture(self) -> Picture:
        assert self.decoded is not None
        return self.decoded.decoder.picture(self.decoded.frame)


def recorded_frames(source: Source, container: InputContainer, threads: int) -> Generator[Frame]:
    """Every frame of a recording. A damaged one gives the frames that it has, and a warning."""
    with container:
        decoder = Decoder(container, source.name, threads)
        start = (container.start_time or 0) / av.time_base
        # Some formats count their length from time zero and others from their first packet.
        declared_end = (container.duration or 0) / av.time_base + min(start, 0)
        count, time, reached, problem = 0, 0.0, 0.0, None
        try:
            for packet in container.demux():
                if packet.pts is not None and packet.time_base:
                    reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                for decoded in decoder.decode(packet) if packet.stream is decoder.stream else ():
                    time += decoded.step if count else 0
                    count += 1
                    yield Frame(time, decoded=decoded)
        except av.FFmpegError as error:
            problem = f"breaks off at {time:.1f} s ({failure(error)})"
    if not count:
        raise MienError(f"{source.name}: has no frame that can be decoded")
    if count == 1 and not decoder.damaged_packets and declared_end < 1:
        raise MienError(f"{source.name}: is a still picture, which `mien identify` reads")
    if problem is None and 0 < reached < declared_end - max(0.25, 3 * time / count):
        problem = f"is truncated: it ends at {time:.1f} s of {declared_end - max(start, 0):.1f} s"
    if problem is None and decoder.damaged_packets:
        problem = f"is damaged or truncated: {decoder.damaged_packets:,} of its frames are broken"
    if problem:
        log.warning("%s: %s; used the %s frames that could be read", source.name, problem, f"{count:,}")
