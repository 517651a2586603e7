"""Bounds the bytes that a server works on at once."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class ByteBudget:
    """A fair semaphore that counts bytes. A request for more than its size waits until it can run alone."""

    def __init__(self, size: int) -> None:
        self._size = self._free = size
        self._waiting: deque[tuple[int, asyncio.Future[None]]] = deque()

    @asynccontextmanager
    async def taking(self, size: int) -> AsyncIterator[None]:
        size = min(size, self._size)
        grant: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.append((size, grant))
        self._serve()
        try:
            await grant
            yield
        finally:
            if not grant.cancelled():
                self._free += size
            self._serve()

    def _serve(self) -> None:
        while self._waiting and (self._waiting[0][1].cancelled() or self._waiting[0][0] <= self._free):
            size, grant = self._waiting.popleft()
            if not grant.cancelled():
                self._free -= size
                grant.set_result(None)
