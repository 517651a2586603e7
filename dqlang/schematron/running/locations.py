"""Writes the XPath that locates a finding."""

from collections import Counter
from collections.abc import Mapping

from dqlang.xdm import nodes
from dqlang.xdm.nodes import XML, Attribute, Document, Element, Node, ProcessingInstruction


class Locator:
    """A locator writes paths such as `/ubl:Invoice/cac:InvoiceLine[2]/@currencyID`, with the prefixes of a rule set.

    It numbers the children of a node once, so the paths of all nodes of a document take linear time.
    """

    def __init__(self, prefixes: Mapping[str, str]) -> None:
        """`prefixes` are by namespace."""
        self._prefixes = {**prefixes, XML: "xml"}
        self._paths: dict[Node, str] = {}
        self._positions: dict[Node, int] = {}

    def location(self, node: Node) -> str:
        below = []
        while node not in self._paths and (parent := nodes.parent(node)) is not None:
            below.append((node, parent))
            node = parent
        path = self._paths.get(node, "")
        for child, parent in reversed(below):
            path = self._paths[child] = f"{path}/{self._step(child, parent)}"
        return path or "/"

    def _step(self, node: Node, parent: Node) -> str:
        if isinstance(node, Attribute):
            return f"@{self._name(node.key)}"
        if type(node) is Element and isinstance(parent, Document):
            return self._test(node)
        if node not in self._positions:
            seen = Counter[str]()
            for sibling in nodes.children(parent):
                seen[test := self._test(sibling)] += 1
                self._positions[sibling] = seen[test]
        return f"{self._test(node)}[{self._positions[node]}]"

    def _test(self, node: Node) -> str:
        if type(node) is Element:
            return self._name(node.tag)
        return f"{nodes.kind(node)}({node.target if isinstance(node, ProcessingInstruction) else ''})"

    def _name(self, tag: object) -> str:
        uri, local = nodes.split_tag(tag)
        if not uri:
            return local
        return f"{self._prefixes[uri]}:{local}" if uri in self._prefixes else f"Q{{{uri}}}{local}"
