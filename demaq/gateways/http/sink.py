"""An outgoing `http` queue: one POST for each message."""

from collections.abc import Mapping
from contextlib import suppress

from aiohttp import hdrs
from lxml import etree
from yarl import URL

from demaq.gateways.content import charsets
from demaq.gateways.content.media_types import media_type
from demaq.gateways.core.config import Settings, is_this_machine
from demaq.gateways.core.sink import (
    ATTEMPT_SECONDS,
    DELIVERY_SECONDS,
    Answer,
    Delivery,
    Rejected,
    RetriableError,
    Sink,
)
from demaq.gateways.http.client import HttpClient, Response
from demaq.gateways.http.redaction import Redaction
from dqlang.errors import InvalidMessage
from dqlang.xdm import documents

_OUTAGES = (429, 502, 503)
_EXCERPT_CHARACTERS = 300


class HttpSink(Sink):
    def __init__(self, settings: Settings, max_bytes: int) -> None:
        """`max_bytes` bounds an answer."""
        self.timeout = settings.timeout(DELIVERY_SECONDS)
        url, token = _url(settings), settings.token()
        _check_credentials(settings, url, token)
        headers: dict[str, str] = {
            hdrs.USER_AGENT: "Demaq",
            **({hdrs.AUTHORIZATION: f"Bearer {token}"} if token else {}),
        }
        self._client = HttpClient(url, headers, min(self.timeout, ATTEMPT_SECONDS), max_bytes)
        self._redaction = Redaction(url, token)
        self._has_response = settings.queue.response is not None

    async def attempt(self, delivery: Delivery) -> Answer | None:
        body = delivery.message.body
        response = await self._post(delivery, body, {hdrs.CONTENT_TYPE: charsets.content_type(body)})
        self._require_success(response)
        if not self._has_response:
            return None
        if response.problem:
            raise Rejected(f"the partner took the message, but its answer {response.problem}")
        if not response.body.strip():
            return None
        properties = {"status": str(response.status)}
        try:
            answer = charsets.self_describing(response.body, media_type(response.headers).charset)
        except InvalidMessage as refusal:
            return Answer(self._redaction.apply(response.body), properties, refusal)
        return Answer(self._fit_to_keep(answer), properties)

    async def close(self) -> None:
        await self._client.close()

    async def _post(self, delivery: Delivery, body: bytes, headers: Mapping[str, str]) -> Response:
        response = await self._client.post(body, {**headers, "Idempotency-Key": delivery.message.id}, delivery.held)
        if response.status == 409 and delivery.is_in_doubt:  # The partner may still be at work on an earlier attempt.
            raise RetriableError(self._reason(response), is_outage=False, seconds=response.retry_after or 0)
        return response

    def _require_success(self, response: Response) -> None:
        status = response.status
        if is_retried(status):
            raise RetriableError(
                self._reason(response),
                is_outage=status in _OUTAGES,
                is_in_doubt=status != 429,
                seconds=response.retry_after or 0,
            )
        if not 200 <= status < 300:
            raise Rejected(self._reason(response))

    def _reason(self, response: Response) -> str:
        words = response.body[: 100 * _EXCERPT_CHARACTERS]
        with suppress(InvalidMessage):  # The status decides, and the excerpt only helps a reader.
            words = charsets.self_describing(words, media_type(response.headers).charset)
        excerpt = self._excerpt(words)
        return f"the partner answered with status {response.status}{excerpt and ': '}{excerpt}"

    def _excerpt(self, words: bytes) -> str:
        return " ".join(self._redaction.apply(words).decode(errors="replace").split())[:_EXCERPT_CHARACTERS]

    def _fit_to_keep(self, answer: bytes) -> bytes:
        """One that is not XML will stand in an error message. Any other keeps its bytes."""
        if (redacted := self._redaction.apply(answer)) != answer:
            try:
                documents.parse(answer)
            except etree.XMLSyntaxError:
                return redacted
        return answer


def is_retried(status: int) -> bool:
    return status in (408, 429) or status >= 500


def _url(settings: Settings) -> URL:
    with suppress(ValueError):
        url = URL(settings.text("url").strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    raise settings.mistake("url", "must be an http:// or https:// address")


def _check_credentials(settings: Settings, url: URL, token: str | None) -> None:
    has_login = bool(url.user or url.password)
    if token and has_login:
        raise settings.mistake("token", "cannot go together with a user name in the url")
    may_go_plain = settings.choice("tls", ("on", "off"), "on") == "off" or is_this_machine(url.host or "")
    if (token or has_login) and url.scheme != "https" and not may_go_plain:
        secret = "its token" if token else "its user name and password"
        advice = 'use https://, or say `tls "off"` if the network can be trusted'
        raise settings.mistake("url", f"would send {secret} to another machine without TLS; {advice}")
