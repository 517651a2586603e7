"""Runs scans in slices of time, so that a long one holds up neither the event loop nor a shorter one."""

import asyncio
from collections.abc import AsyncIterator, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from time import perf_counter
from typing import TypeVar

from demaq.gateways.concurrency.threads import in_executor
from demaq.gateways.web.refusals import UNAVAILABLE, Refusal

_Result = TypeVar("_Result")
Job = Generator[None, None, _Result]
"""A job yields after each small piece of work, and returns its result."""

LOOP_SECONDS = 0.001
"""The time that a job may take on the event loop before it moves to a thread."""
SLICE_SECONDS = 0.002
"""A slice is shorter than Python's switch interval, so the event loop does not wait that long for the GIL."""
ADMISSION_SECONDS = 10


def advance(job: Job[_Result], seconds: float) -> tuple[_Result] | None:
    """Runs the job for about this long, and gives its result if it has ended."""
    deadline = perf_counter() + seconds
    try:
        next(job)
        while perf_counter() < deadline:
            next(job)
    except StopIteration as end:
        return (end.value,)
    return None


class JobRunner:
    """A job runner lets a bounded number of jobs take turns in one thread. More threads would only share the GIL."""

    def __init__(self, name: str, max_jobs: int) -> None:
        self._name = name
        self._slots = asyncio.Semaphore(max_jobs)
        self._thread = ThreadPoolExecutor(1, name)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Hold one while calling `finish`. Raises `Refusal` if none comes free in time."""
        try:
            async with asyncio.timeout(ADMISSION_SECONDS):
                await self._slots.acquire()
        except TimeoutError:
            raise Refusal(503, f"too many {self._name} are under way; try again later", UNAVAILABLE) from None
        try:
            yield
        finally:
            self._slots.release()

    async def finish(self, job: Job[_Result], is_abandoned: Callable[[], bool]) -> _Result:
        while not is_abandoned():
            if result := await in_executor(self._thread, advance, job, SLICE_SECONDS):
                return result[0]
        raise Refusal(400, "the connection is closed")
