"""SOAP 1.1 and 1.2 envelopes.

Parts are cut out and joined as text, since lxml drops and merges namespace declarations when it moves an element.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lxml import etree

from dqlang.errors import InvalidMessage
from dqlang.xdm import documents
from topology.messages.standalone import redeclared, standalone
from topology.messages.validator import TOO_LARGE, parse_message

NOT_SOAP = "DQGW0002"
VERSION_MISMATCH = "DQGW0003"
HEADER_PROPERTY = "soap-header"
MAX_NAMESPACES = 1000
"""The limit on those of the Envelope, its Header and its Body. lxml takes quadratic time to copy them."""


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

BODIES = tuple(version.tag("Body") for version in VERSIONS.values())
_DSIG = "{http://www.w3.org/2000/09/xmldsig#}"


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
        return self.body if first is None or second is not None or first.tag in BODIES else first

    def message(self) -> bytes:
        """The payload as a document, with the comments and processing instructions that stand beside it."""
        root = self.payload
        if root is self.body:
            return markup(root)
        # A signed document was complete before it was put into the envelope, so `urn:x` in it is no prefixed name.
        return _joined(self.body, root, standalone(root, reads_values=False) if _is_signed(root) else markup(root))

    def own_blocks(self) -> list[etree._Element]:
        """The header blocks that are meant for this node, and not for another actor or role."""
        return [block for block in (() if self.header is None else self.header) if is_own(block, self.version)]

    def is_mandatory(self, block: etree._Element) -> bool:
        return block.get(self.version.tag("mustUnderstand"), "").strip() in ("1", "true")


def open_envelope(body: bytes) -> Opened:
    """Raises `InvalidMessage`."""
    root = parse_message(body)
    name = etree.QName(root)
    if name.localname != "Envelope":
        raise InvalidMessage(NOT_SOAP, f"expected a SOAP Envelope, but found {name.localname}")
    version = next((version for version in VERSIONS.values() if version.namespace == name.namespace), None)
    if version is None:
        raise InvalidMessage(VERSION_MISMATCH, f'"{name.namespace or ""}" is the namespace of neither SOAP 1.1 nor 1.2')
    header, content = _part(root, version.tag("Header")), _part(root, version.tag("Body"))
    if content is None:
        raise InvalidMessage(NOT_SOAP, "the SOAP Envelope has no Body")
    if any(part is not None and len(part.nsmap) > MAX_NAMESPACES for part in (header, content)):
        raise InvalidMessage(TOO_LARGE, f"the SOAP Envelope declares more than {MAX_NAMESPACES:,} namespaces")
    return Opened(version, root, header, content)


def is_own(block: etree._Element, version: SoapVersion) -> bool:
    """Whether a child of a Header is a block for the ultimate receiver."""
    return (
        isinstance(block.tag, str) and block.get(version.tag(version.role_attribute), "").strip() in version.own_roles
    )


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
    if root.tag in BODIES:
        return redeclared(text, root.prefix or "", version.namespace)
    # SOAP forbids processing instructions, but a signature covers those around the root.
    kinds = (etree.Comment, etree.ProcessingInstruction) if _is_signed(root) else (etree.Comment,)
    around = [*reversed([*root.itersiblings(*kinds, preceding=True)]), root, *root.itersiblings(*kinds)]
    return b"<Body>%b</Body>" % _joined(around, root, text)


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


def _part(envelope: etree._Element, tag: str) -> etree._Element | None:
    """The Header or the Body. Some clients write an empty one beside the real one. Raises `InvalidMessage`."""
    filled = [part for part in envelope.iterchildren(tag) if part.find("*") is not None]
    if len(filled) > 1:
        raise InvalidMessage(NOT_SOAP, f"the SOAP Envelope has more than one {etree.QName(tag).localname}")
    return filled[0] if filled else envelope.find(tag)


def _is_signed(root: etree._Element) -> bool:
    """Whether it has an enveloped signature: one that is its child, or one that refers to the whole document."""
    return root.find(f"{_DSIG}Signature") is not None or root.find(f".//{_DSIG}Reference[@URI='']") is not None


def _joined(nodes: Iterable[etree._Element], root: etree._Element, text: bytes) -> bytes:
    """Comments and processing instructions, with `text` in the place of the root among them."""
    return b"".join(text if node is root else etree.tostring(node, encoding="utf-8", with_tail=False) for node in nodes)
