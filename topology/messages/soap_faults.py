"""Finds, reads and writes SOAP faults, and translates them between the versions."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from lxml import etree

from dqlang.xdm.markup import declaration, escape_text
from topology.messages.failures import printable
from topology.messages.soap import BODIES, SOAP_11, SOAP_12, VERSIONS, SoapVersion, body_for, fault_body, markup

FaultCode = Literal["Sender", "Receiver", "MustUnderstand", "VersionMismatch"]

_FAULTS = ("Fault", *(version.tag("Fault") for version in VERSIONS.values()))
_CODES_11 = {"Sender": "Client", "Receiver": "Server"}
_FAULT_CODES: dict[str, FaultCode] = {
    "Client": "Sender",
    "Sender": "Sender",
    "MustUnderstand": "MustUnderstand",
    "VersionMismatch": "VersionMismatch",
}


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


def find_fault(root: etree._Element) -> etree._Element | None:
    """The Fault, of either version or in no namespace, that a message is or that its Body holds."""
    candidates = root if root.tag in BODIES else [root]
    return next((each for each in candidates if each.tag in _FAULTS), None)


def read_fault(element: etree._Element) -> Fault:
    """An application's own `faultcode` becomes a subcode, since SOAP 1.2 allows no other codes than its own."""
    code = element.findtext("{*}faultcode") or element.findtext("{*}Code/{*}Value") or ""
    reason = element.findtext("{*}faultstring") or element.findtext("{*}Reason/{*}Text")
    text = element.findtext("{*}detail") or element.findtext("{*}Detail") or ""
    return Fault(
        _FAULT_CODES.get(code.strip().rpartition(":")[2].partition(".")[0], "Receiver"),
        reason or "".join(element.itertext()).strip(),
        escape_text(text.strip()).encode() + b"".join(map(markup, fault_details(element))),
        [name for each in element.iterfind("{*}faultcode") if (name := _own_code(each))],
    )


def fault_details(fault: etree._Element) -> list[etree._Element]:
    return [*fault.iterfind("{*}detail/*"), *fault.iterfind("{*}Detail/*")]


def reply_body(version: SoapVersion, root: etree._Element) -> bytes:
    """As `body_for`, but a fault of another version is translated."""
    if (element := find_fault(root)) is None:
        return body_for(version, root)
    fault = markup(element) if element.tag == version.tag("Fault") else read_fault(element).element(version)
    children = [root] if root is element else root.iterchildren("*")
    return fault_body(version, b"".join(fault if child is element else markup(child) for child in children))


def _own_code(code: etree._Element) -> etree.QName | None:
    """The name in a `faultcode`, if it has a namespace and that is not SOAP's."""
    prefix, _, local = (code.text or "").strip().rpartition(":")
    if (namespace := code.nsmap.get(prefix)) in (None, SOAP_11.namespace, SOAP_12.namespace):
        return None
    try:
        return etree.QName(namespace, local)
    except ValueError:
        return None
