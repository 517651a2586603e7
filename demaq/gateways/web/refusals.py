"""HTTP error responses. Each has a code and an id, and quotes nothing but what the caller has sent."""

from collections.abc import Mapping, Sequence

from aiohttp import hdrs, web
from lxml import etree

from dqlang.errors import Error, Finding
from topology.formats.messages import new_id
from topology.messages.failures import printable
from topology.payloads import charsets

ID_HEADER = "Demaq-Id"
BAD_REQUEST = "DQGW0012"
KEY_REUSED = "DQGW0013"
UNAVAILABLE = "DQGW0014"
NO_REPLY = "DQGW0015"
REPLY_ERASED = "DQGW0021"
_ADVICE: dict[int, dict[str, str]] = {
    401: {hdrs.WWW_AUTHENTICATE: "Bearer"},
    405: {hdrs.ALLOW: "POST"},
    503: {hdrs.RETRY_AFTER: "1"},
}


class Refusal(Error):
    """A refusal ends a request with an error status and an `<error>` element."""

    def __init__(
        self,
        status: int,
        description: str,
        code: str = BAD_REQUEST,
        message_id: str = "",
        findings: Sequence[Finding] = (),
    ) -> None:
        """`message_id` is given if the message has been enqueued, or may have been."""
        super().__init__(description)
        self.status = status
        self.code = code
        self.id = message_id or new_id()
        self.headers: dict[str, str] = {**_ADVICE.get(status, {})}
        self._findings = findings
        self._attributes = {"code": printable(code), "id": self.id}
        if message_id:
            self.headers[ID_HEADER] = self._attributes["message-id"] = message_id

    def element(self) -> bytes:
        """The `<error>` element, which has the shape of an error message."""
        error = etree.Element("error", self._attributes)
        etree.SubElement(error, "description").text = printable(str(self))
        error.extend(finding.element() for finding in self._findings)
        return etree.tostring(error, encoding="utf-8")

    def response(self) -> web.Response:
        return xml_response(self.status, self.element(), self.headers)

    def json_response(self) -> web.Response:
        """The same as an object, with a member for each attribute and child of the element."""
        error: dict[str, object] = {**self._attributes, "description": printable(str(self))}
        if self._findings:
            error["findings"] = [{**dict(each.element().items()), "text": each.text} for each in self._findings]
        return web.json_response(error, status=self.status, headers=self.headers)


def failed(code: str, message_id: str = "") -> Refusal:
    """Refuses a failed request. Its error may quote answers or stored values, so only `demaq trace` shows that."""
    return Refusal(500, "the message could not be processed", code, message_id)


def xml_response(status: int, body: bytes, headers: Mapping[str, str] | None = None) -> web.Response:
    return web.Response(
        status=status, body=body, headers={hdrs.CONTENT_TYPE: charsets.content_type(body), **(headers or {})}
    )
