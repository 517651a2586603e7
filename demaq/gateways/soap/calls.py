"""The envelopes that answer one SOAP request: its reply, or the fault that refuses it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from lxml import etree

from demaq.gateways.soap import security
from demaq.gateways.soap.actions import Operation, action_after
from demaq.gateways.soap.addressing import Addressing, BadAddressing, action_in, is_addressing, is_other_relation
from demaq.gateways.soap.faults import HeaderFault
from demaq.gateways.soap.headers import blocks_of
from demaq.gateways.web.refusals import Refusal
from dqlang.xdm import documents
from topology.formats.messages import Message
from topology.messages import soap, soap_faults

_ABSOLUTE_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:\S+")


@dataclass
class SoapCall:
    """A SOAP call is what the gateway keeps of a request in order to answer it. It is filled in as that is read."""

    version: soap.SoapVersion
    addressing: Addressing | None = None
    action: str = ""
    operation: Operation | None = None
    has_timestamp: bool = False
    user: str | None = None
    """The name in its UsernameToken, verified or not."""

    def wants(self, *, fault: bool) -> bool:
        return self.addressing is None or self.addressing.wants(fault=fault)

    def reply(self, message: Message, now: datetime) -> tuple[int, bytes] | None:
        """The status and the envelope, or nothing if the caller does not want it. Raises `InvalidMessage`."""
        root = documents.parse(message.body)
        fault = soap_faults.find_fault(root)
        if not self.wants(fault=fault is not None):
            return None
        blocks = blocks_of(message)
        added: list[bytes] = []
        if self.addressing:
            action = self._named_action(message, blocks) or self._default_action(self.addressing, root, fault)
            added += self.addressing.reply_blocks(action, is_fault=fault is not None)
            blocks = [block for block in blocks if not is_addressing(block) or is_other_relation(block)]
        added += security.with_security(blocks, self.version, security.timestamp(now) if self.has_timestamp else "")
        status = 200 if fault is None else soap_faults.read_fault(fault).status(self.version)
        return status, soap.wrap(self.version, soap_faults.reply_body(self.version, root), added)

    def refusal(self, refusal: Refusal) -> tuple[int, bytes]:
        """The status and the envelope. A caller who wants no fault gets it too, or its message would be lost."""
        status, blocks = refusal.status, list[bytes]()
        if self.addressing:
            version = self.addressing.version
            action = version.fault_action if isinstance(refusal, BadAddressing) else version.soap_fault_action
            blocks += self.addressing.reply_blocks(action, is_fault=True)
        if isinstance(refusal, HeaderFault):
            fault = refusal.fault(self.version)
            blocks += refusal.blocks
        elif refusal.code == soap.VERSION_MISMATCH:
            fault, status = soap_faults.Fault("VersionMismatch", f"{refusal} ({refusal.code}, id {refusal.id})"), 500
        else:
            subcodes = [security.FAILED_AUTHENTICATION] if status == 401 and self.user is not None else []
            fault = soap_faults.Fault(
                "Sender" if status < 500 else "Receiver", str(refusal), refusal.element(), subcodes
            )
        return status, soap.wrap(self.version, soap.fault_body(self.version, fault.element(self.version)), blocks)

    def _named_action(self, reply: Message, blocks: Sequence[etree._Element]) -> str:
        """The action that a rule has given the reply, unless it has only copied that of the request."""
        copied = (self.action, self.addressing and self.addressing.action)
        named = (reply.properties.get("action", ""), action_in(blocks))
        return next((action for action in named if _ABSOLUTE_URI.fullmatch(action) and action not in copied), "")

    def _default_action(self, addressing: Addressing, root: etree._Element, fault: etree._Element | None) -> str:
        if fault is None:
            return (
                self.operation.reply_action if self.operation else action_after(addressing.action or self.action, root)
            )
        declared = self.operation.fault_actions if self.operation else {}
        tags = (str(detail.tag) for detail in soap_faults.fault_details(fault))
        return next((declared[tag] for tag in tags if tag in declared), addressing.version.soap_fault_action)
