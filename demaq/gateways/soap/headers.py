"""Decides which header blocks pass from an envelope to the rules, and from a message to an envelope."""

from collections.abc import Sequence

from lxml import etree

from demaq.gateways.soap.addressing import is_addressing
from demaq.gateways.soap.faults import HeaderFault
from demaq.gateways.soap.security import is_security
from dqlang.xdm import documents
from dqlang.xdm.markup import declaration
from topology.formats.messages import Message
from topology.interfaces.options.soap import HeaderNames
from topology.messages import soap

MUST_UNDERSTAND = "DQGW0004"
_NAMED_BLOCKS = 20


class NotUnderstood(HeaderFault):
    """The request has mandatory header blocks that neither the gateway nor the rules understand."""

    fault_code = "MustUnderstand"

    def __init__(self, blocks: Sequence[etree._Element], version: soap.SoapVersion) -> None:
        names = [etree.QName(block) for block in blocks[:_NAMED_BLOCKS]]
        super().__init__(500, not_understood(blocks[0]), MUST_UNDERSTAND)
        self.blocks = [
            f'<soap:NotUnderstood{declaration("h", name.namespace)} qname="h:{name.localname}"/>'.encode()
            for name in names
            if name.namespace and version is soap.SOAP_12
        ]


def not_understood_in(opened: soap.Opened, understood: HeaderNames) -> list[etree._Element]:
    """The mandatory blocks that nobody takes care of. `Security` must have taken out those that it has processed."""
    mandatory = filter(opened.is_mandatory, opened.own_blocks())
    return [block for block in mandatory if not (is_addressing(block) or str(block.tag) in understood)]


def not_understood(block: etree._Element) -> str:
    problem = f"the header block {etree.QName(block).text} must be understood, and is not"
    return f"{problem}; only its UsernameToken and its Timestamp are" if is_security(block) else problem


def blocks_of(message: Message) -> list[etree._Element]:
    """The blocks to send with a message. Raises `InvalidMessage`.

    The addressing and the security of a remote system's answer were meant for this gateway, and go no further.
    """
    blocks = soap.header_blocks(message.properties.get(soap.HEADER_PROPERTY, ""))
    if message.lineage.is_answer:
        return [block for block in blocks if not (is_addressing(block) or is_security(block))]
    return blocks


def repeatable_part(header: str) -> str:
    """A request's Header without its MessageID and its Timestamp, which a client makes anew for each attempt."""
    if not header:
        return ""
    root = documents.parse(header.encode())
    for block in list(root.iterchildren("*")):
        if is_security(block):
            etree.strip_elements(block, "{*}Timestamp")
        elif is_addressing(block, "MessageID"):
            root.remove(block)
    return soap.markup(root).decode() if len(root) else ""
