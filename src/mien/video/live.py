"""Sources that do not wait for us: drop frames rather than fall behind, and reconnect."""

import logging
import queue
import threading
import time
from collections.abc import Generator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

import av
from av.container import InputContainer

from mien.errors import MienError
from mien.video.decoding import Decoder, Frame, failure, open_video
from mien.video.sources import Source

log = logging.getLogger("mien")

LATE = 0.5
"""A frame that has waited this many seconds is decoded, since later frames build on it, but not looked at."""
HOPELESS = 1.0
"""When the oldest packet has waited this long, the next key frame takes the place of all that wait."""
MAX_WAITING = 2000
TICK = 0.25
LONGEST_STEP = 1.0
"""A camera's timestamps can leap; past this, only our own clock counts."""
RETRY_WAITS = (0.25, 5.0)
"""The first wait between tries to reconnect, and the one at which the doubling stops."""


class Arrival(NamedTuple):
    at: float
    packet: av.Packet
    decoder: Decoder


def live_frames(source: Source, container: InputContainer, threads: int) -> Generator[Frame]:
    """Fresh frames without end. While the source is silent, empty frames mark the time."""
    receiver = _Receiver(source, container, threads)
    receiver.start()
    now, last = 0.0, time.monotonic()
    try:
        while receiver.is_alive():
            try:
                arrived, packet, decoder = receiver.waiting.get(timeout=TICK)
            except queue.Empty:
                now, last = now + time.monotonic() - last, time.monotonic()
                yield Frame(now)
                continue
            try:
                frames = decoder.decode(packet)
            finally:
                del packet
                receiver.waiting.task_done()
            for frame, step in frames:
                # Frames come in bursts, so their own spacing counts; but time never runs slower than the clock.
                now, last = max(now + min(step, LONGEST_STEP), arrived - receiver.began), time.monotonic()
                if last - arrived <= LATE:
                    clock = datetime.now().astimezone() - timedelta(seconds=last - arrived)
                    yield Frame(now, clock, (decoder, frame))
        raise MienError(f"{source.name}: reading the stream failed")
    finally:
        receiver.stop()


class _Receiver(threading.Thread):
    """Takes packets off the wire as they come, so that no backlog can grow where we cannot see it."""

    def __init__(self, source: Source, container: InputContainer, threads: int) -> None:
        super().__init__(name="mien-receiver", daemon=True)
        self.waiting: queue.Queue[Arrival] = queue.Queue()
        self.began = time.monotonic()
        self._source, self._first, self._threads = source, container, threads
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()
        self._discard()
        # It may be waiting on a dead connection; it ends by itself when that times out.
        self.join(1.0)

    def run(self) -> None:
        container: InputContainer | None = self._first
        while container is not None:
            with container:
                cause = self._receive(container)
                if self._stopping.is_set():
                    self._discard()
                    return
                self.waiting.join()  # Packets must not outlive their container.
            log.warning("%s: lost the stream (%s); reconnecting", self._source.name, cause)
            container = self._reconnect()

    def _receive(self, container: InputContainer) -> str:
        """Queue packets until the connection ends, and say why it did."""
        decoder = Decoder(container, self._source.name, self._threads)
        try:
            for packet in container.demux(decoder.stream):
                if self._stopping.is_set():
                    break
                now = time.monotonic()
                with self.waiting.mutex:
                    oldest = self.waiting.queue[0].at if self.waiting.queue else now
                if (packet.is_keyframe and now - oldest > HOPELESS) or self.waiting.qsize() >= MAX_WAITING:
                    self._discard()
                self.waiting.put(Arrival(now, packet, decoder))
        except av.FFmpegError as error:
            return failure(error)
        return "it ended"

    def _reconnect(self) -> InputContainer | None:
        wait, longest = RETRY_WAITS
        told = ""
        while not self._stopping.wait(wait):
            try:
                container = open_video(self._source)
            except MienError as error:
                if str(error) != told:
                    log.warning("%s; trying again", error)
                told, wait = str(error), min(2 * wait, longest)
            else:
                log.warning("%s: reconnected", self._source.name)
                return container
        return None

    def _discard(self) -> None:
        with suppress(queue.Empty):
            while True:
                self.waiting.get_nowait()
                self.waiting.task_done()
