"""An outgoing `soap` queue: `http`, with each message in an envelope, and a fault as one more kind of answer."""

from urllib.parse import quote

from aiohttp import hdrs

from demaq.gateways.content.media_types import media_type
from demaq.gateways.context import GatewayContext
from demaq.gateways.core.sink import Answer, Delivery, Rejected
from demaq.gateways.http.sink import HttpSink
from demaq.gateways.remote.client import Response, is_retried
from demaq.gateways.soap import mtom
from dqlang.errors import InvalidMessage
from dqlang.xdm import documents
from topology.formats.messages import Message
from topology.interfaces.options.soap import SoapOutOptions
from topology.messages import soap
from topology.model.application import Queue
from topology.payloads import charsets

_URI_PUNCTUATION = "%/:?#[]@!$&'()*+,;="


class SoapSink(HttpSink):
    """Posts each message in a SOAP envelope, and takes the answer or the fault out of the remote system's."""

    def __init__(self, queue: Queue, options: SoapOutOptions, context: GatewayContext) -> None:
        super().__init__(queue, options, context)
        self._version = soap.VERSIONS[options.version]
        self._action = options.action

    async def attempt(self, delivery: Delivery) -> Answer | None:
        message = delivery.message
        payload, header = soap.markup(documents.parse(message.body)), message.properties.get(soap.HEADER_PROPERTY, "")
        try:
            envelope = soap.wrap(self._version, payload, header)
        except InvalidMessage as error:
            raise Rejected(error.description) from None
        return self._answer(await self._post(delivery, envelope, self._headers(message)))

    def _headers(self, message: Message) -> dict[str, str]:
        action = quote(message.properties.get("action", self._action), safe=_URI_PUNCTUATION)
        content_type = f"{self._version.media_type}; charset=utf-8"
        if self._version is soap.SOAP_11:
            return {hdrs.CONTENT_TYPE: content_type, "SOAPAction": f'"{action}"'}
        return {hdrs.CONTENT_TYPE: f'{content_type}; action="{action}"' if action else content_type}

    def _answer(self, response: Response) -> Answer | None:
        if response.problem or not response.body.strip():
            if self._is_answer(response):
                return self._stand_in(response)
            self._require_success(response)
            if response.problem:
                raise self._unusable(response, f"its answer {response.problem}")
            return None
        try:
            opened, package = _open(response)
        except InvalidMessage as error:
            if self._is_answer(response):
                return self._stand_in(response)
            self._require_success(response)
            raise self._unusable(response, f"in its answer {error.description}") from None
        fault = next(filter(None, map(soap.read_fault, opened.children)), None)
        # A remote system that names a time to come back has not judged the message, whatever its body says.
        if fault is None or (response.retry_after is not None and is_retried(response.status)):
            self._require_success(response)
        if fault and not (self._has_response or self._is_answer(response)):
            raise Rejected(f"the partner answered with a SOAP fault: {self._excerpt(fault.reason.encode())}")
        if not (self._has_response and opened.children):
            return None
        try:
            payload = opened.payload()
            if package:
                package.inline_attachments(payload)
        except InvalidMessage as error:
            raise self._unusable(response, f"in its answer {error.description}") from None
        return self._enqueued(response, soap.markup(payload), opened.properties)

    def _unusable(self, response: Response, problem: str) -> Rejected:
        outcome = f"the partner answered with status {response.status} and may have taken the message"
        return Rejected(f"{outcome}, but {self._excerpt(problem.encode(errors='replace'))}")


def _open(response: Response) -> tuple[soap.Opened, mtom.MtomPackage | None]:
    """Raises `InvalidMessage`."""
    given = media_type(response.headers)
    if given.name == mtom.MEDIA_TYPE:
        package = mtom.MtomPackage(response.headers[hdrs.CONTENT_TYPE], response.body)
        return soap.open_envelope(package.envelope), package
    return soap.open_envelope(charsets.self_describing(response.body, given.charset)), None
