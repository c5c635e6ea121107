"""The threads that do the work, so that the event loop stays free to admit and refuse requests."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec

from fastapi import UploadFile

from mien.vision.pictures import Picture, read_picture

Arguments = ParamSpec("Arguments")


class Workers:
    """As a decorator, turns a plain function into a route that runs on one of the threads."""

    def __init__(self, cores: int) -> None:
        # One more than the cores, for the time that a request spends waiting on the disk or the database.
        self._pool = ThreadPoolExecutor(cores + 1, "mien-request")

    def __call__(self, work: Callable[Arguments, Any]) -> Callable[Arguments, Awaitable[Any]]:
        async def route(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
            return await asyncio.get_running_loop().run_in_executor(self._pool, lambda: work(*args, **kwargs))

        return functools.update_wrapper(route, work)


def uploaded(file: UploadFile) -> Picture:
    """The file's name is used in messages, and for nothing else."""
    return read_picture(file.file.read(), (file.filename or "the upload")[:100])
