"""Gets access tokens by the OAuth 2.0 client credentials grant (RFC 6749, section 4.4)."""

import asyncio
import json
import math
import re
from collections.abc import Awaitable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, NamedTuple
from urllib.parse import quote_plus, urlencode

from aiohttp import encode_basic_auth, hdrs
from yarl import URL

from demaq.gateways.core.sink import Rejected, RetriableError
from demaq.gateways.remote.client import HttpClient, Request, Response, is_retried
from demaq.gateways.remote.redaction import Redaction
from topology.interfaces.options.clients import ClientOptions

_GRACE_SECONDS = 5.0
"""A client that has never had a token is taken to be wrong when it has been refused for this long."""
_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.5, 10.0
"""The bounds of the time for which the token endpoint is left alone after it has refused the client."""
_MARGIN_SECONDS = 60
"""A token is renewed this long before it expires, or after three quarters of its life if that is later."""
_HEADERS: dict[str, str] = {hdrs.CONTENT_TYPE: "application/x-www-form-urlencoded", hdrs.ACCEPT: "application/json"}


@dataclass(repr=False)
class AccessToken:
    """An access token, with what is known of its validity."""

    text: str
    renew_at: float
    expires_at: float
    """Both are `monotonic` times."""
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

    async def has_expired(self) -> bool:
        """Whether a 401 is due to its age: its time is over, or it has worked for another request."""
        if monotonic() >= self.expires_at:
            return True
        if self._uses and not self._is_accepted:
            await asyncio.wait(self._uses)
        return self._is_accepted


class _Refusal(NamedTuple):
    """The token endpoint has refused the client at every request from `first_at` to `last_at`."""

    reason: str
    first_at: float
    last_at: float

    @property
    def seconds(self) -> float:
        return self.last_at - self.first_at

    @property
    def ask_again_at(self) -> float:
        return self.last_at + min(max(self.seconds, _SHORTEST_PAUSE), _LONGEST_PAUSE)


class TokenSource:
    """A token source keeps the one token that all requests of a queue share."""

    def __init__(self, client: HttpClient, url: URL, options: ClientOptions, redaction: Redaction) -> None:
        self._client = client
        self._redaction = redaction
        self._requests = _token_requests(url, options)
        """The ways to ask. The one that has worked last comes first."""
        self._token: AccessToken | None = None
        self._fetching: asyncio.Task[AccessToken] | None = None
        self._refusal: _Refusal | None = None
        if options.client_secret:
            redaction.add_login(options.client_id, options.client_secret)
        redaction.add_secret(self._requests[0].headers.get(hdrs.AUTHORIZATION, "").removeprefix("Basic "))

    async def token(self, waited: float) -> AccessToken:
        """A token for a request that has been waiting for so many seconds. Raises `Rejected` or `RetriableError`."""
        if self._token and monotonic() < self._token.renew_at:
            return self._token
        if self._refusal and monotonic() < self._refusal.ask_again_at:
            raise self._failure(self._refusal, waited)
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
        earlier, self._refusal = self._refusal, None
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
        reason = f"the token endpoint refused the client with status {response.status}{reason and ': '}{reason}"
        now = monotonic()
        self._refusal = _Refusal(reason, earlier.first_at if earlier else now, now)
        raise self._failure(self._refusal, waited=math.inf)

    def _failure(self, refusal: _Refusal, waited: float) -> Rejected | RetriableError:
        """A refusal is an outage, unless it has lasted, the client has never had a token, and the request is older."""
        is_wrong_client = self._token is None and refusal.seconds >= _GRACE_SECONDS
        if is_wrong_client and monotonic() - waited <= refusal.last_at:
            return Rejected(refusal.reason)
        return RetriableError(refusal.reason, is_outage=True, seconds=refusal.ask_again_at - monotonic())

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
        return AccessToken(text, began + max(seconds - _MARGIN_SECONDS, 0.75 * seconds), began + seconds)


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
