"""The base of the refusals for which a SOAP standard defines the fault."""

from collections.abc import Sequence

from lxml import etree

from demaq.gateways.web.refusals import Refusal
from topology.messages import soap, soap_faults


class HeaderFault(Refusal):
    """A header fault refuses a request for its header blocks, and not for its Body."""

    fault_code: soap_faults.FaultCode = "Sender"
    subcodes: Sequence[etree.QName] = ()
    detail = b""
    """For SOAP 1.2. Version 1.1 allows no detail in a fault that is not about the Body."""
    blocks: Sequence[bytes] = ()
    """The header blocks that go with the fault."""

    def fault(self, version: soap.SoapVersion) -> soap_faults.Fault:
        detail = self.detail if version is soap.SOAP_12 else b""
        return soap_faults.Fault(self.fault_code, f"{self} ({self.code}, id {self.id})", detail, self.subcodes)
