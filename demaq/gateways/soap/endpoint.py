"""An incoming `soap` queue: `http`, with each message in an envelope and each refusal a fault."""

from collections.abc import Mapping
from contextlib import ExitStack
from datetime import UTC, datetime

from aiohttp import hdrs, web
from msgspec.structs import replace

from demaq.gateways.core.ingress import Ingress
from demaq.gateways.core.telemetry import log
from demaq.gateways.http.endpoint import CALLER, HttpEndpoint
from demaq.gateways.soap import multipart, transport
from demaq.gateways.soap.actions import Operations
from demaq.gateways.soap.addressing import Addressing
from demaq.gateways.soap.calls import SoapCall
from demaq.gateways.soap.headers import NotUnderstood, not_understood_in, repeatable_part
from demaq.gateways.soap.security import Security, SecurityFault, mentions_token, require_no_password
from demaq.gateways.web.refusals import Refusal, failed
from demaq.gateways.web.replies import Caller
from demaq.gateways.web.server import WebServer
from dqlang.errors import InvalidMessage
from topology.formats.messages import Message
from topology.interfaces.options.soap import SoapInOptions
from topology.messages import soap
from topology.messages.failures import printable
from topology.messages.validator import TOO_LARGE, Checked
from topology.model.application import Queue
from topology.model.limits import MAX_LABEL_CHARACTERS
from topology.units import SECOND
from topology.validation.schemas import INVALID

_CALL = web.RequestKey("soap-call", SoapCall)


class SoapEndpoint(HttpEndpoint):
    """A SOAP endpoint takes each message out of its envelope, and answers in the caller's SOAP version."""

    _takes_logins = True

    def __init__(
        self, queue: Queue, options: SoapInOptions, ingress: Ingress, server: WebServer, operations: Operations
    ) -> None:
        super().__init__(queue, options, ingress, server)
        self._understands = options.understands
        self._is_mtom = options.mtom
        self._operations = operations

    def _check_media_type(self, given: str) -> None:
        if given != multipart.MEDIA_TYPE:
            super()._check_media_type(given)

    def _login(self, request: web.BaseRequest, body: bytes) -> tuple[str, str] | None:
        """A body that is no envelope, such as the empty one of a client that waits for a challenge, has no login."""
        try:
            return self._open(request, body)[1].login()
        except InvalidMessage:
            if mentions_token(body):
                raise
            return None

    def _check(self, request: web.BaseRequest, body: bytes, id: str) -> Checked:
        received, security = self._open(request, body)
        opened, call = received.opened, request[_CALL]
        if request[CALLER] and any(token.name != request[CALLER] for token in security.tokens):
            problem = "the UsernameToken names another caller than the request's other credentials do"
            raise SecurityFault(401, "FailedAuthentication", problem)
        if blocks := not_understood_in(opened, self._understands):
            raise NotUnderstood(blocks, opened.version)
        security.check_timestamps(self._now())
        require_no_password(opened.body)
        call.action = received.action or printable(request.headers.get("SOAPAction", "").strip('"'))
        if addressing := call.addressing:
            addressing.check(is_one_way=not self.queue.response)
            if addressing.is_action_mandatory or not call.action:
                call.action = addressing.action or call.action
            call.operation = self._operations.find(addressing.action or call.action, opened.payload)
        received.inline_attachments(self._ingress.client.validator.max_bytes)
        properties = {**opened.properties, **({"action": call.action} if call.action else {})}
        try:
            return self._message(request, opened.message(), properties, id)
        except InvalidMessage as refusal:
            if refusal.code == INVALID:  # Again, for the lines of the envelope that the caller knows.
                self._ingress.client.compiled.schemas[self.queue.name].check(opened.payload, len(body))
            raise

    def _open(self, request: web.BaseRequest, body: bytes) -> tuple[transport.ReceivedEnvelope, Security]:
        """Reads the envelope, takes its tokens out, and notes what even a refusal needs to know."""
        received = transport.receive(body, request.headers.get(hdrs.CONTENT_TYPE, ""))
        opened = received.opened
        call = request[_CALL] = SoapCall(opened.version)
        if len(opened.properties.get(soap.HEADER_PROPERTY, "")) > MAX_LABEL_CHARACTERS:
            raise InvalidMessage(TOO_LARGE, f"the SOAP Header has more than {MAX_LABEL_CHARACTERS:,} characters")
        security = Security(opened)
        call.addressing, call.has_timestamp = Addressing.of(opened), security.has_timestamp
        call.user = next((token.name for token in security.tokens), None)
        return received, security

    def _identity(self, request: web.BaseRequest, message: Message) -> Message:
        """Where no caller is known, the unverified name in a token tells users apart."""
        header = repeatable_part(message.properties.get(soap.HEADER_PROPERTY, ""))
        user = "" if request[CALLER] else request[_CALL].user or ""
        return replace(message, properties={**message.properties, soap.HEADER_PROPERTY: header, "user": user})

    async def _enqueue(self, request: web.BaseRequest, waiting: ExitStack) -> tuple[str, Caller | None]:
        id, caller = await super()._enqueue(request, waiting)
        call = request[_CALL]
        return id, caller if call.wants(fault=False) or call.wants(fault=True) else None

    def _accepted(self, id: str) -> web.Response:
        return web.Response(status=202)

    def _replied(self, request: web.BaseRequest, reply: Message) -> web.Response:
        call, request_id = request[_CALL], reply.correlation
        try:
            answer = call.reply(reply, self._now())
        except InvalidMessage as invalid:
            log.warning("the reply to %s cannot be sent: %s", request_id, invalid)
            raise failed(invalid.code, request_id) from None
        if answer is None:
            return self._accepted(request_id)
        status, envelope = answer
        return _response(call, status, envelope, {}, is_mtom=self._is_mtom)

    def _refused(self, request: web.BaseRequest, refusal: Refusal) -> web.Response:
        """Until the envelope has been read, the media type gives the version. That of MTOM has it in a parameter."""
        is_12 = soap.SOAP_12.media_type in request.headers.get(hdrs.CONTENT_TYPE, "").lower()
        call = request.get(_CALL) or SoapCall(soap.SOAP_12 if is_12 else soap.SOAP_11)
        status, envelope = call.refusal(refusal)
        return _response(call, status, envelope, refusal.headers, is_mtom=False)

    def _now(self) -> datetime:
        return datetime.fromtimestamp(self._ingress.now() / SECOND, UTC)


def _response(call: SoapCall, status: int, envelope: bytes, headers: Mapping[str, str], is_mtom: bool) -> web.Response:
    body, content_type = transport.encode(call.version, envelope, is_mtom=is_mtom)
    return web.Response(status=status, body=body, headers={**headers, hdrs.CONTENT_TYPE: content_type})
