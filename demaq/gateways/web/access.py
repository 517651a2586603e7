"""Authenticates the callers of a queue or a service: by its `token`, or by name from its `callers`."""

import base64
import hmac
import ssl
import unicodedata
from pathlib import Path

from aiohttp import hdrs, web

from demaq.gateways.web.caller_files import CallerSource
from demaq.gateways.web.refusals import UNAVAILABLE, Refusal
from demaq.gateways.web.verification import CallerDirectory, HashingLanes
from topology.interfaces.callers.hashes import MAX_SECRET_BYTES
from topology.interfaces.callers.lists import MAX_NAME_CHARACTERS
from topology.interfaces.callers.subjects import spelled, subject_of
from topology.interfaces.description import BadValue
from topology.interfaces.options.endpoints import AccessOptions
from topology.interfaces.options.file_or_text import FileOrText
from topology.interfaces.registry import Configured
from topology.interfaces.validation import bad_option

_CHALLENGES = 'Basic realm="demaq", charset="UTF-8", Bearer realm="demaq"'


class Authenticator:
    """An authenticator admits the requests of one queue or service, and names their callers."""

    def __init__(self, token: str | None, source: CallerSource | None) -> None:
        self._token = token
        self._source = source
        self.has_callers = source is not None
        """Whether each request that it admits has a caller's name."""

    async def identify(self, request: web.BaseRequest) -> str | None:
        """The name of the request's caller, or `None` where there are no `callers`. Raises `Refusal`.

        An `Authorization` header takes precedence over a certificate, which may be that of a proxy.
        """
        scheme, value = _authorization(request)
        if not self.has_callers:
            if self._token and not (scheme == "bearer" and hmac.compare_digest(value, self._token.encode())):
                raise Refusal(401, "this address needs the header `Authorization: Bearer TOKEN`, with its token")
            return None
        if scheme == "bearer":
            return await self._owner(None, value)
        if scheme == "basic":
            return await self.verify(*_basic_login(value))
        if name := self._certified(request):
            return name
        if subject := _certificate_subject(request):
            raise _unauthorized(f"no caller has the subject of this certificate, {spelled(subject)}")
        raise _unauthorized("this address needs a caller's secret, as Bearer or Basic, or a caller's certificate")

    async def verify(self, name: str, password: str) -> str:
        """Gives the name back if it is that of a caller with this secret. Raises `Refusal`."""
        return await self._owner(unicodedata.normalize("NFC", name), password.encode(errors="replace"))

    def lacks_credentials(self, request: web.BaseRequest) -> bool:
        """Whether a caller has to be named, and the request's head makes no attempt to."""
        is_attempt = _authorization(request)[0] in ("bearer", "basic")
        return self.has_callers and not is_attempt and not self._certified(request)

    async def _owner(self, name: str | None, secret: bytes) -> str:
        may_be_right = 0 < len(secret) <= MAX_SECRET_BYTES and len(name or "") <= MAX_NAME_CHARACTERS
        owner = await self._directory().owner(name, secret) if self.has_callers and may_be_right else None
        if owner is None:
            raise _unauthorized("these credentials are not those of a caller")
        return owner

    def _certified(self, request: web.BaseRequest) -> str | None:
        subjects, given = self._directory().callers.subjects, _certificate_subject(request)
        return subjects.get(subject_of(given)) if subjects and given else None

    def _directory(self) -> CallerDirectory:
        assert self._source
        if not self._source.is_readable:
            raise Refusal(503, "no caller can be identified at the moment; try again later", UNAVAILABLE)
        return self._source.directory


class Authenticators:
    """The authenticators of one server share their lists of callers, and the threads that verify secrets."""

    def __init__(self, app: web.Application, base: Path, tls: ssl.SSLContext | None) -> None:
        """`base` is the folder of a list's relative path."""
        self._app = app
        self._base = base
        self._asks_for_certificates = tls is not None and tls.verify_mode != ssl.CERT_NONE
        self._lanes = HashingLanes()
        self._sources: dict[FileOrText, CallerSource] = {}

    def of(self, declaration: Configured, options: AccessOptions) -> Authenticator:
        """Raises `XQueryError` if the list of callers cannot be used."""
        try:
            return Authenticator(options.token, self._source(options.callers) if options.callers else None)
        except BadValue as problem:
            raise bad_option(declaration, "callers", str(problem)) from None

    def _source(self, value: FileOrText) -> CallerSource:
        if value not in self._sources:
            source = self._sources[value] = CallerSource(value, self._base, self._lanes, self._asks_for_certificates)
            if value.path:
                self._app.cleanup_ctx.append(source.watching)
        return self._sources[value]


def _authorization(request: web.BaseRequest) -> tuple[str, bytes]:
    scheme, _, value = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    return scheme.lower(), value.strip().encode(errors="surrogateescape")


def _basic_login(encoded: bytes) -> tuple[str, str]:
    """The challenge asks for UTF-8, but many clients send Latin-1. aiohttp's own reader takes only one of them."""
    try:
        login = base64.b64decode(encoded, validate=True)
    except ValueError:
        raise _unauthorized("the Basic credentials are not in base64") from None
    try:
        text = login.decode()
    except UnicodeDecodeError:
        text = login.decode("latin-1")
    name, _, password = text.partition(":")
    return name, password


def _certificate_subject(request: web.BaseRequest) -> tuple[tuple[tuple[str, str], ...], ...]:
    """`ssl` gives the fields of a certificate only if it has verified that."""
    subject: tuple[tuple[tuple[str, str], ...], ...] = (request.get_extra_info("peercert") or {}).get("subject", ())
    return subject


def _unauthorized(problem: str) -> Refusal:
    refusal = Refusal(401, problem)
    refusal.headers[hdrs.WWW_AUTHENTICATE] = _CHALLENGES
    return refusal
