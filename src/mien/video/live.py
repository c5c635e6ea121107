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
from mien.video.decoding import Decoded, Decoder, Frame, failure, open_video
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
    now = frame_time = 0.0
    taken = receiver.began
    try:
        while receiver.is_alive():
            arrived, frames = receiver.take()
            if not frames:
                now = frame_time + time.monotonic() - taken
                yield Frame(now)
            for decoded in frames:
                # Frames come in bursts, so their own spacing counts; but time never runs slower than the clock.
                now = frame_time = max(frame_time + min(decoded.step, LONGEST_STEP), arrived - receiver.began, now)
                taken = time.monotonic()
                if taken - arrived <= LATE:
                    clock = datetime.now().astimezone() - timedelta(seconds=taken - arrived)
                    yield Frame(now, clock, decoded)
        raise MienError(f"{source.name}: reading the stream failed")
    finally:
        receiver.stop()


class _Receiver(threading.Thread):
    """Takes packets off the wire as they come, so that no backlog can grow where we cannot see it."""

    def __init__(self, source: Source, container: InputContainer, threads: int) -> None:
        super().__init__(name="mien-receiver", daemon=True)
        self._waiting: queue.Queue[Arrival] = queue.Queue()
        self.began = time.monotonic()
        self._source, self._first, self._threads = source, container, threads
        self._stopping = threading.Event()
        self._wait = RETRY_WAITS[0]

    def take(self) -> tuple[float, list[Decoded]]:
        """Decode the next packet, in the caller's thread: when it arrived, and its frames. Silence gives none."""
        try:
            arrived, packet, decoder = self._waiting.get(timeout=TICK)
        except queue.Empty:
            return time.monotonic(), []
        try:
            return arrived, decoder.decode(packet)
        finally:
            del packet
            self._waiting.task_done()

    def stop(self) -> None:
        self._stopping.set()
        self._discard()
        # It may be waiting on a dead connection; it ends by itself when that times out.
        self.join(1.0)

    def run(self) -> None:
        container: InputContainer | None = self._first
        while container is not None:
            opened = time.monotonic()
            with container:
                cause = self._receive(container)
                if self._stopping.is_set():
                    self._discard()
                    return
                self._waiting.join()  # Packets must not outlive their container.
            log.warning("%s: lost the stream (%s); reconnecting", self._source.name, cause)
            if time.monotonic() - opened > RETRY_WAITS[1]:
                self._wait = RETRY_WAITS[0]
            container = self._reconnect()

    def _receive(self, container: InputContainer) -> str:
        """Queue packets until the connection ends, and say why it did."""
        decoder = Decoder(container, self._source.name, self._threads)
        try:
            for packet in container.demux(decoder.stream):
                if self._stopping.is_set():
                    break
                now = time.monotonic()
                with self._waiting.mutex:
                    oldest = self._waiting.queue[0].at if self._waiting.queue else now
                if (packet.is_keyframe and now - oldest > HOPELESS) or self._waiting.qsize() >= MAX_WAITING:
                    self._discard()
                self._waiting.put(Arrival(now, packet, decoder))
        except av.FFmpegError as error:
            return failure(error)
        return "it ended"

    def _reconnect(self) -> InputContainer | None:
        told = ""
        while not self._stopping.wait(self._wait):
            self._wait = min(2 * self._wait, RETRY_WAITS[1])
            try:
                container = open_video(self._source)
            except MienError as error:
                if str(error) != told:
                    log.warning("%s; trying again", error)
                told = str(error)
            else:
                log.warning("%s: reconnected", self._source.name)
                return container
        return None

    def _discard(self) -> None:
        with suppress(queue.Empty):
            while True:
                self._waiting.get_nowait()
                self._waiting.task_done()
