"""The one HTTP server behind all incoming `http` and `soap` queues."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from aiohttp import hdrs, web
from aiohttp.http import HttpProcessingError

from demaq.gateways.core.config import Settings
from demaq.gateways.core.ingress import Ingress, cannot_listen
from demaq.gateways.core.telemetry import log
from demaq.gateways.http.endpoint import HttpEndpoint
from demaq.gateways.http.refusals import Refusal, failed
from demaq.gateways.http.replies import Replies
from demaq.gateways.http.uploads import SMALL_BYTES, UPLOAD_SECONDS, Uploads
from demaq.gateways.network.connections import Connection, Listener
from demaq.gateways.soap.endpoint import SoapEndpoint
from demaq.gateways.soap.wsdl import Wsdl
from topology.units import MEBIBYTE
from workers.requests.tracking import FAILED

UNSENT_BYTES = 256 * MEBIBYTE
"""Of the large responses that callers have not read yet. Beyond it, the oldest is cut off."""
_BAD_REQUEST = (HttpProcessingError, web.RequestPayloadError)

# aiohttp logs a broken request with a traceback that quotes it, token and all. The caller has had its 400.
_log = logging.getLogger("demaq.gateway.http")
_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], _BAD_REQUEST)))

# Left to itself, aiohttp inflates a refused body to its end, and takes one that is cut short.
_OPTIONS: dict[str, Any] = {"access_log": None, "logger": _log, "auto_decompress": False, "read_bufsize": SMALL_BYTES}


class _Protocol(web.RequestHandler):
    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> web.StreamResponse:
        """Gives aiohttp's own refusals the form of all others."""
        super().handle_error(request, status, exc, message)
        problem = "the request is not valid HTTP, or its headers are too large"
        response = (Refusal(status, problem) if status < 500 else failed(FAILED)).response()
        response.force_close()
        return response


class WebServer:
    def __init__(self, queues: Iterable[Settings], ingress: Ingress, replies: Replies, host: str, port: int) -> None:
        self._host, self._port = host, port
        try:
            self._listener = Listener(host, port)
        except OSError as error:
            raise cannot_listen("HTTP", host, port, error) from None
        self._uploads = Uploads(ingress.client.application.limits.max_message_bytes)
        self._endpoints: dict[str, HttpEndpoint] = {}
        self._wsdls: dict[str, Wsdl] = {}
        self._unsent: dict[Connection, int] = {}
        for settings in filter(self._is_served, queues):
            kind = SoapEndpoint if settings.queue.interface.name == "soap" else HttpEndpoint
            endpoint = kind(settings, ingress, replies, self._uploads)
            if (first := self._endpoints.setdefault(endpoint.path, endpoint)) is not endpoint:
                raise settings.mistake("path", f"is also that of {first.queue.name}")
            if file := settings.file("wsdl"):
                self._wsdls[endpoint.path] = Wsdl(file, endpoint.path)

    @asynccontextmanager
    async def listening(self, tls: ssl.SSLContext | None, grace: float) -> AsyncIterator[None]:
        """At its end, callers that are being served get `grace` seconds."""
        server, loop = web.Server(self._handle), asyncio.get_running_loop()
        runner = web.ServerRunner(server, shutdown_timeout=grace / 2)  # aiohttp waits twice

        def connect() -> _Protocol:
            return _Protocol(server, loop=loop, **_OPTIONS)

        async with AsyncExitStack() as stack:
            stack.callback(self._uploads.close)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            try:
                await stack.enter_async_context(self._listener.accepting(connect, tls))
            except OSError as error:
                raise cannot_listen("HTTP", self._host, self._port, error) from None
            yield

    def _is_served(self, settings: Settings) -> bool:
        if settings.queue.interface.name or self._listener.is_loopback:
            return True
        advice = 'to take POSTs there, declare it with interface "http"'
        log.warning("%s is not served on %s, which is not loopback; %s", settings.queue.name, self._host, advice)
        return False

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        if (connection := self._listener.connection_of(request.transport)) is None:
            return Refusal(400, "the connection is closed").response()
        connection.attend()
        try:
            response = await self._route(request, connection)
            if (size := response.content_length or 0) > SMALL_BYTES:
                await self._send(request, response, connection, size)
            return response
        finally:
            connection.expect()

    async def _route(self, request: web.BaseRequest, connection: Connection) -> web.Response:
        path = "/" + request.path.strip("/")
        if path not in self._endpoints:
            return Refusal(404, f"no incoming queue is served at {path}").response()
        if request.method in (hdrs.METH_GET, hdrs.METH_HEAD) and path in self._wsdls:
            soap_paths = [path for path, endpoint in self._endpoints.items() if isinstance(endpoint, SoapEndpoint)]
            return self._wsdls[path].response(request, soap_paths)
        return await self._endpoints[path].handle(request, connection)

    async def _send(self, request: web.BaseRequest, response: web.Response, connection: Connection, size: int) -> None:
        """Returns when the caller has read it, or has been cut off."""
        while self._unsent and sum(self._unsent.values()) + size > UNSENT_BYTES:
            oldest = next(iter(self._unsent))
            del self._unsent[oldest]
            oldest.cut()
        self._unsent[connection] = size
        connection.expect(UPLOAD_SECONDS)
        try:
            with suppress(ConnectionError):
                await response.prepare(request)
                await response.write_eof()
        finally:
            self._unsent.pop(connection, None)
            response.body = None  # aiohttp holds on to the response until the connection's next one.
