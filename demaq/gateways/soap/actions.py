"""Finds the action of a reply: in the WSDL 1.1 document, or else by convention (WS-Addressing Metadata, 4.4)."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lxml import etree

from topology.files.definitions import WSDL

_WSDL = {"w": WSDL}


class Operation(NamedTuple):
    """An operation of a port type, with what tells its requests apart and the actions of its replies."""

    input_actions: frozenset[str]
    input_tags: frozenset[str]
    """Those of its parts' elements and, as the style `rpc` has it, its name in any namespace."""
    reply_action: str
    fault_actions: dict[str, str]
    """By the tag of the element in the fault's detail."""


class Operations:
    """The request-response operations that a WSDL document and its imports declare."""

    def __init__(self, documents: Iterable[etree._Element]) -> None:
        self._definitions = [root for root in documents if root.tag == f"{{{WSDL}}}definitions"]
        self._operations = [
            self._operation(root.get("targetNamespace", ""), port_type.get("name", ""), operation)
            for root in self._definitions
            for port_type in root.iterfind("w:portType", _WSDL)
            for operation in port_type.iterfind("w:operation[w:input][w:output]", _WSDL)
        ]

    def find(self, action: str, request: etree._Element) -> Operation | None:
        """The operation that both the action and the message's root fit, or else one of them."""
        roots = [request, *request.iterchildren("*")][:2] if etree.QName(request).localname == "Body" else [request]
        tags = {tag for root in roots for tag in (root.tag, f"{{*}}{etree.QName(root).localname}")}

        def fit(operation: Operation) -> tuple[bool, bool]:
            return action in operation.input_actions, not tags.isdisjoint(operation.input_tags)

        best = max(self._operations, key=fit, default=None)
        return best if best and any(fit(best)) else None

    def _operation(self, namespace: str, port_type: str, operation: etree._Element) -> Operation:
        name, delimiter = operation.get("name", ""), ":" if namespace.lower().startswith("urn:") else "/"

        def action(message: etree._Element, *default: str) -> str:
            given = (value for key, value in message.items() if key.endswith("}Action"))
            return next(given, "").strip() or delimiter.join((namespace.removesuffix("/"), port_type, *default))

        request, reply = (operation.findall(part, _WSDL)[0] for part in ("w:input", "w:output"))
        inputs = {action(request, request.get("name", f"{name}Request")), *self._soap_actions(port_type, name)}
        faults = {
            tag: action(fault, name, "Fault", fault.get("name", ""))
            for fault in operation.iterfind("w:fault", _WSDL)
            for tag in self._elements(fault)
        }
        tags = frozenset(self._elements(request)) or frozenset([f"{{*}}{name}"])
        return Operation(frozenset(inputs - {""}), tags, action(reply, reply.get("name", f"{name}Response")), faults)

    def _soap_actions(self, port_type: str, name: str) -> Iterator[str]:
        for binding in (binding for root in self._definitions for binding in root.iterfind("w:binding", _WSDL)):
            if binding.get("type", "").rpartition(":")[2] == port_type:
                for bound in binding.iterfind("w:operation/{*}operation", _WSDL):
                    if next(bound.iterancestors()).get("name") == name:
                        yield bound.get("soapAction", "")

    def _elements(self, use: etree._Element) -> Iterator[str]:
        """The tags of the parts of the message that an input or a fault names."""
        wanted = _resolved(use, "message")
        for root in self._definitions:
            for message in root.iterfind("w:message", _WSDL):
                if _tag(root.get("targetNamespace"), message.get("name", "")) == wanted:
                    yield from (_resolved(part, "element") for part in message.iterfind("w:part[@element]", _WSDL))


def action_after(request_action: str, reply: etree._Element) -> str:
    """The reply's action where no WSDL gives one. JAX-WS and WCF both name theirs in this way."""
    return f"{request_action.removesuffix('Request')}Response" if request_action else action_for(reply)


def action_for(root: etree._Element) -> str:
    """An action for a message that has none: the name of its root, as a URI."""
    name = etree.QName(root)
    namespace = name.namespace or "urn:demaq:action"
    return (":" if namespace.lower().startswith("urn:") else "/").join((namespace.removesuffix("/"), name.localname))


def _resolved(element: etree._Element, attribute: str) -> str:
    prefix, _, local = element.get(attribute, "").strip().rpartition(":")
    return _tag(element.nsmap.get(prefix or None), local)


def _tag(namespace: str | None, local: str) -> str:
    return f"{{{namespace}}}{local}" if namespace else local
