"""From a container's packets to timed frames, as a player would display them."""

import logging
from collections.abc import Generator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from mien.errors import MienError
from mien.video.sources import Source
from mien.vision.decoding import MAX_PIXELS, turned
from mien.vision.pictures import Picture

log = logging.getLogger("mien")

NETWORK_TIMEOUTS = (10.0, 5.0)
"""Seconds to wait for a connection, and for its next packet."""
USUAL_FRAME_RATE = 25


def open_video(source: Source) -> InputContainer:
    # RTSP over UDP loses packets, and the smeared frames that follow would be encoded as faces.
    options = {"rtsp_transport": "tcp", "max_pixels": str(MAX_PIXELS)}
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
        if stream.codec_context is not None and not stream.disposition & av.stream.Disposition.attached_pic:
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
        stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", threads
        stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        self._pixel_shape = float(stream.sample_aspect_ratio or 1)
        self._usual_step = 1 / float(stream.guessed_rate or USUAL_FRAME_RATE)
        self._previous: float | None = None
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
        pixels: np.ndarray = self._reformatter.reformat(frame, width, format="rgb24", threads=1).to_ndarray()
        if self._display is None:
            matrix = frame.side_data.get("DISPLAYMATRIX")
            self._display = [1, 0, 0, 0, 1] if matrix is None else np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        # The matrix takes (x, y) to (a * x + c * y, b * x + d * y).
        a, b, _, c, d = self._display
        pixels = turned(pixels, True, c < 0, b < 0) if abs(b) > abs(a) else turned(pixels, False, a < 0, d < 0)
        return Picture(np.ascontiguousarray(pixels), self.name)

    def _step(self, time: float | None) -> float:
        """Raw streams carry no times, and in recordings joined end to end the times jump back."""
        previous, self._previous = self._previous, time
        return self._usual_step if time is None or previous is None or time <= previous else time - previous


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
