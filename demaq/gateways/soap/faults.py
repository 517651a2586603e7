"""The base of the refusals for which a SOAP standard defines the fault."""

from collections.abc import Sequence

from lxml import etree

from demaq.gateways.web.refusals import Refusal
from topology.messages import soap


class HeaderFault(Refusal):
    """A header fault refuses a request for its header blocks, and not for its Body."""

    fault_code: soap.FaultCode = "Sender"
    subcodes: Sequence[etree.QName] = ()
    detail = b""
    """For SOAP 1.2. Version 1.1 allows no detail in a fault that is not about the Body."""
    blocks: Sequence[bytes] = ()
    """The header blocks that go with the fault."""

    def fault(self, version: soap.SoapVersion) -> soap.Fault:
        detail = self.detail if version is soap.SOAP_12 else b""
        return soap.Fault(self.fault_code, f"{self} ({self.code}, id {self.id})", detail, self.subcodes)
