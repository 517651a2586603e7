"""Fetches a feed's document, if it has changed."""

from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from aiohttp import hdrs
from yarl import URL

from demaq.gateways.content.media_types import media_type
from demaq.gateways.core.sink import ATTEMPT_SECONDS, Rejected, RetriableError
from demaq.gateways.feed.documents import FeedError
from demaq.gateways.remote.client import Request, Response
from demaq.gateways.remote.system import RemoteSystem
from topology.interfaces.option_types import is_loopback
from topology.interfaces.options.feeds import FeedOptions
from topology.model.application import Queue
from topology.model.credentials import random_words
from topology.units import MEBIBYTE

MAX_DOCUMENT_BYTES = 32 * MEBIBYTE
_MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_ACCEPT = "application/atom+xml, application/rss+xml, application/xml;q=0.9, */*;q=0.1"


class FeedDocument(NamedTuple):
    """A feed document is one version of a feed."""

    data: bytes
    charset: str
    base: str
    """The address of the document, without the parts that may be secret."""
    conditions: Mapping[str, str]
    """The headers that ask for the feed only if it has changed since."""


class FeedFetcher:
    """A feed fetcher makes conditional requests. Only the server at the queue's `url` gets its credentials."""

    def __init__(self, queue: Queue, options: FeedOptions, base: Path) -> None:
        self._queue = queue
        self._options = options
        self._base = base
        self._remote = self._remote_system(options)
        self.redaction = self._remote.redaction
        self.origin = str(options.url.origin())

    async def fetch(self, conditions: Mapping[str, str]) -> FeedDocument | None:
        """Gives `None` if nothing is new. Raises `FeedError`."""
        url, response = await self._follow({hdrs.ACCEPT: _ACCEPT, **conditions})
        if response.status in (204, 304):
            return None
        if response.status != 200:
            raise FeedError(f"the server answered with status {response.status}", response.retry_after or 0)
        if response.problem:
            raise FeedError(f"the document {response.problem}")
        charset = media_type(response.headers).charset
        return FeedDocument(response.body, charset, public_part(url), _conditions(response.headers))

    async def close(self) -> None:
        await self._remote.close()

    def _remote_system(self, options: FeedOptions) -> RemoteSystem:
        return RemoteSystem(self._queue.declaration, options, self._base, ATTEMPT_SECONDS, MAX_DOCUMENT_BYTES)

    async def _follow(self, headers: Mapping[str, str]) -> tuple[URL, Response]:
        url = self._options.url
        for _ in range(1 + _MAX_REDIRECTS):
            response = await self._get(url, headers)
            if response.status not in _REDIRECTS or hdrs.LOCATION not in response.headers:
                return url, response
            url = redirected(url, response.headers[hdrs.LOCATION])
        raise FeedError(f"the server redirects more than {_MAX_REDIRECTS} times")

    async def _get(self, url: URL, headers: Mapping[str, str]) -> Response:
        own = self._options.url
        async with AsyncExitStack() as held:
            if is_same_server(own, url):
                remote, url = self._remote, url.with_user(own.user).with_password(own.password)
            else:
                anonymous = replace(self._options, url=url, token=None, user=None, oauth_url=None, cert=None, key=None)
                remote = self._remote_system(anonymous)
                held.push_async_callback(remote.close)
            try:
                return await remote.send(Request(hdrs.METH_GET, url, headers), held)
            except (RetriableError, Rejected) as error:
                where = "" if remote is self._remote else f"the server redirects to {url.origin()}: "
                raise FeedError(f"{where}{error}") from None


def is_same_server(url: URL, target: URL) -> bool:
    """A server's HTTPS counts as the same as its HTTP, but not the other way round."""
    ways = [(each.scheme, each.port) for each in (url, target)]
    return target.host == url.host and (ways[0] == ways[1] or ways == [("http", 80), ("https", 443)])


def redirected(url: URL, location: str) -> URL:
    """The target of a redirect. Raises `FeedError` if it gives up TLS, or leads from another machine to this one."""
    elsewhere = "an address that is not valid"
    with suppress(ValueError):
        target = url.join(URL(location)).with_user(None)
        elsewhere = str(target.origin())
        is_inward = is_loopback(target.host or "") and not is_loopback(url.host or "")
        if target.scheme in (url.scheme, "https") and not is_inward:
            return target
    raise FeedError(f"the server redirects to {elsewhere}; if the feed has moved there, change the url")


def public_part(url: URL) -> str:
    """The address without its login and its query, and with `***` for each word of its path that looks like a key."""
    path = url.raw_path
    for word in random_words(path):
        path = path.replace(word, "***")
    return f"{url.origin()}{path}"


def _conditions(headers: Mapping[str, str]) -> dict[str, str]:
    """`Last-Modified` counts whole seconds, so it would hide a further change within the second of the response."""
    conditions = {hdrs.IF_NONE_MATCH: headers.get(hdrs.ETAG, "")}
    if (modified := headers.get(hdrs.LAST_MODIFIED, "")) != headers.get(hdrs.DATE, modified):
        conditions[hdrs.IF_MODIFIED_SINCE] = modified
    return {name: value for name, value in conditions.items() if value and value.isascii() and value.isprintable()}
