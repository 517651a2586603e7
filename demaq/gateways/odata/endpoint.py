"""A service on the web server: who may call it, and the way from HTTP to OData and back."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import lru_cache
from time import perf_counter
from urllib.parse import quote

from aiohttp import hdrs, web
from yarl import URL

from demaq.gateways.core.ingress import Ingress, Unavailable
from demaq.gateways.core.telemetry import log
from demaq.gateways.odata.batches.processing import CheckedBatch, require_batch_type
from demaq.gateways.odata.protocol.exchange import VERSION_HEADER, ODataAnswer, ODataRequest
from demaq.gateways.odata.protocol.negotiation import preferences
from demaq.gateways.odata.protocol.payloads import require_json
from demaq.gateways.odata.protocol.urls import ODataResource, ResourceKind
from demaq.gateways.odata.resources import CheckedRequest, ServiceResources
from demaq.gateways.odata.telemetry import RequestCounts
from demaq.gateways.web.origin import origin_of
from demaq.gateways.web.refusals import UNAVAILABLE, Refusal
from demaq.gateways.web.routing import SubtreeResource, ask_for_body
from demaq.gateways.web.server import CONNECTION, WebServer
from demaq.gateways.web.uploads import UPLOAD_SECONDS
from topology.interfaces.option_types import is_loopback
from topology.interfaces.options.endpoints import ServiceOptions
from topology.model.application import Service
from workers.requests.tracking import FAILED

_COMMON_HEADERS = {"OData-Version": "4.0", "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def is_local(options: ServiceOptions) -> bool:
    """Whether the service is for callers on this machine only."""
    return not (options.token or options.callers or options.public)


class ServiceEndpoint:
    """A service endpoint takes every request at or below the path of one service."""

    def __init__(
        self,
        service: Service,
        resources_of: Callable[[str | None], ServiceResources],
        options: ServiceOptions,
        ingress: Ingress,
        server: WebServer,
    ) -> None:
        """`resources_of` takes the name of a caller."""
        self._resources_of = resources_of
        self._name = service.name
        self._authenticator = server.authenticators.of(service.declaration, options)
        self._options = options
        self._is_local = is_local(options)
        self._path = options.path.rstrip("/")
        self._root_path = quote(self._path) + "/"
        self._ingress = ingress
        self._uploads = server.uploads
        self.counts = RequestCounts()

    def add_routes(self, router: web.UrlDispatcher) -> None:
        router.register_resource(SubtreeResource(self._options.path, self._handle, self._expect))

    async def _expect(self, http: web.Request) -> None:
        """Asks for the body only if the head is acceptable. If it is not, `_handle` refuses it without the body."""
        with suppress(Refusal, Unavailable, ConnectionError):
            resources, request = await self._admitted(http)
            self._check_upload(http, request, resources.resolve(request))
            await ask_for_body(http)

    async def _handle(self, http: web.Request) -> web.StreamResponse:
        started, resources = perf_counter(), None
        try:
            resources, request = await self._admitted(http)
            answer = resources.look_up(request) or await self._answer(http, resources, request)
        except Exception as error:
            answer = ODataAnswer.refusing(self._refusal(error))
        headers = answer.headers
        headers.update(_COMMON_HEADERS)
        if resources and VERSION_HEADER not in headers and (version := resources.reads.snapshots.latest_version()):
            headers[VERSION_HEADER] = version
        self.counts.count(answer.status, perf_counter() - started)
        if answer.stream:
            return await self._stream(http, answer, answer.stream)
        return web.Response(status=answer.status, body=answer.body, headers=headers)

    async def _admitted(self, http: web.Request) -> tuple[ServiceResources, ODataRequest]:
        """A web page can have its own host name resolve to this machine, so a local service checks that name."""
        caller = await self._authenticator.identify(http)
        if self._is_local and not _names_loopback(http.host):
            raise Refusal(403, 'a service without a token answers only as localhost, unless it says `public "yes"`')
        url, headers = http.rel_url, http.headers
        return self._resources_of(caller), ODataRequest(
            http.method,
            origin_of(http) + self._root_path,
            url.path.lstrip("/")[max(0, len(self._path) - 1) :].strip("/"),
            url.raw_query_string,
            headers,
            preferences(",".join(headers.getall("Prefer", ()))),
            lambda: http.transport is None,
        )

    def _check_upload(self, http: web.Request, request: ODataRequest, resource: ODataResource) -> None:
        if resource.kind is ResourceKind.BATCH:
            require_batch_type(request)
        else:
            require_json(request)
            self._ingress.require_room()
        self._uploads.check_head(http)

    async def _answer(self, http: web.Request, resources: ServiceResources, request: ODataRequest) -> ODataAnswer:
        resource = resources.resolve(request)
        if request.method != hdrs.METH_POST:
            return await resources.answer(resources.check(request, resource))

        def check(body: bytes) -> CheckedBatch | CheckedRequest:
            if resource.kind is ResourceKind.BATCH:
                return CheckedBatch(resources, replace(request, body=body))
            return resources.check(replace(request, body=body), resource)

        self._check_upload(http, request, resource)
        async with self._uploads.received(http, http[CONNECTION], check) as checked:
            return await (checked.process() if isinstance(checked, CheckedBatch) else resources.answer(checked))

    def _refusal(self, error: Exception) -> Refusal:
        if isinstance(error, Refusal):
            return error
        if isinstance(error, Unavailable):
            return Refusal(503, str(error), UNAVAILABLE)
        unexpected = Refusal(500, "the request could not be processed", FAILED)
        log.error("%s has failed on the request %s", self._name, unexpected.id, exc_info=error)
        return unexpected

    async def _stream(
        self, http: web.Request, answer: ODataAnswer, rest: AsyncGenerator[bytes, None]
    ) -> web.StreamResponse:
        """After a failure it cuts the connection, so the caller cannot take a part of the result for the whole."""
        connection, response = http[CONNECTION], web.StreamResponse(status=answer.status, headers=answer.headers)
        try:
            async with aclosing(rest):
                await response.prepare(http)
                piece = b"" if http.method == hdrs.METH_HEAD else answer.body
                while piece:
                    connection.start_idle_timer(UPLOAD_SECONDS)
                    await response.write(piece)
                    connection.stop_idle_timer()
                    piece = await anext(rest, b"")
        except ConnectionError:
            connection.cut()
        except Exception as error:
            log.info("%s has broken off an answer: %s", self._name, self._refusal(error))
            connection.cut()
        return response


@lru_cache(64)
def _names_loopback(host: str) -> bool:
    try:
        name = URL.build(scheme="http", authority=host).host or ""
    except ValueError:
        return False
    return is_loopback(name) or name.endswith(".localhost")
