"""Blocking calls, made from the gateways' event loop."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Generic, TypeVar, TypeVarTuple

_INLINE_BYTES = 16_384

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")


async def in_thread(function: Callable[[*_Arguments], _Result], *arguments: *_Arguments) -> _Result:
    """Makes a blocking call. It waits for that even when cancelled, so that nothing is closed while it is in use."""
    return await in_executor(None, function, *arguments)


async def off_loop(body: bytes, convert: Callable[[], _Result]) -> _Result:
    """Converts a small body at once, and a large one in a thread, so that it holds up no other request."""
    return convert() if len(body) <= _INLINE_BYTES else await in_thread(convert)


async def in_executor(
    executor: Executor | None, function: Callable[[*_Arguments], _Result], *arguments: *_Arguments
) -> _Result:
    """The same in threads of the caller's own, so that it cannot use up those that all gateways share."""
    call = asyncio.get_running_loop().run_in_executor(executor, function, *arguments)
    try:
        return await asyncio.shield(call)
    except asyncio.CancelledError:
        await asyncio.wait([call])
        raise


class GroupCommit(Generic[_Item]):
    """A group commit batches the items that arrive during one write into the next. It never delays a write."""

    def __init__(self, write: Callable[[Sequence[_Item]], None]) -> None:
        self._write = write
        self._items: list[_Item] = []
        self._waiters: list[asyncio.Future[None]] = []
        self._writer: asyncio.Task[None] | None = None

    async def put(self, items: Sequence[_Item]) -> None:
        """Returns when the items are written, or raises what the write raised."""
        written = asyncio.get_running_loop().create_future()
        self._items += items
        self._waiters.append(written)
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_all())
        await written

    async def finish(self) -> None:
        """Waits for writes whose callers have been cancelled."""
        if self._writer:
            await asyncio.wait([self._writer])

    async def _write_all(self) -> None:
        while self._waiters:
            items, waiters = self._items, self._waiters
            self._items, self._waiters = [], []
            failure = None
            try:
                await in_thread(self._write, items)
            except Exception as error:  # It is raised again in each caller.
                failure = error
            for waiter in (waiter for waiter in waiters if not waiter.cancelled()):
                if failure:
                    waiter.set_exception(failure)
                else:
                    waiter.set_result(None)
