"""`watch`: frames in, visits out."""

import math
import os
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from mien.errors import MienError, needs_extra
from mien.gallery import Gallery
from mien.records import caption
from mien.video.sources import parse_source
from mien.video.tracking import Tracker
from mien.video.tracks import Track
from mien.video.visits import Namer, Visit
from mien.vision.drawing import Label

if TYPE_CHECKING:
    from mien.video.annotating import AnnotatedVideo
    from mien.video.decoding import Frame

GAP = 5.0


def watch(
    source: str | int | os.PathLike[str],
    gallery: Gallery,
    *,
    gap: float = GAP,
    early: bool = False,
    annotate: str | os.PathLike[str] | None = None,
    label: str | None = None,
    stop: threading.Event | None = None,
) -> Generator[Visit]:
    """One `Visit` for each stay of a face in a video file, a stream (rtsp://, http://) or a camera (0, 1, ...).

    A visit ends, and is yielded, once its face has been gone for `gap` seconds; with `early`, a known person's
    comes as soon as they are recognised. `annotate` is a new video file to write, and `label` what visits give as
    their source. Setting `stop` ends the run as a file's end does: the visits still open are yielded first.
    A damaged file, and a stream that is lost and regained, are reported as warnings on the "mien" logger.
    """
    with needs_extra("video"):
        from mien.video.annotating import AnnotatedVideo
        from mien.video.decoding import is_live, open_video, recorded_frames
        from mien.video.live import live_frames

    if not 0 < gap < math.inf:
        raise MienError(f"the gap must be a number of seconds above 0, not {gap}")
    origin = parse_source(source)
    gallery.load()
    namer = Namer(gallery, label or origin.name, early)
    tracker = Tracker(gallery.engine, gap, namer.merge)
    with ExitStack() as stack:
        video = None if annotate is None else stack.enter_context(closing(AnnotatedVideo(Path(annotate))))
        container = open_video(origin)
        read = live_frames if is_live(origin, container) else recorded_frames
        frames = stack.enter_context(closing(read(origin, container, gallery.engine.runtime.threads)))
        # The decoder keeps the other cores busy, so each network gets one.
        stack.enter_context(gallery.engine.runtime.job())
        stack.enter_context(gallery.engine.runtime.job())
        try:
            for frame in frames:
                yield from _advance(frame, tracker, namer, video, early)
                if stop is not None and stop.is_set():
                    break
        except MienError:
            yield from _conclude(list(tracker.tracks), tracker, namer)
            raise
    yield from _conclude(list(tracker.tracks), tracker, namer)


def _advance(
    frame: "Frame", tracker: Tracker, namer: Namer, video: "AnnotatedVideo | None", early: bool
) -> Iterator[Visit]:
    yield from _conclude(tracker.ended(frame.time), tracker, namer)
    if frame.decoded is None:
        return
    if tracker.wants_frame(frame.time):
        tracker.update(frame.picture, frame.time, frame.clock)
    if early or video:
        yield from filter(None, [namer.look(track) for track in tracker.in_view])
    if video:
        video.add(
            frame.picture.level(), frame.time, [_label(t, frame.time, namer) for t in tracker.in_view if t.is_visit]
        )


def _conclude(tracks: Iterable[Track], tracker: Tracker, namer: Namer) -> Iterator[Visit]:
    for track in tracks:
        visit = namer.conclude(track)
        tracker.remove(track)
        if visit:
            yield visit


def _label(track: Track, time: float, namer: Namer) -> Label:
    match = namer.so_far(track)
    assert match is not None
    return Label(track.expected(time).boxes[0], caption(match), match.decision)
