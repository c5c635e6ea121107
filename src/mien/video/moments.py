"""From frames to what has changed among the tracks, frame by frame."""

import math
import queue
import threading
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from typing import TYPE_CHECKING, NamedTuple

from mien.engine import Engine
from mien.errors import MienError
from mien.video.sightings import Finder
from mien.video.tracking import Track, Tracker
from mien.vision.pictures import Picture

if TYPE_CHECKING:
    from mien.video.decoding import Frame

BEHIND = 8
"""Once this many moments wait, further ones are kept only for the tracks that they end."""
MOST_WAITING = 2000


class Moment(NamedTuple):
    time: float
    ended: list[Track]
    in_view: list[Track]
    picture: Picture | None = None


def moments(
    frames: Iterable["Frame"], engine: Engine, gap: float, stop: threading.Event, *, pictures: bool = False
) -> Generator[Moment]:
    """A moment for each frame, and one whenever tracks end. The last ends all, even if reading the frames fails."""
    finder, tracker = Finder(engine), Tracker(engine.pack, engine.matcher.policy, gap)
    time = 0.0
    try:
        for frame in frames:
            time, ended = frame.time, tracker.end(frame.time)
            if ended or not frame.decoded:
                yield Moment(time, ended, [])
            if frame.decoded:
                if finder.is_due(time, expected := tracker.expected(time)):
                    found = finder.find(frame.picture, time, frame.clock, expected)
                    tracker.update(finder.encoded(frame.picture, found, tracker.worth_encoding(found, frame.picture)))
                yield Moment(time, [], tracker.in_view(time), frame.picture if pictures else None)
            if stop.is_set():
                break
    except MienError:
        yield Moment(time, tracker.end(math.inf), [])
        raise
    yield Moment(time, tracker.end(math.inf), [])


def ahead(source: Generator[Moment]) -> Generator[Moment]:
    """The same moments, made in a thread of their own, so that a camera is still watched while the caller waits."""
    waiting: queue.Queue[Moment | Exception | None] = queue.Queue(MOST_WAITING)
    closed = threading.Event()

    def run() -> None:
        try:
            with closing(source):
                for moment in source:
                    if moment.ended or waiting.qsize() < BEHIND:
                        waiting.put(moment)
                    if closed.is_set():
                        break
        except Exception as error:  # It is raised again in the caller's thread.
            waiting.put(error)
        else:
            waiting.put(None)

    thread = threading.Thread(target=run, name="mien-tracker", daemon=True)
    thread.start()
    try:
        while (item := waiting.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        closed.set()
        with suppress(queue.Empty):
            while True:
                waiting.get_nowait()
        thread.join()
