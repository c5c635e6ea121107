"""The one memory budget that all requests share."""

import asyncio
import ctypes
import sys
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from mien.server.limits import MB
from mien.server.problems import Problem, Refusal

OVERHEAD = 30 * MB
"""What a request may use besides its pictures and its JSON: the networks' buffers, a search and the reply."""
_M_ARENA_MAX = -8


class Budget:
    """Requests get their shares in the order of asking. None asks while it holds one, so none waits for ever."""

    def __init__(self, total: int) -> None:
        self.total = self._free = total
        self._line, self._freed = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def share(self, size: int, name: str) -> AsyncIterator[None]:
        if size > self.total:
            raise Refusal(
                Problem.too_large,
                f"{name}: needs {size / MB:,.0f} MB of memory, past the server's limit of {self.total / MB:,.0f} MB",
            )
        async with self._line:
            while self._free < size:
                self._freed.clear()
                await self._freed.wait()
            self._free -= size
        try:
            if size > self.total // 4:
                _call_glibc("malloc_trim", 0)  # What was freed but not given back would come on top of the share.
            yield
        except Exception as error:
            # Its traceback would keep pictures and bodies in memory after their share was given back.
            link: BaseException | None = error
            while link:
                traceback.clear_frames(link.__traceback__)
                link = link.__context__
            raise
        finally:
            self._free += size
            self._freed.set()


def share_heaps() -> None:
    """Make the process's threads share two heaps. glibc gives each its own, and up to 64 MB of each stays in use."""
    _call_glibc("mallopt", _M_ARENA_MAX, 2)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
