"""Routes whose paths are users' text, which is never read as a pattern."""

from collections.abc import Awaitable, Callable, Mapping

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler
from yarl import URL

from demaq.gateways.web.refusals import Refusal
from topology.interfaces.option_types import route_path

_IS_NORMALIZED = web.RequestKey("is-normalized", bool)


def add_literal_resource(router: web.UrlDispatcher, path: str) -> web.Resource:
    """The router's own `add_resource` would take braces for a variable, and a percent sign for an escape."""
    resource = web.PlainResource(URL.build(path=path).path_safe)
    router.register_resource(resource)
    return resource


def with_path(request: web.BaseRequest) -> web.BaseRequest:
    """Makes `POST http://host` a request for `/`, since the router tries no resource at all for an empty path."""
    return request if request.path else request.clone(rel_url=request.rel_url.with_path("/", keep_query=True))


class SubtreeResource(web.PlainResource):
    """Takes each request at or below a path. The router tries resources with longer paths first."""

    def __init__(self, path: str, handler: Handler, expect: Callable[[web.Request], Awaitable[None]]) -> None:
        super().__init__(URL.build(path=path).path_safe)
        self._prefix = self.canonical.rstrip("/") + "/"
        self._route = self.add_route(hdrs.METH_ANY, handler, expect_handler=expect)

    async def resolve(self, request: web.Request) -> tuple[web.UrlMappingMatchInfo | None, set[str]]:
        is_below = f"{request.rel_url.path_safe}/".startswith(self._prefix)
        return web.UrlMappingMatchInfo({}, self._route) if is_below else None, set()


class FallbackResource(web.PlainResource):
    """Takes each request that no route has matched. It must be registered last.

    A path may have spare slashes at either end, or escaped ones, so it is looked up again in its normal form. If that
    fails too and the path is no alias, the caller gets a 404 in the form of all other refusals.
    """

    def __init__(self, router: web.UrlDispatcher, aliases: Mapping[str, str]) -> None:
        super().__init__("/")  # The router tries the resources at the root for every path.
        self._router = router
        self._aliases = aliases
        self._not_found = self.add_route(hdrs.METH_ANY, _not_found, expect_handler=ignore_expectation)

    async def resolve(self, request: web.Request) -> tuple[web.UrlMappingMatchInfo, set[str]]:
        url = URL.build(path=(path := route_path(request.path)))
        if _IS_NORMALIZED in request and path in self._aliases:
            return await self._router.resolve(request.clone(rel_url=URL.build(path=self._aliases[path]))), set()
        if _IS_NORMALIZED in request or url.path != path:  # A URL drops the bytes that are not UTF-8.
            return web.UrlMappingMatchInfo({}, self._not_found), set()
        normalized = request.clone(rel_url=url)
        normalized[_IS_NORMALIZED] = True
        return await self._router.resolve(normalized), set()


async def _not_found(request: web.Request) -> web.Response:
    return Refusal(404, f"no incoming queue or service is served at {route_path(request.path)}").response()


async def ignore_expectation(request: web.Request) -> None:
    """The `expect_handler` of a route that reads no body, and so does not ask for one."""


_DEFAULT_ROUTE = web.ResourceRoute(hdrs.METH_ANY, _not_found, web.PlainResource("/"))


async def ask_for_body(request: web.Request) -> None:
    """Has aiohttp's default handler send `100 Continue`. Any other expectation is ignored, as RFC 9110 allows."""
    if request.headers[hdrs.EXPECT].lower() == "100-continue":
        await _DEFAULT_ROUTE.handle_expect_header(request)
