"""Receives requests' bodies in memory that does not grow with the number of callers.

A large body is spooled to a temporary file as it arrives, so that a slow sender holds up nobody. It is then inflated
and parsed when the memory budget allows, since a tree takes up to 50 times the bytes of its markup.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from tempfile import SpooledTemporaryFile
from typing import IO, TypeVar

from aiohttp import hdrs, web
from aiohttp.http import HttpProcessingError

from demaq.gateways.concurrency.budget import ByteBudget
from demaq.gateways.content.compression import BrokenCompression, inflated
from demaq.gateways.core.telemetry import log
from demaq.gateways.network.connections import Connection
from demaq.gateways.network.errors import explain
from demaq.gateways.web.refusals import UNAVAILABLE, Refusal
from topology.messages.validator import TOO_LARGE
from topology.units import MEBIBYTE

SMALL_BYTES = 64 * 1024
"""A body of up to this size stays in memory, and waits for no larger one."""
SPOOLED_BYTES = 1024 * MEBIBYTE
PARSED_BYTES = 2 * MEBIBYTE
"""The limit on small bodies that are parsed and not yet durable, and again in each lane. A larger one goes alone."""
STALL_SECONDS = 20
UPLOAD_SECONDS = 300
_ENCODINGS = ("identity", "gzip", "deflate")

_Result = TypeVar("_Result")


class _Lane:
    """A lane checks bodies one by one, off the event loop and within a memory budget of its own."""

    def __init__(self) -> None:
        self.budget = ByteBudget(PARSED_BYTES)
        # One thread, because the allocator keeps what a thread has freed for that thread.
        self.thread = ThreadPoolExecutor(1, "uploads")


class Uploads:
    """Receives, inflates and parses the bodies of one server's requests, within shared limits on disk and memory."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._sizes: dict[IO[bytes], int] = {}
        self._spooled = 0
        self._small = ByteBudget(PARSED_BYTES)
        self._lanes = defaultdict[tuple[bool, bool], _Lane](_Lane)
        """By whether a body is small, and whether its check is slow."""

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.thread.shutdown(cancel_futures=True)

    def check_head(self, request: web.BaseRequest) -> None:
        if _encoding(request) not in _ENCODINGS:
            raise Refusal(415, "a message may be compressed with gzip or deflate only")
        if (request.content_length or 0) > self._max_bytes:
            raise self._too_large()

    @asynccontextmanager
    async def received(
        self, request: web.BaseRequest, connection: Connection, check: Callable[[bytes], _Result], is_slow: bool = False
    ) -> AsyncIterator[_Result]:
        """Yields what `check` makes of the body. Leave once that is durable, and keep none of it. Raises `Refusal`.

        A small body is checked on the event loop, unless its check `is_slow`. A slow check holds up only other such.
        """
        async with self.spooled(request, connection) as file, self.checked(request, file, check, is_slow) as result:
            yield result

    @asynccontextmanager
    async def spooled(self, request: web.BaseRequest, connection: Connection) -> AsyncIterator[IO[bytes]]:
        """The first half of `received`, for a body that is checked more than once."""
        with self._spool() as file:
            await self._read(request, connection, file)
            yield file

    @asynccontextmanager
    async def checked(
        self, request: web.BaseRequest, file: IO[bytes], check: Callable[[bytes], _Result], is_slow: bool = False
    ) -> AsyncIterator[_Result]:
        """The second half of `received`."""
        encoding, size = _encoding(request), self._sizes[file]
        small = _inflated(file, encoding, SMALL_BYTES) if size <= SMALL_BYTES else None
        if small is not None and not is_slow:
            async with self._small.taking(len(small)):
                yield check(self._within_limit(small))
            return

        def work() -> _Result:
            return check(self._within_limit(_inflated(file, encoding, self._max_bytes)))

        lane = self._lanes[small is not None, is_slow]
        async with lane.budget.taking(len(small) if small else size if encoding == "identity" else PARSED_BYTES):
            yield await asyncio.get_running_loop().run_in_executor(lane.thread, work)

    @contextmanager
    def _spool(self) -> Iterator[IO[bytes]]:
        file = SpooledTemporaryFile(SMALL_BYTES)  # noqa: SIM115
        self._sizes[file] = 0
        try:
            yield file
        finally:
            self._spooled -= self._sizes.pop(file)
            with suppress(OSError):  # It repeats the error of a failed write.
                file.close()

    async def _read(self, request: web.BaseRequest, connection: Connection, file: IO[bytes]) -> None:
        content, deadline = request.content, asyncio.get_running_loop().time() + UPLOAD_SECONDS
        try:
            self._write(file, content.read_nowait())
            while not content.at_eof():
                connection.start_idle_timer(UPLOAD_SECONDS)
                async with asyncio.timeout_at(min(deadline, asyncio.get_running_loop().time() + STALL_SECONDS)):
                    self._write(file, await content.readany())
        except TimeoutError:
            problem = f"a message has to arrive within {UPLOAD_SECONDS} s, with no pause of {STALL_SECONDS} s"
            raise Refusal(408, problem) from None
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            raise _broken() from None
        finally:
            connection.stop_idle_timer()

    def _write(self, file: IO[bytes], chunk: bytes) -> None:
        size = self._sizes[file] = self._sizes[file] + len(chunk)
        self._spooled += len(chunk)
        if size > self._max_bytes:
            raise self._too_large()
        if size > SMALL_BYTES and self._spooled > SPOOLED_BYTES:
            raise _no_room()
        try:
            file.write(chunk)
            file.flush()
        except OSError as error:
            log.warning("cannot keep an upload in a temporary file: %s", explain(error))
            raise _no_room() from None

    def _within_limit(self, body: bytes | None) -> bytes:
        if body is None or len(body) > self._max_bytes:
            raise self._too_large()
        return body

    def _too_large(self) -> Refusal:
        return Refusal(413, f"a message has at most {self._max_bytes:,} bytes", TOO_LARGE)


def _encoding(request: web.BaseRequest) -> str:
    return ",".join(request.headers.getall(hdrs.CONTENT_ENCODING, ["identity"])).lower()


def _inflated(file: IO[bytes], encoding: str, limit: int) -> bytes | None:
    try:
        return inflated(file, encoding, limit)
    except BrokenCompression:
        raise _broken() from None


def _broken() -> Refusal:
    return Refusal(400, "the request's body is cut short or wrongly compressed")


def _no_room() -> Refusal:
    return Refusal(503, "too many uploads are under way; try again later", UNAVAILABLE)
