"""The threads that do the work, so that the event loop stays free to admit and refuse requests."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ParamSpec

from fastapi import UploadFile

from mien.vision.pictures import Picture, read_picture

Arguments = ParamSpec("Arguments")

BUSY_FROM = 4
"""Requests a core."""
BEAT = 1 / 32
"""Seconds."""


class Workers:
    """As a decorator, turns a plain function into a route that runs on one of the threads."""

    def __init__(self, cores: int) -> None:
        # One more than the cores, for the time that a request spends waiting on the disk or the database.
        self._pool = ThreadPoolExecutor(cores + 1, "mien-request")
        self._busy_from, self._waiting = BUSY_FROM * cores, 0

    def __call__(self, work: Callable[Arguments, Any]) -> Callable[Arguments, Awaitable[Any]]:
        async def route(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
            self._waiting += 1
            try:
                return await self._result(self._pool.submit(work, *args, **kwargs))
            finally:
                self._waiting -= 1

        return functools.update_wrapper(route, work)

    async def _result(self, job: Future[Any]) -> Any:
        """Under load, finished jobs are picked up together on a beat.

        Each run of a network pushes the event loop's code out of the processor's cache, so the loop answers several
        requests in a row at far less cost than one at a time.
        """
        loop = asyncio.get_running_loop()
        while self._waiting > self._busy_from and not job.done():
            await asyncio.sleep(BEAT - loop.time() % BEAT + 0.001)  # The loop's clock counts whole milliseconds.
        return job.result() if job.done() else await asyncio.wrap_future(job)


def uploaded(file: UploadFile) -> Picture:
    """The file's name is used in messages, and for nothing else."""
    return read_picture(file.file.read(), (file.filename or "the upload")[:100])
