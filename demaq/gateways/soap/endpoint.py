"""An incoming `soap` queue: `http`, with each message in an envelope and each refusal a fault."""

from collections.abc import Mapping

from aiohttp import web

from demaq.gateways.content.media_types import media_type
from demaq.gateways.core.telemetry import log
from demaq.gateways.http.endpoint import HttpEndpoint
from demaq.gateways.web.refusals import Refusal, failed
from dqlang.errors import InvalidMessage
from dqlang.xdm import documents
from dqlang.xdm.markup import escape_attribute
from topology.formats.messages import Message
from topology.messages import soap
from topology.messages.failures import printable
from topology.messages.validator import Checked
from topology.payloads import charsets
from topology.validation.schemas import INVALID

MUST_UNDERSTAND = "DQGW0004"
_VERSION = web.RequestKey("soap-version", soap.SoapVersion)
_PROTOCOL_FAULTS: dict[str, soap.FaultCode] = {
    MUST_UNDERSTAND: "MustUnderstand",
    soap.VERSION_MISMATCH: "VersionMismatch",
}


class _NotUnderstood(Refusal):
    def __init__(self, opened: soap.Opened) -> None:
        blocks = opened.mandatory_blocks()
        problem = f"the header block {blocks[0].text} must be understood, and is not"
        super().__init__(500, problem, MUST_UNDERSTAND)
        self.header = "".join(
            f'<e:NotUnderstood xmlns:e="{soap.SOAP_12.namespace}" '
            f'xmlns:h="{escape_attribute(block.namespace)}" qname="h:{block.localname}"/>'
            for block in blocks
            if block.namespace and opened.version is soap.SOAP_12
        )


class SoapEndpoint(HttpEndpoint):
    """A SOAP endpoint takes each message out of its envelope, and answers in the caller's SOAP version."""

    def _check(self, request: web.BaseRequest, body: bytes, id: str) -> Checked:
        body = charsets.self_describing(body, media_type(request.headers).charset)
        opened = soap.open_envelope(body)
        request[_VERSION] = opened.version
        if opened.mandatory_blocks():
            raise _NotUnderstood(opened)
        payload, properties = opened.payload(), opened.properties
        if action := _action(request):
            properties["action"] = action
        try:
            return self._message(request, soap.markup(payload), properties, id)
        except InvalidMessage as refusal:
            if refusal.code == INVALID:  # Again, for the lines of the envelope that the caller knows.
                self._ingress.client.compiled.schemas[self.queue.name].check(payload, len(body))
            raise

    def _accepted(self, id: str) -> web.Response:
        return web.Response(status=202)

    def _replied(self, request: web.BaseRequest, reply: Message) -> web.Response:
        version, root = _version(request), documents.parse(reply.body)
        fault = soap.read_fault(root)
        payload = fault.element(version) if fault and root.tag != version.tag("Fault") else soap.markup(root)
        try:
            envelope = soap.wrap(version, payload, reply.properties.get(soap.HEADER_PROPERTY, ""))
        except InvalidMessage as invalid:
            request_id = reply.properties["correlation"]
            log.warning("the reply to %s cannot be sent: %s", request_id, invalid)
            raise failed(invalid.code, request_id) from None
        return _response(version, fault.status(version) if fault else 200, envelope)

    def _refused(self, request: web.BaseRequest, refusal: Refusal) -> web.Response:
        version, status = _version(request), refusal.status
        if code := _PROTOCOL_FAULTS.get(refusal.code):
            # SOAP 1.1 allows no detail in a fault that is not about the Body.
            fault, status = soap.Fault(code, f"{refusal} ({refusal.code}, id {refusal.id})"), 500
        else:
            fault = soap.Fault("Sender" if status < 500 else "Receiver", str(refusal), refusal.element())
        header = refusal.header if isinstance(refusal, _NotUnderstood) else ""
        return _response(version, status, soap.wrap(version, fault.element(version), header), refusal.headers)


def _version(request: web.BaseRequest) -> soap.SoapVersion:
    """The version of the envelope or, until that has been read, of the media type."""
    is_12 = media_type(request.headers).name == soap.SOAP_12.media_type
    return request.get(_VERSION) or (soap.SOAP_12 if is_12 else soap.SOAP_11)


def _action(request: web.BaseRequest) -> str:
    """SOAP 1.2 has it in the media type, and SOAP 1.1 in a header of its own."""
    return printable(media_type(request.headers).action or request.headers.get("SOAPAction", "").strip('"'))


def _response(
    version: soap.SoapVersion, status: int, envelope: bytes, headers: Mapping[str, str] | None = None
) -> web.Response:
    return web.Response(status=status, body=envelope, content_type=version.media_type, charset="utf-8", headers=headers)
