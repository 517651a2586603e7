"""An outgoing `http` queue: one request for each message."""

from collections.abc import Mapping
from contextlib import suppress

from aiohttp import hdrs
from lxml import etree

from demaq.gateways.concurrency.threads import off_loop
from demaq.gateways.content.headers import header_properties
from demaq.gateways.content.media_types import media_type
from demaq.gateways.context import GatewayContext
from demaq.gateways.core.sink import ATTEMPT_SECONDS, Answer, Delivery, Rejected, RetriableError, Sink
from demaq.gateways.http.steering import Steering
from demaq.gateways.remote.client import Response, is_retried
from demaq.gateways.remote.system import RemoteSystem
from dqlang.errors import InvalidMessage
from dqlang.xdm.characters import NOT_XML_CHARACTER
from topology.formats.messages import Message
from topology.interfaces.options.requests import METHODS_WITHOUT_BODY, RequestOptions
from topology.messages.headers import is_credential
from topology.messages.validator import parse_message
from topology.model.application import Queue
from topology.payloads import charsets
from topology.payloads.base import PayloadFormat
from topology.payloads.choice import formats_of
from topology.units import SECOND

_OUTAGES = (429, 502, 503)
_TOKEN_RETRIES, _TOKEN_PAUSE_SECONDS = 3, 2
"""A remote system may refuse even new access tokens for a moment, as when it has yet to learn the provider's keys."""
_EXCERPT_BYTES = 30_000
_OPAQUE = ("text", "binary")
"""The formats that take any type of content, and in which white space is content."""


class HttpSink(Sink):
    """Sends each message to the queue's URL in its format, with its id as the idempotency key."""

    def __init__(
        self, queue: Queue, options: RequestOptions, context: GatewayContext, *, sends_basic: bool = True
    ) -> None:
        """Without `sends_basic`, it is for a subclass to send `user` and `password`."""
        self.timeout, self.concurrency = options.timeout, options.concurrency
        seconds, max_bytes = min(self.timeout, ATTEMPT_SECONDS), context.client.application.limits.max_message_bytes
        base = context.config.base
        self._remote = RemoteSystem(queue.declaration, options, base, seconds, max_bytes, sends_basic=sends_basic)
        self._redaction = self._remote.redaction
        self._steering = Steering(queue.name, options)
        self._formats = formats_of(context.client.compiled, queue)
        self._answers = options.answers
        self._has_oauth = options.oauth_url is not None
        self._has_response = queue.response is not None
        self._now = context.client.now

    async def attempt(self, delivery: Delivery) -> Answer | None:
        message, body = delivery.message, b""
        method = self._steering.method(own_properties(message))
        defaults: dict[str, str] = {hdrs.ACCEPT: _accepted(self._formats.responses)}
        if method not in METHODS_WITHOUT_BODY:
            try:
                body, defaults[hdrs.CONTENT_TYPE] = await off_loop(
                    message.body, lambda: self._formats.messages.encode(message)
                )
            except InvalidMessage as error:
                raise Rejected(error.description) from None
        response = await self._post(delivery, body, {}, defaults)
        self._require_success(response)
        if not self._has_response:
            return None
        is_expected = self._is_answer(response) or method == hdrs.METH_HEAD
        return await off_loop(response.body, lambda: self._decoded(response, is_expected))

    async def close(self) -> None:
        await self._remote.close()

    async def _post(
        self, delivery: Delivery, body: bytes, headers: Mapping[str, str], defaults: Mapping[str, str] = {}
    ) -> Response:
        """Sends the request as its message steers it. A property can replace one of `defaults`, but no `headers`."""
        message = delivery.message
        request = self._steering.request(own_properties(message))
        request = request.with_defaults({**defaults, "Idempotency-Key": message.id}).with_headers(headers)
        if request.method not in METHODS_WITHOUT_BODY:
            request = request._replace(body=body)
        response = await self._remote.send(request, delivery.held, (self._now() - message.time) / SECOND)
        if response.status >= 300:
            for name in filter(is_credential, request.headers):
                self._redaction.add_header_key(request.headers[name])
        if response.status == 401 and self._has_oauth and not self._is_answer(response):
            delivery.refused_tokens += 1
            if delivery.refused_tokens <= _TOKEN_RETRIES:
                raise RetriableError(self._reason(response), is_outage=True, seconds=_TOKEN_PAUSE_SECONDS)
        # An earlier attempt may still be in progress there. Where 409 is an answer, only `Retry-After` says so.
        is_conflict = self._is_answer(response) and response.retry_after is None
        if response.status == 409 and delivery.is_in_doubt and not is_conflict:
            raise RetriableError(self._reason(response), is_outage=False, seconds=response.retry_after or 0)
        return response

    def _is_answer(self, response: Response) -> bool:
        """Whether the option `answers` names the status."""
        return response.status in self._answers

    def _require_success(self, response: Response) -> None:
        status = response.status
        if self._is_answer(response):
            return
        if is_retried(status):
            raise RetriableError(
                self._reason(response),
                is_outage=status in _OUTAGES,
                is_in_doubt=status != 429,
                seconds=response.retry_after or 0,
            )
        if not 200 <= status < 300:
            raise Rejected(self._reason(response))

    def _decoded(self, response: Response, is_expected: bool) -> Answer | None:
        """An expected response gives a message whatever its body is."""
        if response.problem and not is_expected:
            raise Rejected(f"the partner took the message, but its answer {response.problem}")
        format, data = self._formats.responses, response.body
        if not (data if format.name in _OPAQUE else data.strip()):
            return self._stand_in(response) if is_expected else None
        try:
            data = self._redaction.of_bytes(data) if format.name == "binary" else data
            body, properties = format.decode(data, response.headers.get(hdrs.CONTENT_TYPE, ""))
            if is_expected:
                parse_message(body)
        except InvalidMessage as refusal:
            if is_expected:
                return self._stand_in(response)
            if format.name == "xml":  # Its label is at fault, and a retry is to go by the document's own charset.
                refusal.raw_type = None
            return Answer(self._redaction.of_payload(data), self._properties(response, {}), refusal)
        return self._enqueued(response, body, properties)

    def _enqueued(self, response: Response, body: bytes, properties: Mapping[str, str]) -> Answer:
        """The answer with this XML and these properties, with those of the response, and without secrets."""
        return Answer(self._redaction.of_document(body), self._properties(response, properties))

    def _stand_in(self, response: Response) -> Answer:
        """The answer for a body that is empty, unreadable or not in the format."""
        element = etree.Element("answer", status=str(response.status))
        if response.problem:
            element.set("problem", f"it {response.problem}")
        element.text = self._body_excerpt(response) or None
        return Answer(etree.tostring(element, encoding="utf-8"), self._properties(response, {}))

    def _properties(self, response: Response, own: Mapping[str, str]) -> dict[str, str]:
        given = {**header_properties(response.headers.items()), **own}
        redacted = {name: self._redaction.of_text(value) for name, value in given.items()}
        return {**redacted, "status": str(response.status)}

    def _reason(self, response: Response) -> str:
        excerpt = self._body_excerpt(response)
        return f"the partner answered with status {response.status}{excerpt and ': '}{excerpt}"

    def _body_excerpt(self, response: Response) -> str:
        text = response.body[:_EXCERPT_BYTES]
        with suppress(InvalidMessage):  # The status decides, and the excerpt only helps a reader.
            text = charsets.self_describing(text, media_type(response.headers).charset)
        return self._excerpt(text)

    def _excerpt(self, text: bytes) -> str:
        return NOT_XML_CHARACTER.sub("\ufffd", self._redaction.excerpt(text))


def _accepted(format: PayloadFormat) -> str:
    """XML has many types, and a server may insist on its own."""
    if format.name in _OPAQUE:
        return "*/*"
    return "application/xml, text/xml, */*;q=0.1" if format.name == "xml" else format.media_type


def own_properties(message: Message) -> Mapping[str, str]:
    """The properties that may steer a request. A remote system has chosen those of its answer."""
    return {} if message.lineage.is_answer else message.properties
