"""The threads that do the work, so that the event loop stays free to admit and refuse requests."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from starlette.datastructures import UploadFile

from mien.server.budget import OVERHEAD, Budget
from mien.server.limits import MB
from mien.vision.pictures import Picture, memory_needed, read_picture

BUSY_FROM = 4
"""Requests a core."""
BEAT = 1 / 32
"""Seconds."""
FIRST_GUESS = 60 * MB
"""The memory that is set aside for a request whose picture's header has not been read yet."""
LARGEST_CROWD = 220 * MB
"""The crops, embeddings and records of the most faces that a picture may have."""


class _Need(NamedTuple):
    size: int
    name: str


class Workers:
    """As a decorator, turns a plain function into a route that runs on one of the threads.

    A route that takes uploads waits for the memory that the largest of them needs, so it must read them one at a time.
    """

    def __init__(self, cores: int, budget: Budget) -> None:
        # One more than the cores, for the time that a request spends waiting on the disk or the database.
        self._pool = ThreadPoolExecutor(cores + 1, "mien-request")
        self._busy_from, self._waiting = BUSY_FROM * cores, 0
        self.budget = budget

    def __call__(self, work: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
        async def route(**arguments: Any) -> Any:
            job = functools.partial(work, **arguments)
            uploads = [value for value in arguments.values() if isinstance(value, UploadFile)]
            return await (self._run_within_budget(job, uploads) if uploads else self.run(job))

        return functools.update_wrapper(route, work)

    async def run(self, work: Callable[[], Any]) -> Any:
        """Under load, finished jobs are picked up together, once a beat.

        Each run of a network pushes the event loop's code out of the processor's cache, so the loop answers several
        requests in a row at far less cost than one at a time.
        """
        loop, job = asyncio.get_running_loop(), self._pool.submit(work)
        self._waiting += 1
        try:
            while self._waiting > self._busy_from and not job.done():
                await asyncio.sleep(BEAT - loop.time() % BEAT + 0.001)  # The loop's clock counts whole milliseconds.
            return job.result() if job.done() else await asyncio.wrap_future(job)
        finally:
            self._waiting -= 1

    async def _run_within_budget(self, work: Callable[[], Any], uploads: list[UploadFile]) -> Any:
        """Reading a header takes memory too, so a request starts with a guess, and queues again if it needs more."""
        guess = min(FIRST_GUESS + 3 * max(upload.size or 0 for upload in uploads), self.budget.total)

        def work_if_enough() -> Any:
            need = max(map(_need_of, uploads))
            return need if need.size > guess else work()

        async with self.budget.share(guess, "the upload"):
            result = await self.run(work_if_enough)
        if not isinstance(result, _Need):
            return result
        async with self.budget.share(*result):
            return await self.run(work)


def uploaded(file: UploadFile) -> Picture:
    return read_picture(*_contents(file))


def _contents(file: UploadFile) -> tuple[bytes, str]:
    """The file's name is used in messages, and for nothing else."""
    file.file.seek(0)
    return file.file.read(), (file.filename or "the upload")[:100]


def _need_of(file: UploadFile) -> _Need:
    data, name = _contents(file)
    decoding = memory_needed(data, name)
    # A header does not say how many faces there are. They come after decoding, which by then has freed a third.
    with_faces = decoding * 2 // 3 + min(8 * decoding, LARGEST_CROWD)
    return _Need(OVERHEAD + len(data) + max(decoding, with_faces), name)
