"""Fetches a feed's document, if it has changed."""

from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from aiohttp import hdrs
from yarl import URL

from demaq.gateways.content.media_types import media_type
from demaq.gateways.core.sink import ATTEMPT_SECONDS, Rejected, RetriableError
from demaq.gateways.feed.documents import FeedError
from demaq.gateways.remote.client import Request, Response
from demaq.gateways.remote.system import RemoteSystem
from topology.interfaces.options.feeds import FeedOptions
from topology.model.application import Queue
from topology.units import MEBIBYTE

MAX_DOCUMENT_BYTES = 32 * MEBIBYTE
_MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_ACCEPT = "application/atom+xml, application/rss+xml, application/xml;q=0.9, */*;q=0.1"


class FeedDocument(NamedTuple):
    """A feed document is one version of a feed."""

    data: bytes
    charset: str
    conditions: Mapping[str, str]
    """The headers that ask for the feed only if it has changed since."""


class FeedFetcher:
    """A feed fetcher makes conditional requests with the queue's credentials, and only to the host of its `url`."""

    def __init__(self, queue: Queue, options: FeedOptions, base: Path) -> None:
        self._url = options.url
        self._remote = RemoteSystem(queue.declaration, options, base, ATTEMPT_SECONDS, MAX_DOCUMENT_BYTES)
        self.redaction = self._remote.redaction
        self.origin = str(options.url.origin())

    async def fetch(self, conditions: Mapping[str, str]) -> FeedDocument | None:
        """Gives `None` if nothing is new. Raises `FeedError`."""
        response = await self._follow({hdrs.ACCEPT: _ACCEPT, **conditions})
        if response.status in (204, 304):
            return None
        if response.status != 200:
            raise FeedError(f"the server answered with status {response.status}", response.retry_after or 0)
        if response.problem:
            raise FeedError(f"the document {response.problem}")
        return FeedDocument(response.body, media_type(response.headers).charset, _conditions(response.headers))

    async def close(self) -> None:
        await self._remote.close()

    async def _follow(self, headers: Mapping[str, str]) -> Response:
        url = self._url
        for _ in range(1 + _MAX_REDIRECTS):
            try:
                async with AsyncExitStack() as held:
                    response = await self._remote.send(Request(hdrs.METH_GET, url, headers), held)
            except (RetriableError, Rejected) as error:
                raise FeedError(str(error)) from None
            if response.status not in _REDIRECTS or hdrs.LOCATION not in response.headers:
                return response
            url = redirected(url, response.headers[hdrs.LOCATION])
        raise FeedError(f"the server redirects more than {_MAX_REDIRECTS} times")


def redirected(url: URL, location: str) -> URL:
    """The target of a redirect within the server, or from its HTTP to its HTTPS. Raises `FeedError` for any other."""
    elsewhere = "an address that is not valid"
    with suppress(ValueError):
        target = url.join(URL(location))
        ways = [(each.scheme, each.port) for each in (url, target)]
        if target.host == url.host and (ways[0] == ways[1] or ways == [("http", 80), ("https", 443)]):
            return target.with_user(url.user).with_password(url.password)
        elsewhere = str(target.origin())
    raise FeedError(f"the server redirects to {elsewhere}; if the feed has moved there, change the url")


def _conditions(headers: Mapping[str, str]) -> dict[str, str]:
    """`Last-Modified` counts whole seconds, so it would hide a further change within the second of the response."""
    conditions = {hdrs.IF_NONE_MATCH: headers.get(hdrs.ETAG, "")}
    if (modified := headers.get(hdrs.LAST_MODIFIED, "")) != headers.get(hdrs.DATE, modified):
        conditions[hdrs.IF_MODIFIED_SINCE] = modified
    return {name: value for name, value in conditions.items() if value and value.isascii() and value.isprintable()}
