"""One POST to a remote system. Once its status is known there is a `Response`, whatever becomes of the rest."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from io import BytesIO
from typing import NamedTuple

import aiohttp
from aiohttp import hdrs
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError
from yarl import URL

from demaq.gateways.concurrency.threads import in_thread
from demaq.gateways.content.compression import ENCODINGS, BrokenCompression, inflated
from demaq.gateways.core.sink import RetriableError
from demaq.gateways.network.errors import explain
from topology.units import MEBIBYTE

MAX_HEAD_BYTES = MEBIBYTE
SMALL_ANSWER_BYTES = MEBIBYTE
MAX_LARGE_ANSWERS = 4
"""How many answers of one queue, each beyond `SMALL_ANSWER_BYTES`, are in memory at once. The others wait unread."""
_MAX_HEADERS = 1000
_CONNECT_SECONDS = 10
_FINAL_STATUS = re.compile(rb"(?:\A\s{0,8}|\n\r?\n)HTTP/[0-9]\.[0-9] ([2-5][0-9][0-9])\s")
"""It may follow interim responses, such as 100 Continue."""
_BROKEN = (aiohttp.ClientError, HttpProcessingError, OSError)


class Response(NamedTuple):
    """A remote system's response, whose body may have been unreadable."""

    status: int
    headers: Mapping[str, str]
    body: bytes = b""
    problem: str = ""
    """The reason why the body could not be read, if it could not."""

    @property
    def retry_after(self) -> float | None:
        """The pause in seconds. A date counts from the remote system's own `Date`, since the clocks may differ."""
        wait = self.headers.get(hdrs.RETRY_AFTER, "").strip()
        if re.fullmatch("[0-9]+", wait):
            return float(wait)
        if (then := _date(wait)) is None:
            return None
        return max(0, (then - (_date(self.headers.get(hdrs.DATE, "")) or datetime.now(UTC))).total_seconds())


_head: ContextVar[bytearray] = ContextVar("head")
"""The bytes that have arrived for the current task's request, until its headers are complete."""


class _HeadKeepingResponse(aiohttp.ClientResponse):
    """aiohttp reports a status only if it can parse all headers, and has no limit for them together."""

    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        protocol, transport, head = connection.protocol, connection.transport, _head.get()
        if protocol is None or transport is None:
            return await super().start(connection)
        receive = protocol.data_received

        def keep_and_receive(data: bytes) -> None:
            if len(head) > MAX_HEAD_BYTES:
                transport.abort()
            else:
                head.extend(data)
                receive(data)

        vars(protocol)["data_received"] = keep_and_receive
        try:
            return await super().start(connection)
        finally:
            del vars(protocol)["data_received"]


class HttpClient:
    """An HTTP client posts to one URL, and bounds the time and the memory that the answers take."""

    def __init__(self, url: URL, headers: Mapping[str, str], seconds: float, max_bytes: int) -> None:
        """An answer's head has to arrive within `seconds`, and then its body. `max_bytes` bounds the inflated body."""
        self._url = url
        self._headers = headers
        self._seconds = seconds
        self._max_bytes = max_bytes
        self._large_answers = asyncio.Semaphore(MAX_LARGE_ANSWERS)

    async def post(self, body: bytes, headers: Mapping[str, str], held: AsyncExitStack) -> Response:
        """Raises `RetriableError` if no status arrives. A large answer counts as in memory until `held` is closed."""
        _head.set(head := bytearray())
        try:
            async with asyncio.timeout(self._seconds):
                response = await self._session.post(self._url, data=body, headers=headers, allow_redirects=False)
        except _BROKEN as error:
            if status := _FINAL_STATUS.search(head):
                return Response(int(status[1]), {}, problem="has headers that are malformed, too large or cut short")
            is_unsent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
            raise RetriableError(explain(error), is_outage=is_unsent, is_in_doubt=not is_unsent) from None
        async with response:
            try:
                if (answer := await self._read(response, held)) is not None:
                    return Response(response.status, response.headers, answer)
                problem = f"has more than {self._max_bytes:,} bytes"
            except BrokenCompression:
                problem = "is cut short or wrongly compressed"
            except _BROKEN as error:
                problem = f"cannot be read: {explain(error)}"
        return Response(response.status, response.headers, problem=problem)

    async def close(self) -> None:
        await self._session.close()

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            headers={**self._headers, hdrs.ACCEPT_ENCODING: ", ".join(ENCODINGS)},
            auto_decompress=False,
            cookie_jar=aiohttp.DummyCookieJar(),
            response_class=_HeadKeepingResponse,
            max_line_size=MAX_HEAD_BYTES,
            max_field_size=MAX_HEAD_BYTES,
            max_headers=_MAX_HEADERS,
        )

    async def _read(self, response: aiohttp.ClientResponse, held: AsyncExitStack) -> bytes | None:
        """Returns `None` as soon as the body has passed the limit. Raises `BrokenCompression`."""
        raw, encoding = bytearray(), response.headers.get(hdrs.CONTENT_ENCODING, "").lower()

        async def read_up_to(limit: int) -> bytes | None:
            async with asyncio.timeout(self._seconds):
                while len(raw) <= limit and (chunk := await response.content.readany()):
                    raw.extend(chunk)
            if len(raw) > limit:
                return None
            if raw and encoding in ENCODINGS:
                return await in_thread(inflated, BytesIO(raw), encoding, limit)
            return bytes(raw)

        if (body := await read_up_to(min(SMALL_ANSWER_BYTES, self._max_bytes))) is not None:
            return body
        await held.enter_async_context(self._large_answers)
        return await read_up_to(self._max_bytes)


def _date(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(text)
        return date if date.tzinfo else date.replace(tzinfo=UTC)
    return None
