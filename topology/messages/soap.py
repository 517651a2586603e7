"""SOAP 1.1 and 1.2 envelopes and faults.

Parts are cut out and joined as text, since lxml drops and merges namespace declarations when it moves an element.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from lxml import etree

from dqlang.errors import InvalidMessage
from dqlang.xdm import documents
from dqlang.xdm.markup import declaration, escape_text
from topology.messages.failures import printable
from topology.messages.standalone import redeclared, standalone
from topology.messages.validator import TOO_LARGE, parse_message

NOT_SOAP = "DQGW0002"
VERSION_MISMATCH = "DQGW0003"
HEADER_PROPERTY = "soap-header"
MAX_NAMESPACES = 1000
"""The limit on those of the Envelope, its Header and its Body. lxml takes quadratic time to copy them."""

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

_BODIES = tuple(version.tag("Body") for version in VERSIONS.values())
_FAULTS = ("Fault", *(version.tag("Fault") for version in VERSIONS.values()))
_SIGNATURE = ".//{http://www.w3.org/2000/09/xmldsig#}Signature"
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
    root: etree._Element
    header: etree._Element | None
    body: etree._Element

    @property
    def properties(self) -> dict[str, str]:
        return {} if self.header is None else {HEADER_PROPERTY: markup(self.header).decode()}

    @property
    def payload(self) -> etree._Element:
        """The root of the message: the Body's only child, or else the Body itself."""
        children = self.body.iterchildren("*")
        first, second = next(children, None), next(children, None)
        return self.body if first is None or second is not None or first.tag in _BODIES else first

    def message(self) -> bytes:
        """The payload as a document, with the comments and processing instructions that stand beside it."""
        root = self.payload
        return markup(root) if root is self.body else _joined(self.body, root, markup(root))

    def own_blocks(self) -> list[etree._Element]:
        """The header blocks that are meant for this node, and not for another actor or role."""
        return [block for block in (() if self.header is None else self.header) if is_own(block, self.version)]

    def is_mandatory(self, block: etree._Element) -> bool:
        return block.get(self.version.tag("mustUnderstand"), "").strip() in ("1", "true")


class Fault(NamedTuple):
    """A SOAP fault, in the terms of SOAP 1.2."""

    code: FaultCode
    reason: str
    detail: bytes = b""
    subcodes: Sequence[etree.QName] = ()
    """SOAP 1.1 has the first in place of the code."""

    def status(self, version: SoapVersion) -> int:
        return 400 if version is SOAP_12 and self.code == "Sender" else 500

    def element(self, version: SoapVersion) -> bytes:
        """The Fault element for `fault_body`, which binds its prefix."""
        reason = escape_text(printable(self.reason))
        subcodes = [f"{declaration('c', name.namespace or '')}>c:{name.localname}" for name in self.subcodes]
        if version is SOAP_11:
            code = subcodes[0] if subcodes else f">soap:{_CODES_11.get(self.code, self.code)}"
            parts = f"<faultcode{code}</faultcode><faultstring>{reason}</faultstring>"
            detail = b"<detail>%b</detail>"
        else:
            nested = "".join(f"<soap:Subcode><soap:Value{subcode}</soap:Value>" for subcode in subcodes)
            nested += "</soap:Subcode>" * len(subcodes)
            parts = f"<soap:Code><soap:Value>soap:{self.code}</soap:Value>{nested}</soap:Code>"
            parts += f'<soap:Reason><soap:Text xml:lang="en">{reason}</soap:Text></soap:Reason>'
            detail = b"<soap:Detail>%b</soap:Detail>"
        return b"<soap:Fault>%b%b</soap:Fault>" % (parts.encode(), self.detail and detail % self.detail)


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
    header = root.find(version.tag("Header"))
    if any(part is not None and len(part.nsmap) > MAX_NAMESPACES for part in (header, content)):
        raise InvalidMessage(TOO_LARGE, f"the SOAP Envelope declares more than {MAX_NAMESPACES:,} namespaces")
    return Opened(version, root, header, content)


def is_own(block: etree._Element, version: SoapVersion) -> bool:
    """Whether a child of a Header is a block for the ultimate receiver."""
    return (
        isinstance(block.tag, str) and block.get(version.tag(version.role_attribute), "").strip() in version.own_roles
    )


def find_fault(root: etree._Element) -> etree._Element | None:
    """The Fault, of either version or in no namespace, that a message is or that its Body holds."""
    candidates = root if root.tag in _BODIES else [root]
    return next((each for each in candidates if each.tag in _FAULTS), None)


def read_fault(element: etree._Element) -> Fault:
    code = element.findtext("{*}faultcode") or element.findtext("{*}Code/{*}Value") or ""
    reason = element.findtext("{*}faultstring") or element.findtext("{*}Reason/{*}Text")
    return Fault(
        _FAULT_CODES.get(code.strip().rpartition(":")[2].partition(".")[0], "Receiver"),
        reason or "".join(element.itertext()).strip(),
        b"".join(map(markup, fault_details(element))),
    )


def fault_details(fault: etree._Element) -> list[etree._Element]:
    return [*fault.iterfind("{*}detail/*"), *fault.iterfind("{*}Detail/*")]


def wrap(version: SoapVersion, body: bytes, blocks: Sequence[bytes] = ()) -> bytes:
    """The envelope for a Body that this module has made. The header blocks may use the prefix `soap`.

    The envelope has no prefix of its own, which inclusive canonicalization would take for a part of the payload.
    """
    namespace = version.namespace.encode()
    header = (
        b'<soap:Header xmlns:soap="%b" xmlns="">%b</soap:Header>' % (namespace, b"".join(blocks)) if blocks else b""
    )
    return b'<?xml version="1.0" encoding="UTF-8"?>\n<Envelope xmlns="%b">%b%b</Envelope>' % (namespace, header, body)


def body_for(version: SoapVersion, root: etree._Element) -> bytes:
    """The Body for a message, which may be a Body of either version itself."""
    if root.tag == version.tag("Fault"):
        return fault_body(version, markup(root))
    text = markup(root) if root.nsmap.get(None) else redeclared(markup(root), "", "")
    if root.tag in _BODIES:
        return redeclared(text, root.prefix or "", version.namespace)
    # SOAP forbids processing instructions, but a signature covers those around the root.
    kinds = (etree.Comment,) if root.find(_SIGNATURE) is None else (etree.Comment, etree.ProcessingInstruction)
    around = [*reversed([*root.itersiblings(*kinds, preceding=True)]), root, *root.itersiblings(*kinds)]
    return b"<Body>%b</Body>" % _joined(around, root, text)


def reply_body(version: SoapVersion, root: etree._Element) -> bytes:
    """As `body_for`, but a fault of another version is translated."""
    if (element := find_fault(root)) is None:
        return body_for(version, root)
    fault = markup(element) if element.tag == version.tag("Fault") else read_fault(element).element(version)
    children = [root] if root is element else root.iterchildren("*")
    return fault_body(version, b"".join(fault if child is element else markup(child) for child in children))


def fault_body(version: SoapVersion, content: bytes) -> bytes:
    """The Body for a Fault, whose code may use the prefix `soap`."""
    return b'<soap:Body xmlns:soap="%b" xmlns="">%b</soap:Body>' % (version.namespace.encode(), content)


def markup(element: etree._Element) -> bytes:
    return standalone(element, (_NS_11, _NS_12))


def header_blocks(header: str) -> list[etree._Element]:
    """The blocks in the value of `soap-header`, which is a Header element or its blocks. Raises `InvalidMessage`."""
    if not header:
        return []
    try:
        holder = documents.parse(f"<blocks>{header}</blocks>".encode())
    except etree.XMLSyntaxError as error:
        raise InvalidMessage(NOT_SOAP, f"the property {HEADER_PROPERTY} is not well-formed XML: {error.msg}") from None
    if len(holder) == 1 and holder[0].tag in (SOAP_11.tag("Header"), SOAP_12.tag("Header")):
        holder = holder[0]
    elif not len(holder):
        raise InvalidMessage(NOT_SOAP, f"the property {HEADER_PROPERTY} holds no element; set it with serialize()")
    return list(holder.iterchildren("*"))


def _joined(nodes: Iterable[etree._Element], root: etree._Element, text: bytes) -> bytes:
    """Comments and processing instructions, with `text` in the place of the root among them."""
    return b"".join(text if node is root else etree.tostring(node, encoding="utf-8", with_tail=False) for node in nodes)
