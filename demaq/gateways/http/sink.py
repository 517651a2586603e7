"""An outgoing `http` queue: one POST for each message."""

from collections.abc import Mapping
from contextlib import suppress

from aiohttp import hdrs
from lxml import etree

from demaq.gateways.content.media_types import media_type
from demaq.gateways.core.sink import (
    ATTEMPT_SECONDS,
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
from topology.interfaces.options.requests import RequestOptions
from topology.model.application import Queue
from topology.model.limits import Limits
from topology.payloads import charsets

_OUTAGES = (429, 502, 503)
_EXCERPT_CHARACTERS = 300


class HttpSink(Sink):
    """Posts each message to the queue's URL, with its id as the idempotency key."""

    def __init__(self, queue: Queue, options: RequestOptions, limits: Limits) -> None:
        self.timeout = options.timeout
        url, token = options.url, options.token
        headers: dict[str, str] = {
            hdrs.USER_AGENT: "Demaq",
            **({hdrs.AUTHORIZATION: f"Bearer {token}"} if token else {}),
        }
        self._client = HttpClient(url, headers, min(self.timeout, ATTEMPT_SECONDS), limits.max_message_bytes)
        self._redaction = Redaction(url, token)
        self._has_response = queue.response is not None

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
        return Answer(self._redacted_unless_xml(answer), properties)

    async def close(self) -> None:
        await self._client.close()

    async def _post(self, delivery: Delivery, body: bytes, headers: Mapping[str, str]) -> Response:
        response = await self._client.post(body, {**headers, "Idempotency-Key": delivery.message.id}, delivery.held)
        if response.status == 409 and delivery.is_in_doubt:  # An earlier attempt may still be in progress there.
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
        text = response.body[: 100 * _EXCERPT_CHARACTERS]
        with suppress(InvalidMessage):  # The status decides, and the excerpt only helps a reader.
            text = charsets.self_describing(text, media_type(response.headers).charset)
        excerpt = self._excerpt(text)
        return f"the partner answered with status {response.status}{excerpt and ': '}{excerpt}"

    def _excerpt(self, text: bytes) -> str:
        return " ".join(self._redaction.apply(text).decode(errors="replace").split())[:_EXCERPT_CHARACTERS]

    def _redacted_unless_xml(self, answer: bytes) -> bytes:
        """Redacts an answer that is not XML, since an error message will quote it. Any other keeps its bytes."""
        if (redacted := self._redaction.apply(answer)) != answer:
            try:
                documents.parse(answer)
            except etree.XMLSyntaxError:
                return redacted
        return answer


def is_retried(status: int) -> bool:
    return status in (408, 429) or status >= 500
