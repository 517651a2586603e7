"""One request to a remote system. Once its status is known there is a `Response`, whatever becomes of the rest."""

import asyncio
import re
import ssl
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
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
from demaq.gateways.remote.proxies import is_from_proxy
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


class Request(NamedTuple):
    """A request to a remote system."""

    method: str
    url: URL
    headers: Mapping[str, str] = {}
    body: bytes | None = None

    def with_headers(self, headers: Mapping[str, str]) -> "Request":
        """These replace the request's own headers of the same names, in any case."""
        by_name = {name.lower(): (name, value) for name, value in (*self.headers.items(), *headers.items())}
        return self._replace(headers=dict(by_name.values()))

    def with_defaults(self, headers: Mapping[str, str]) -> "Request":
        return self._replace(headers=headers).with_headers(self.headers)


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


def is_retried(status: int) -> bool:
    return status in (408, 429) or status >= 500


@dataclass
class _Progress:
    """How far the current task's request has come."""

    is_sent: bool = False
    head: bytearray = field(default_factory=bytearray)
    """The bytes that have arrived, until the headers are complete."""


_progress: ContextVar[_Progress] = ContextVar("progress")


class _HeadKeepingResponse(aiohttp.ClientResponse):
    """aiohttp reports a status only if it can parse all headers, and has no limit for them together."""

    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        protocol, transport, head = connection.protocol, connection.transport, _progress.get().head
        _progress.get().is_sent = True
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
    """An HTTP client bounds the time and the memory that responses take. It follows no redirect."""

    def __init__(
        self, seconds: float, max_bytes: int, tls: ssl.SSLContext | None = None, proxy: URL | None = None
    ) -> None:
        """An answer's head has to arrive within `seconds`, and then its body. `max_bytes` bounds the inflated body."""
        self._seconds = seconds
        self._max_bytes = max_bytes
        self._tls = tls
        self._proxy = proxy and proxy.with_user(None)
        self._proxy_login: dict[str, str] = {}
        if proxy and (proxy.user or proxy.password):
            login = aiohttp.encode_basic_auth(proxy.user or "", proxy.password or "")
            self._proxy_login[hdrs.PROXY_AUTHORIZATION] = login
        self._large_answers = asyncio.Semaphore(MAX_LARGE_ANSWERS)

    async def send(self, request: Request, held: AsyncExitStack) -> Response:
        """Raises `RetriableError` if no status arrives. A large answer counts as in memory until `held` is closed."""
        _progress.set(progress := _Progress())
        try:
            async with asyncio.timeout(self._seconds):
                response = await self._start(request)
        except aiohttp.ClientHttpProxyError as error:
            raise _proxy_failure(error.status, is_in_doubt=False) from None
        except _BROKEN as error:
            if status := _FINAL_STATUS.search(progress.head):
                return Response(int(status[1]), {}, problem="has headers that are malformed, too large or cut short")
            is_proxy_down = isinstance(error, aiohttp.ClientProxyConnectionError)
            reason = f"the proxy cannot be reached: {explain(error)}" if is_proxy_down else explain(error)
            raise RetriableError(reason, is_outage=not progress.is_sent, is_in_doubt=progress.is_sent) from None
        async with response:
            if self._is_forwarded(request) and is_from_proxy(response.status, response.headers):
                raise _proxy_failure(response.status, is_in_doubt=response.status >= 500)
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

    def _is_forwarded(self, request: Request) -> bool:
        """Whether the proxy reads the request. One with TLS passes through a tunnel."""
        return bool(self._proxy) and request.url.scheme == "http"

    async def _start(self, request: Request) -> aiohttp.ClientResponse:
        if self._is_forwarded(request):
            request = request.with_headers(self._proxy_login)
        return await self._session.request(
            request.method,
            request.url,
            headers=request.headers,
            data=request.body,
            allow_redirects=False,
            ssl=self._tls or True,
            proxy=self._proxy,
            proxy_headers=self._proxy_login,
        )

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """Has no credentials among its headers, which aiohttp also sends to a proxy."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            headers={hdrs.USER_AGENT: "Demaq", hdrs.ACCEPT_ENCODING: ", ".join(ENCODINGS)},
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


def _proxy_failure(status: int, *, is_in_doubt: bool) -> RetriableError:
    return RetriableError(f"the proxy answered with status {status}", is_outage=True, is_in_doubt=is_in_doubt)


def _date(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(text)
        return date if date.tzinfo else date.replace(tzinfo=UTC)
    return None
