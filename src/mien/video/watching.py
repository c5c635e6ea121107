"""`watch`: frames -> tracks -> visits."""

import logging
import math
import os
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from mien.errors import MienError, UnavailableError, needs_extra
from mien.gallery import Gallery
from mien.results import Face, Match
from mien.video.moments import ahead, moments
from mien.video.sources import parse_source
from mien.video.visits import Namer, Visit

log = logging.getLogger("mien")

GAP = 5.0
RETRY_WAIT = 0.5
LAST_WAIT = 30.0
"""Seconds for which a run that was told to stop still waits for the gallery."""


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
    A damaged file, and a stream or a gallery that is lost and regained, give warnings on the "mien" logger.
    """
    with needs_extra("video"):
        from mien.video.decoding import is_live, open_video, recorded_frames
        from mien.video.live import live_frames
        from mien.video.sinks.annotation import AnnotatedVideo

    if not 0 < gap < math.inf:
        raise MienError(f"the gap must be a number of seconds above 0, not {gap}")
    origin, engine, stop = parse_source(source), gallery.engine, stop or threading.Event()
    gallery.load()
    namer = Namer(partial(_match_when_available, gallery, stop), label or origin.name, early)
    with ExitStack() as stack:
        video = None if annotate is None else stack.enter_context(closing(AnnotatedVideo(Path(annotate))))
        container = open_video(origin)
        live = is_live(origin, container)
        frames = (live_frames if live else recorded_frames)(origin, container, engine.runtime.threads)
        stack.enter_context(closing(frames))
        # The decoder keeps the other cores busy, so each network gets one.
        stack.enter_context(engine.runtime.job())
        stack.enter_context(engine.runtime.job())
        tracked = moments(frames, engine, gap, stop, pictures=video is not None)
        for moment in stack.enter_context(closing(ahead(tracked) if live else tracked)):
            yield from filter(None, map(namer.conclude, moment.ended))
            looks = {track: namer.look(track) for track in moment.in_view if early or video}
            yield from (visit for _, visit in looks.values() if visit)
            if video and moment.picture:
                video.add(moment.picture.level(), moment.time, [(t.box, match) for t, (match, _) in looks.items()])


def _match_when_available(gallery: Gallery, stop: threading.Event, faces: Sequence[Face], attempts: int) -> list[Match]:
    is_waiting, deadline = False, math.inf
    while True:
        try:
            matches = gallery.match(faces, attempts=attempts)
        except UnavailableError as error:
            if stop.is_set():
                deadline = min(deadline, time.monotonic() + LAST_WAIT)
            if time.monotonic() >= deadline:
                raise UnavailableError(f"{error}; the visits that waited for it were not reported") from error
            if not is_waiting:
                log.warning("%s; visits wait until it is back", error)
            is_waiting = True
            time.sleep(RETRY_WAIT)
        else:
            if is_waiting:
                log.warning("%s: is back", gallery.location)
            return matches
