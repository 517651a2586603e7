"""SOAP 1.1 and 1.2 envelopes and faults.

Parts are cut out and joined as text. That keeps every namespace in scope, also those that only values use.
"""

from typing import Literal, NamedTuple

from lxml import etree

from dqlang.errors import InvalidMessage
from dqlang.xdm import documents
from dqlang.xdm.markup import escape_text
from topology.messages.failures import printable
from topology.messages.validator import parse_message

NOT_SOAP = "DQGW0002"
VERSION_MISMATCH = "DQGW0003"
HEADER_PROPERTY = "soap-header"

FaultCode = Literal["Sender", "Receiver", "MustUnderstand", "VersionMismatch"]


class SoapVersion(NamedTuple):
    """A version of SOAP, with the names in which it differs from the other."""

    name: str
    namespace: str
    media_type: str
    role_attribute: str
    own_roles: tuple[str, ...]

    def tag(self, local: str) -> str:
        return f"{{{self.namespace}}}{local}"


_NS_11, _NS_12 = "http://schemas.xmlsoap.org/soap/envelope/", "http://www.w3.org/2003/05/soap-envelope"
SOAP_11 = SoapVersion("1.1", _NS_11, "text/xml", "actor", ("", "http://schemas.xmlsoap.org/soap/actor/next"))
SOAP_12 = SoapVersion(
    "1.2", _NS_12, "application/soap+xml", "role", ("", f"{_NS_12}/role/next", f"{_NS_12}/role/ultimateReceiver")
)
VERSIONS = {version.name: version for version in (SOAP_11, SOAP_12)}

_CODES_11 = {"Sender": "Client", "Receiver": "Server"}
_FAULT_CODES: dict[str, FaultCode] = {
    "Client": "Sender",
    "Sender": "Sender",
    "MustUnderstand": "MustUnderstand",
    "VersionMismatch": "VersionMismatch",
}


class Opened(NamedTuple):
    """An envelope, taken apart."""

    version: SoapVersion
    header: etree._Element | None
    children: list[etree._Element]
    """The children of the Body."""

    @property
    def properties(self) -> dict[str, str]:
        return {} if self.header is None else {HEADER_PROPERTY: markup(self.header).decode()}

    def payload(self) -> etree._Element:
        if len(self.children) != 1:
            raise InvalidMessage(NOT_SOAP, f"the SOAP Body must hold one element, but it holds {len(self.children)}")
        return self.children[0]

    def mandatory_blocks(self) -> list[etree.QName]:
        """The header blocks that their receiver must understand."""
        version = self.version
        return [
            etree.QName(block)
            for block in (() if self.header is None else self.header.iterchildren("*"))
            if block.get(version.tag("mustUnderstand"), "").strip() in ("1", "true")
            and block.get(version.tag(version.role_attribute), "").strip() in version.own_roles
        ]


class Fault(NamedTuple):
    """A SOAP fault, in the terms of SOAP 1.2."""

    code: FaultCode
    reason: str
    detail: bytes = b""

    def status(self, version: SoapVersion) -> int:
        return 400 if version is SOAP_12 and self.code == "Sender" else 500

    def element(self, version: SoapVersion) -> bytes:
        """The Fault element for `wrap`, which binds its prefix."""
        if version is SOAP_11:
            code, detail = _CODES_11.get(self.code, self.code), b"<detail>%b</detail>"
            parts = b"<faultcode>soap:%b</faultcode><faultstring>%b</faultstring>"
        else:
            code, detail = self.code, b"<soap:Detail>%b</soap:Detail>"
            parts = b"<soap:Code><soap:Value>soap:%b</soap:Value></soap:Code>"
            parts += b'<soap:Reason><soap:Text xml:lang="en">%b</soap:Text></soap:Reason>'
        parts %= (code.encode(), escape_text(printable(self.reason)).encode())
        return b"<soap:Fault>%b%b</soap:Fault>" % (parts, self.detail and detail % self.detail)


def open_envelope(body: bytes) -> Opened:
    """Raises `InvalidMessage`."""
    root = parse_message(body)
    name = etree.QName(root)
    if name.localname != "Envelope":
        raise InvalidMessage(NOT_SOAP, f"expected a SOAP Envelope, but found {name.localname}")
    version = next((version for version in VERSIONS.values() if version.namespace == name.namespace), None)
    if version is None:
        raise InvalidMessage(VERSION_MISMATCH, f'"{name.namespace or ""}" is the namespace of neither SOAP 1.1 nor 1.2')
    if (content := root.find(version.tag("Body"))) is None:
        raise InvalidMessage(NOT_SOAP, "the SOAP Envelope has no Body")
    return Opened(version, root.find(version.tag("Header")), list(content.iterchildren("*")))


def read_fault(element: etree._Element) -> Fault | None:
    """Reads the element, if it is a Fault of either version or in no namespace."""
    if element.tag not in ("Fault", SOAP_11.tag("Fault"), SOAP_12.tag("Fault")):
        return None
    code = element.findtext("{*}faultcode") or element.findtext("{*}Code/{*}Value") or ""
    reason = element.findtext("{*}faultstring") or element.findtext("{*}Reason/{*}Text")
    details = [*element.iterfind("{*}detail/*"), *element.iterfind("{*}Detail/*")]
    return Fault(
        _FAULT_CODES.get(code.strip().rpartition(":")[2].partition(".")[0], "Receiver"),
        reason or "".join(element.itertext()).strip(),
        b"".join(map(markup, details)),
    )


def wrap(version: SoapVersion, payload: bytes, header: str = "") -> bytes:
    """`payload` is UTF-8 markup, and `header` a Header element or its blocks. Raises `InvalidMessage`."""
    blocks = b"<soap:Header>%b</soap:Header>" % _blocks(header) if header else b""
    start = f'<?xml version="1.0" encoding="UTF-8"?>\n<soap:Envelope xmlns:soap="{version.namespace}">'
    return b"%b%b<soap:Body>%b</soap:Body></soap:Envelope>" % (start.encode(), blocks, payload)


def markup(element: etree._Element) -> bytes:
    return etree.tostring(element, encoding="utf-8", with_tail=False)


def _blocks(header: str) -> bytes:
    try:
        holder = documents.parse(f"<blocks>{header}</blocks>".encode())
    except etree.XMLSyntaxError as error:
        raise InvalidMessage(NOT_SOAP, f"the property {HEADER_PROPERTY} is not well-formed XML: {error.msg}") from None
    if len(holder) == 1 and holder[0].tag in (SOAP_11.tag("Header"), SOAP_12.tag("Header")):
        holder = holder[0]
    elif not len(holder):
        raise InvalidMessage(NOT_SOAP, f"the property {HEADER_PROPERTY} holds no element; set it with serialize()")
    return b"".join(map(markup, holder.iterchildren("*")))
