"""Sends requests to a remote system as a queue's options say: with its login, its TLS settings and its proxy."""

import ssl
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

from aiohttp import encode_basic_auth, hdrs
from yarl import URL

from demaq.gateways.core.sink import RetriableError
from demaq.gateways.remote import tls
from demaq.gateways.remote.client import HttpClient, Request, Response
from demaq.gateways.remote.oauth import AccessToken, TokenSource
from demaq.gateways.remote.proxies import proxy_from_environment
from demaq.gateways.remote.redaction import Redaction
from dqlang import ast
from topology.interfaces.description import BadValue
from topology.interfaces.options.clients import ClientOptions
from topology.interfaces.validation import bad_option


class RemoteSystem:
    """A remote system is the server at a queue's `url`. Every request to it carries the queue's credentials."""

    def __init__(
        self,
        queue: ast.QueueDecl,
        options: ClientOptions,
        base: Path,
        seconds: float,
        max_bytes: int,
        *,
        sends_basic: bool = True,
    ) -> None:
        """Raises `Error` if a certificate, the key or the environment's proxy is bad. It does not connect yet.

        `base` is the folder of relative paths, and `seconds` and `max_bytes` are as for `HttpClient`. Without
        `sends_basic`, it is for the caller to send `user` and `password`.
        """
        self.redaction = Redaction()
        self.redaction.add_secret(options.token)
        self.redaction.add_login(options.user, options.password)

        def client(url: URL, *, trusts_system: bool) -> HttpClient:
            proxy = proxy_from_environment(url) if options.proxy is None else options.proxy or None
            for address in filter(None, (url, proxy)):
                self.redaction.add_url(address)
            return HttpClient(seconds, max_bytes, _tls_context(queue, options, base, trusts_system), proxy)

        self._client = client(options.url, trusts_system=options.ca is None)
        self._tokens: TokenSource | None = None
        self._login: dict[str, str] = {}
        if url := options.oauth_url:  # A remote system with an authority of its own may use a public provider.
            self._tokens = TokenSource(client(url, trusts_system=True), url, options, self.redaction)
        elif options.token and options.token_header:
            self._login[options.token_header] = options.token
        elif options.token:
            self._login[hdrs.AUTHORIZATION] = f"Bearer {options.token}"
        elif options.user and sends_basic:
            self._login[hdrs.AUTHORIZATION] = encode_basic_auth(options.user, options.password)

    async def send(self, request: Request, held: AsyncExitStack, waited: float = 0) -> Response:
        """As `HttpClient.send`, for a request that has been due for `waited` seconds. Its host must be that of `url`.

        Raises `RetriableError`, or `Rejected` if the token endpoint keeps refusing the client.
        """
        if (tokens := self._tokens) is None:
            return await self._client.send(request.with_headers(self._login), held)
        for _ in range(2):
            token = await tokens.token(waited)
            if (response := await self._send_with(token, request, held)).status != 401:
                return response
            tokens.discard(token)
            await held.aclose()  # Otherwise large 401s could hold the room that the next responses need.
        if await token.has_expired():
            raise RetriableError("the partner answered with status 401: the new token has expired too", is_outage=False)
        return response

    async def close(self) -> None:
        await self._client.close()
        if self._tokens:
            await self._tokens.close()

    async def _send_with(self, token: AccessToken, request: Request, held: AsyncExitStack) -> Response:
        authorized = request.with_headers({hdrs.AUTHORIZATION: f"Bearer {token.text}"})
        return await token.use(self._client.send(authorized, held))


def _tls_context(queue: ast.QueueDecl, options: ClientOptions, base: Path, with_system: bool) -> ssl.SSLContext | None:
    @contextmanager
    def blaming(option: str) -> Iterator[None]:
        try:
            yield
        except BadValue as problem:
            raise bad_option(queue, option, str(problem)) from None

    if not (options.ca or options.cert):
        return None
    with blaming("ca"):
        context = tls.trusting(options.ca.read(base) if options.ca else None, with_system=with_system)
    if options.cert and options.key:
        with blaming("cert"):
            certificates = tls.certificate_chain(options.cert.read(base))
        with blaming("key"):
            tls.present(context, certificates, options.key.read(base))
    return context
