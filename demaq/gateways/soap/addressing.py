"""WS-Addressing 1.0 and its submission of August 2004. Replies go back on the request's connection, or nowhere."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from uuid import NAMESPACE_URL, uuid4, uuid5

from lxml import etree

from demaq.gateways.soap.faults import HeaderFault
from dqlang.xdm.markup import declaration, escape_text
from topology.messages import soap
from topology.messages.failures import printable

BAD_ADDRESSING = "DQGW0007"
MAX_PARAMETERS = 100
"""The limit on the reference parameters of one address."""
_BLOCKS = ("Action", "MessageID", "To", "From", "ReplyTo", "FaultTo", "RelatesTo")


@dataclass(frozen=True)
class AddressingVersion:
    """A version of WS-Addressing, with the names in which it differs from the other."""

    namespace: str
    anonymous: str
    fault_action: str
    """The action of the faults that the standard itself defines."""
    soap_fault_action: str
    """The action of any other fault that has none of its own."""

    def tag(self, local: str) -> str:
        return f"{{{self.namespace}}}{local}"

    def block(self, local: str, text: str) -> bytes:
        return self.element(local, escape_text(printable(text)))

    def element(self, local: str, content: str) -> bytes:
        return f'<wsa:{local} xmlns:wsa="{self.namespace}">{content}</wsa:{local}>'.encode()


_NS_10, _NS_2004 = "http://www.w3.org/2005/08/addressing", "http://schemas.xmlsoap.org/ws/2004/08/addressing"
WSA_10 = AddressingVersion(_NS_10, f"{_NS_10}/anonymous", f"{_NS_10}/fault", f"{_NS_10}/soap/fault")
WSA_2004 = AddressingVersion(_NS_2004, f"{_NS_2004}/role/anonymous", f"{_NS_2004}/fault", f"{_NS_2004}/fault")
VERSIONS = {"1.0": WSA_10, "2004/08": WSA_2004}
_NONE = f"{_NS_10}/none"
_VERSION_BY_TAG = {version.tag(local): version for version in VERSIONS.values() for local in _BLOCKS}


def is_addressing(block: etree._Element, local: str | None = None) -> bool:
    return block.tag in _VERSION_BY_TAG and local in (None, etree.QName(block).localname)


class BadAddressing(HeaderFault):
    """An addressing block is invalid, or asks for what the gateway does not do."""

    def __init__(self, addressing: "Addressing", block: str, subcode: str, problem: str) -> None:
        super().__init__(400, f"the header block {block} {problem}", BAD_ADDRESSING)
        version = addressing.version
        codes = ("InvalidAddressingHeader", subcode) if version is WSA_10 else ("InvalidMessageInformationHeader",)
        self.subcodes = [etree.QName(version.namespace, code) for code in codes]
        if version is WSA_10:
            self.detail = version.block("ProblemHeaderQName", f"wsa:{block}")
            if addressing.soap_version is soap.SOAP_11:
                self.blocks = [version.element("FaultDetail", self.detail.decode())]


class _Destination:
    """The address for a reply or a fault, and the header blocks that must go there with it."""

    def __init__(self, version: AddressingVersion, reference: etree._Element | None) -> None:
        self.address = version.anonymous if reference is None else _text(reference.find(version.tag("Address")))
        holders = (
            () if reference is None else reference.iterchildren("{*}ReferenceParameters", "{*}ReferenceProperties")
        )
        found = [parameter for holder in holders for parameter in holder.iterchildren("*")]
        self.has_too_many_parameters = len(found) > MAX_PARAMETERS
        is_echoed = self.address == version.anonymous and not self.has_too_many_parameters
        self.parameters = [_as_block(version, parameter) for parameter in found] if is_echoed else []


class Addressing:
    """The addressing properties of a request. They hold no part of its tree, since they live until it is answered."""

    def __init__(self, opened: soap.Opened, blocks: Sequence[etree._Element]) -> None:
        """Of a repeated block, the first counts. zeep writes them twice if both its WSDL and a plug-in ask for them."""
        self.soap_version = opened.version
        version = self.version = _VERSION_BY_TAG[str(blocks[0].tag)]
        first = {block.tag: block for block in reversed(blocks)}
        action, id, reply_to, fault_to = (
            first.get(version.tag(local)) for local in ("Action", "MessageID", "ReplyTo", "FaultTo")
        )
        self.action, self._message_id = _text(action), _text(id)
        self.is_action_mandatory = action is not None and opened.is_mandatory(action)
        self._reply_to = _Destination(version, reply_to)
        self._fault_to = self._reply_to if fault_to is None else _Destination(version, fault_to)
        self._contradicted = [
            local
            for local in ("Action", "ReplyTo", "FaultTo")
            if len({_text(block) for block in blocks if block.tag == version.tag(local)}) > 1
        ]

    @classmethod
    def of(cls, opened: soap.Opened) -> "Addressing | None":
        blocks = list(filter(is_addressing, opened.own_blocks()))
        return cls(opened, blocks) if blocks else None

    def check(self, *, is_one_way: bool) -> None:
        """Raises `BadAddressing`. A one-way queue sends no reply, so any address for one will do."""
        for block in self._contradicted:
            raise BadAddressing(self, block, "InvalidCardinality", "is given twice, with different values")
        for block, destination in (("ReplyTo", self._reply_to), ("FaultTo", self._fault_to)):
            if not destination.address:
                raise BadAddressing(self, block, "MissingAddressInEPR", "has no Address")
            if destination.has_too_many_parameters:
                raise BadAddressing(self, block, "InvalidEPR", f"has more than {MAX_PARAMETERS} reference parameters")
            if not is_one_way and destination.address not in (self.version.anonymous, _NONE):
                problem = f"must have the address {self.version.anonymous}, since this service calls nobody back"
                raise BadAddressing(self, block, "OnlyAnonymousAddressSupported", problem)

    def wants(self, *, fault: bool) -> bool:
        """Whether the caller wants to get a fault, or else any other reply."""
        return (self._fault_to if fault else self._reply_to).address != _NONE

    def reply_blocks(self, action: str, *, is_fault: bool) -> Iterator[bytes]:
        version = self.version
        yield version.block("Action", action)
        yield version.block("MessageID", uuid4().urn)
        if self._message_id:
            yield version.block("RelatesTo", self._message_id)
        yield version.block("To", version.anonymous)
        yield from (self._fault_to if is_fault else self._reply_to).parameters


def request_blocks(version: AddressingVersion, id: str, action: str, to: str) -> Iterator[bytes]:
    """The blocks of an outgoing message. The MessageID follows from its id, so all attempts share it."""
    yield version.block("Action", action)
    yield version.block("MessageID", uuid5(NAMESPACE_URL, f"urn:demaq:message:{id}").urn)
    yield version.element("ReplyTo", f"<wsa:Address>{version.anonymous}</wsa:Address>")
    yield version.block("To", to)


def is_set_by_gateway(block: etree._Element) -> bool:
    """Whether `request_blocks` has one of this kind. A rule's own is mostly that of a request that it passes on."""
    return is_addressing(block) and etree.QName(block).localname in ("Action", "MessageID", "ReplyTo", "To")


def action_in(blocks: Sequence[etree._Element]) -> str:
    return next((_text(block) for block in blocks if is_addressing(block, "Action")), "")


def is_other_relation(block: etree._Element) -> bool:
    """Whether it is a RelatesTo that says something else than which request a reply answers."""
    relation = block.get("RelationshipType", "reply").strip().lower()
    return is_addressing(block, "RelatesTo") and not relation.endswith("reply")


def _text(element: etree._Element | None) -> str:
    return "" if element is None else "".join(element.itertext()).strip()


def _as_block(version: AddressingVersion, parameter: etree._Element) -> bytes:
    """Version 1.0 marks a reference parameter that has become a header block."""
    text, mark = soap.markup(parameter), version.tag("IsReferenceParameter")
    if version is not WSA_10 or mark in parameter.attrib:
        return text
    prefix = "wsa"
    while prefix in parameter.nsmap:
        prefix += "_"
    end = text.index(b">")
    end -= text[:end].endswith(b"/")
    return text[:end] + f'{declaration(prefix, _NS_10)} {prefix}:IsReferenceParameter="true"'.encode() + text[end:]
