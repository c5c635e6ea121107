"""A copy of the video with boxes and names drawn in."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer
from av.video.reformatter import VideoReformatter

from mien.arrays import Floats, Pixels
from mien.errors import MienError
from mien.files import check_output
from mien.records import caption
from mien.results import Match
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
        check_output(path)
        with self._writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600)
            path.chmod(0o600)  # An empty file may have been there.

    def add(self, pixels: Pixels, time: float, faces: list[tuple[Floats, Match]]) -> None:
        """`faces` has the box of each face in view, and who it is so far."""
        labels = [Label(box, caption(match), match.decision) for box, match in faces]
        with self._writing():
            if self._container is None:
                self._container = self._open(*pixels.shape[:2])
            stream = self._container.streams.video[0]
            drawn = av.VideoFrame.from_numpy_buffer(draw_labels(pixels, labels), "rgb24")
            # A stream can come back from a break at another size.
            frame = self._reformatter.reformat(drawn, stream.cctx.width, stream.cctx.height, "yuv420p")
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
        kind = FORMATS[self._path.suffix.lower()]
        options = {"flush_packets": "1"}
        if kind != "matroska":
            options["movflags"] = "frag_keyframe+empty_moov+default_base_moof"
        container = av.open(str(self._path.absolute()), "w", kind, container_options=options)
        stream = container.add_stream("h264", 30, {"preset": "ultrafast", "g": "60"})
        stream.cctx.width, stream.cctx.height = width + width % 2, height + height % 2
        stream.cctx.pix_fmt, stream.cctx.time_base = "yuv420p", TIME_BASE
        return container

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, av.FFmpegError) as error:
            raise MienError(f"{self._path}: cannot be written ({error.strerror})") from error
