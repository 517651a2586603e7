"""An outgoing `soap` queue: `http`, with each message in an envelope, and a fault as one more kind of answer."""

from datetime import UTC, datetime

from aiohttp import hdrs

from demaq.gateways.concurrency.threads import off_loop
from demaq.gateways.context import GatewayContext
from demaq.gateways.core.sink import Answer, Delivery, Rejected
from demaq.gateways.http.sink import HttpSink, own_properties
from demaq.gateways.remote.client import Response, is_retried
from demaq.gateways.soap import addressing, security, transport
from demaq.gateways.soap.actions import action_for
from demaq.gateways.soap.headers import blocks_of, not_understood, not_understood_in
from dqlang.errors import InvalidMessage
from dqlang.xdm import documents
from topology.formats.messages import Message
from topology.interfaces.options.soap import SoapOutOptions
from topology.messages import soap, soap_faults
from topology.model.application import Queue
from topology.units import SECOND


class SoapSink(HttpSink):
    """Posts each message in a SOAP envelope, and takes the answer or the fault out of the remote system's."""

    def __init__(self, queue: Queue, options: SoapOutOptions, context: GatewayContext) -> None:
        super().__init__(queue, options, context, sends_basic=options.login in (None, "basic"))
        self._options = options
        self._version = soap.VERSIONS[options.version]
        self._token_user = None if options.login == "basic" else options.user
        self._max_bytes = context.client.application.limits.max_message_bytes

    async def attempt(self, delivery: Delivery) -> Answer | None:
        message = delivery.message
        try:
            body, headers = await off_loop(message.body, lambda: self._request(message))
        except InvalidMessage as error:
            raise Rejected(error.description) from None
        response = await self._post(delivery, body, headers)
        has_token = bool(self._token_user) or "UsernameToken" in message.properties.get(soap.HEADER_PROPERTY, "")
        return await off_loop(response.body, lambda: self._answer(response, has_token))

    def _request(self, message: Message) -> tuple[bytes, dict[str, str]]:
        """The body and the HTTP headers. Raises `InvalidMessage`."""
        options, version, root = self._options, self._version, documents.parse(message.body)
        blocks = blocks_of(message)
        action, added = message.properties.get("action", options.action), list[bytes]()
        if options.addressing:
            action = action or addressing.action_in(blocks) or action_for(root)
            to = str(self._steering.request(own_properties(message)).url.with_user(None).with_query(None))
            added += addressing.request_blocks(addressing.VERSIONS[options.addressing], message.id, action, to)
            blocks = [block for block in blocks if not addressing.is_set_by_gateway(block)]
        now, token = datetime.fromtimestamp(self._now() / SECOND, UTC), ""
        if self._token_user:
            token = security.username_token(
                self._token_user, options.password, now, is_digest=options.login == "digest"
            )
        stamp = security.timestamp(now) if options.timestamp else ""
        # A remote system that takes Basic may know no WS-Security, and must be free to ignore the block.
        added += security.with_security(blocks, version, stamp, token, is_mandatory=bool(token and options.login))
        envelope = soap.wrap(version, soap.body_for(version, root), added)
        body, content_type = transport.encode(version, envelope, action, is_mtom=options.mtom)
        soap_action = {"SOAPAction": transport.quoted_action(action)} if version is soap.SOAP_11 else {}
        return body, {hdrs.CONTENT_TYPE: content_type, **soap_action}

    def _answer(self, response: Response, has_token: bool) -> Answer | None:
        if response.problem or not response.body.strip():
            return self._without_envelope(response, response.problem and f"its answer {response.problem}")
        try:
            received = transport.receive(response.body, response.headers.get(hdrs.CONTENT_TYPE, ""))
        except InvalidMessage as error:
            return self._without_envelope(response, f"in its answer {error.description}")
        opened = received.opened
        security.Security(opened)  # Takes the tokens out of the Header.
        if has_token:
            security.remove_tokens(opened.root)
        fault = soap_faults.find_fault(opened.body)
        # A remote system that names a time to come back has not judged the message, whatever its body says.
        if fault is None or (response.retry_after is not None and is_retried(response.status)):
            self._require_success(response)
        if fault is not None and not (self._has_response or self._is_answer(response)):
            reason = self._excerpt(soap_faults.read_fault(fault).reason.encode())
            raise Rejected(f"the partner answered with a SOAP fault: {reason}")
        if (understood := self._options.understands) and (blocks := not_understood_in(opened, understood)):
            raise self._unusable(response, f"in its answer {not_understood(blocks[0])}")
        if not self._has_response or (response.status == 202 and opened.body.find("*") is None):
            return None
        try:
            received.inline_attachments(self._max_bytes)
        except InvalidMessage as error:
            raise self._unusable(response, f"in its answer {error.description}") from None
        return self._enqueued(response, opened.message(), opened.properties)

    def _without_envelope(self, response: Response, problem: str) -> Answer | None:
        """The outcome of a response that is empty, or else has this problem."""
        if self._is_answer(response):
            return self._stand_in(response)
        self._require_success(response)
        if problem:
            raise self._unusable(response, problem)
        return None

    def _unusable(self, response: Response, problem: str) -> Rejected:
        outcome = f"the partner answered with status {response.status} and may have taken the message"
        return Rejected(f"{outcome}, but {self._excerpt(problem.encode(errors='replace'))}")

    def _excerpt(self, text: bytes) -> str:
        return super()._excerpt(security.without_passwords(text.decode(errors="replace")).encode())
