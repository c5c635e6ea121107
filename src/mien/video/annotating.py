"""A copy of the video with boxes and names drawn in."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer
from av.video.reformatter import VideoReformatter

from mien.arrays import Pixels
from mien.errors import MienError
from mien.vision.drawing import Label, draw_labels

FORMATS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}
TIME_BASE = Fraction(1, 1000)


class AnnotatedVideo:
    """H.264, written in fragments, so that the file plays while it grows and after the process is killed."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in FORMATS:
            raise MienError(f"{path}: an annotated video's name must end in {', '.join(FORMATS)}")
        self._path = path
        self._container: OutputContainer | None = None
        self._reformatter = VideoReformatter()
        self._last_stamp = -1
        with self._writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
            except FileExistsError:
                raise MienError(f"{path}: already exists, and mien does not write over a video") from None

    def add(self, pixels: Pixels, time: float, labels: list[Label]) -> None:
        with self._writing():
            if self._container is None:
                self._container = self._open(*pixels.shape[:2])
            stream = self._container.streams.video[0]
            drawn = av.VideoFrame.from_numpy_buffer(draw_labels(pixels, labels), "rgb24")
            # A stream can come back from a break at another size.
            frame = self._reformatter.reformat(drawn, stream.width, stream.height, "yuv420p")
            self._last_stamp = max(round(time / TIME_BASE), self._last_stamp + 1)
            frame.pts, frame.time_base = self._last_stamp, TIME_BASE
            self._container.mux(stream.encode(frame))

    def close(self) -> None:
        with self._writing():
            if self._container is None:
                self._path.unlink(missing_ok=True)
                return
            with self._container:
                self._container.mux(self._container.streams.video[0].encode(None))

    def _open(self, height: int, width: int) -> OutputContainer:
        options = {"movflags": "frag_keyframe+empty_moov+default_base_moof", "flush_packets": "1"}
        kind = FORMATS[self._path.suffix.lower()]
        container = av.open(str(self._path.absolute()), "w", kind, container_options=options)
        stream = container.add_stream("h264", 30, {"preset": "ultrafast", "g": "60"})
        stream.width, stream.height, stream.pix_fmt = width + width % 2, height + height % 2, "yuv420p"
        stream.codec_context.time_base = TIME_BASE
        return container

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, av.FFmpegError) as error:
            raise MienError(f"{self._path}: cannot be written ({error.strerror})") from error
