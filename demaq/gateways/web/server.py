"""The web server: one aiohttp application behind a listener that bounds its connections."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from demaq.client.interface import ApplicationClient
from demaq.gateways.core.telemetry import log
from demaq.gateways.network.connections import Connection, Listener
from demaq.gateways.web.access import Authenticators
from demaq.gateways.web.refusals import Refusal, failed
from demaq.gateways.web.replies import Replies
from demaq.gateways.web.routing import FallbackResource, with_path
from demaq.gateways.web.uploads import SMALL_BYTES, UPLOAD_SECONDS, Uploads
from topology.units import MEBIBYTE
from workers.requests.tracking import FAILED

CONNECTION = web.RequestKey("connection", Connection)
UNSENT_BYTES = 256 * MEBIBYTE
"""The limit on the large responses that callers have not read yet. Beyond it, the oldest is cut off."""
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
    """A web server holds the aiohttp application, and the uploads and replies that its endpoints share.

    Routes and sub-applications are added to `app` before it listens. The limits on connections apply to all of them.
    """

    def __init__(self, client: ApplicationClient, host: str, port: int, tls: ssl.SSLContext | None, base: Path) -> None:
        """`base` is the folder against which a relative file is resolved."""
        self.app = web.Application(middlewares=[self._track_connection])
        self.listener = Listener("HTTP", host, port)
        self.uploads = Uploads(client.application.limits.max_message_bytes)
        self.replies = Replies(client)
        self.authenticators = Authenticators(self.app, base, tls)
        self.aliases: dict[str, str] = {}
        """Former paths, each with the path that serves it unless it has a route of its own."""
        self._tls = tls
        self._unsent: dict[Connection, int] = {}

    @asynccontextmanager
    async def listening(self, grace: float) -> AsyncIterator[None]:
        """Serves while it is entered. At its end, requests that are under way get `grace` seconds."""
        self.app.router.register_resource(FallbackResource(self.app.router, self.aliases))
        runner = web.AppRunner(self.app, shutdown_timeout=grace / 2)  # aiohttp waits twice
        async with AsyncExitStack() as stack:
            stack.callback(self.uploads.close)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            server = runner.server
            assert server
            make_request = server.request_factory
            server.request_factory = lambda *parts: with_path(make_request(*parts))
            connect = partial(_Protocol, server, loop=asyncio.get_running_loop(), **_OPTIONS)
            await stack.enter_async_context(self.listener.accepting(connect, self._tls))
            log.info("serving %s://%s", "https" if self._tls else "http", self.listener.address)
            yield

    @web.middleware
    async def _track_connection(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Stops the connection's idle timer while a request is served, and bounds the responses that wait unread."""
        if (connection := self.listener.connection_of(request.transport)) is None:
            return Refusal(400, "the connection is closed").response()
        request[CONNECTION] = connection
        connection.stop_idle_timer()
        try:
            response = await handler(request)
            if isinstance(response, web.Response) and (size := response.content_length or 0) > SMALL_BYTES:
                await self._send(request, response, connection, size)
            return response
        finally:
            connection.start_idle_timer()

    async def _send(self, request: web.BaseRequest, response: web.Response, connection: Connection, size: int) -> None:
        """Returns when the caller has read the response, or has been cut off."""
        while self._unsent and sum(self._unsent.values()) + size > UNSENT_BYTES:
            oldest = next(iter(self._unsent))
            del self._unsent[oldest]
            oldest.cut()
        self._unsent[connection] = size
        connection.start_idle_timer(UPLOAD_SECONDS)
        try:
            with suppress(ConnectionError):
                await response.prepare(request)
                await response.write_eof()
        finally:
            self._unsent.pop(connection, None)
            response.body = None  # aiohttp holds on to the response until the connection's next one.
