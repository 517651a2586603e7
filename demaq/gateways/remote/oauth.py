"""Gets access tokens by the OAuth 2.0 client credentials grant (RFC 6749, section 4.4)."""

import asyncio
import json
import math
import re
from collections.abc import Awaitable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Any
from urllib.parse import quote_plus, urlencode

from aiohttp import encode_basic_auth, hdrs
from yarl import URL

from demaq.gateways.core.sink import Rejected, RetriableError
from demaq.gateways.remote.client import HttpClient, Request, Response, is_retried
from demaq.gateways.remote.redaction import Redaction
from topology.interfaces.options.clients import ClientOptions

REFUSAL_SECONDS = 5.0
"""How long the token endpoint is left alone after it has refused the client."""
_MARGIN_SECONDS = 60
"""A token is renewed this long before it expires, or after three quarters of its life if that is later."""
_HEADERS: dict[str, str] = {hdrs.CONTENT_TYPE: "application/x-www-form-urlencoded", hdrs.ACCEPT: "application/json"}


@dataclass(repr=False)
class AccessToken:
    """An access token, with what is known of its validity."""

    text: str
    renew_at: float
    """A `monotonic` time."""
    _is_accepted: bool = False
    _uses: set[asyncio.Future[None]] = field(default_factory=set)

    async def use(self, request: Awaitable[Response]) -> Response:
        """Awaits a request that carries the token, and notes whether the remote system has accepted it."""
        self._uses.add(ended := asyncio.get_running_loop().create_future())
        try:
            response = await request
            self._is_accepted |= response.status != 401
            return response
        finally:
            self._uses.remove(ended)
            ended.set_result(None)

    async def was_accepted(self) -> bool:
        """Waits for the requests that are still using the token, unless one has succeeded already."""
        if self._uses and not self._is_accepted:
            await asyncio.wait(self._uses)
        return self._is_accepted


class TokenSource:
    """A token source keeps the one token that all requests of a queue share."""

    def __init__(self, client: HttpClient, url: URL, options: ClientOptions, redaction: Redaction) -> None:
        self._client = client
        self._redaction = redaction
        self._requests = _token_requests(url, options)
        """The ways to ask. The one that has worked last comes first."""
        self._token: AccessToken | None = None
        self._fetching: asyncio.Task[AccessToken] | None = None
        self._refusal, self._refused_at = "", -math.inf
        if options.client_secret:
            redaction.add_login(options.client_id, options.client_secret)
        redaction.add_secret(self._requests[0].headers.get(hdrs.AUTHORIZATION, "").removeprefix("Basic "))

    async def token(self, waited: float) -> AccessToken:
        """A token for a request that has been waiting for so many seconds. Raises `Rejected` or `RetriableError`."""
        if self._token and monotonic() < self._token.renew_at:
            return self._token
        if (age := monotonic() - self._refused_at) < REFUSAL_SECONDS:
            if waited >= age:
                raise Rejected(self._refusal)
            # The request is newer than the refusal, whose cause may have been removed since.
            raise RetriableError(self._refusal, is_outage=True, seconds=REFUSAL_SECONDS - age)
        if self._fetching is None or self._fetching.done():
            self._fetching = asyncio.create_task(self._fetch())
        return await asyncio.shield(self._fetching)

    def discard(self, token: AccessToken) -> None:
        token.renew_at = -math.inf

    async def close(self) -> None:
        if self._fetching:
            self._fetching.cancel()
            await asyncio.gather(self._fetching, return_exceptions=True)
        await self._client.close()

    async def _fetch(self) -> AccessToken:
        for request in self._requests:
            began, response = monotonic(), await self._send(request)
            fields = _fields(response.body)
            if 200 <= response.status < 300 and "error" not in fields:
                self._token = self._read(fields, began)
                self._requests.sort(key=lambda other: other is not request)
                return self._token
            if fields.get("error") == "invalid_scope":  # So it has recognized the client.
                break
        words = ": ".join(str(fields[name]) for name in ("error", "error_description") if fields.get(name))
        reason = self._redaction.excerpt(words.encode(errors="replace"))
        self._refusal = f"the token endpoint refused the client with status {response.status}{reason and ': '}{reason}"
        self._refused_at = monotonic()
        raise Rejected(self._refusal)

    async def _send(self, request: Request) -> Response:
        """Any failure is an outage, and leaves no doubt about the delivery, which has not begun."""
        try:
            async with AsyncExitStack() as held:
                response = await self._client.send(request, held)
        except RetriableError as error:
            raise _outage(f"cannot be reached: {error}") from None
        if is_retried(response.status):
            raise _outage(f"answered with status {response.status}", response.retry_after or 0)
        return response

    def _read(self, fields: dict[str, Any], began: float) -> AccessToken:
        text = fields.get("access_token")
        if not (isinstance(text, str) and re.fullmatch("[!-~]+", text)):
            raise _outage("answered without an access_token in JSON")
        self._redaction.add_access_token(text)
        seconds = _lifetime(fields.get("expires_in"))
        return AccessToken(text, began + max(seconds - _MARGIN_SECONDS, 0.75 * seconds))


def _token_requests(url: URL, options: ClientOptions) -> list[Request]:
    """Every server has to take the client's credentials by Basic, but many take them only in the body."""
    grant = {"grant_type": "client_credentials", "scope": options.scope}
    client = {"client_id": options.client_id, "client_secret": options.client_secret}

    def request(form: dict[str, str | None], headers: dict[str, str]) -> Request:
        body = urlencode({name: value for name, value in form.items() if value})
        return Request(hdrs.METH_POST, url, {**_HEADERS, **headers}, body.encode())

    in_body = request(grant | client, {})
    if not options.client_secret:  # The certificate authenticates the client (RFC 8705).
        return [in_body]
    basic = encode_basic_auth(quote_plus(options.client_id or ""), quote_plus(options.client_secret))
    return [request(grant, {hdrs.AUTHORIZATION: basic}), in_body]


def _fields(body: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(body), dict):
            return {name: value for name, value in fields.items() if value is not None}
    return {}


def _lifetime(expires_in: object) -> float:
    """Servers send it as a number or as text. Without a positive one, the token is used until it gets a 401."""
    with suppress(ValueError):
        if (seconds := float(str(expires_in))) > 0:
            return seconds
    return math.inf


def _outage(problem: str, seconds: float = 0) -> RetriableError:
    return RetriableError(f"the token endpoint {problem}", is_outage=True, seconds=seconds)
