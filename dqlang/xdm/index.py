"""An index of one document, for code that walks it many times: a step by name becomes a look-up in a dictionary."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Any, TypeAlias

from lxml import etree

from dqlang.xdm import axes, order
from dqlang.xdm.nodes import Element, Node

Children: TypeAlias = Mapping[str, Sequence[Element]]
"""The child elements of one node, by their names as lxml spells them."""
Naming: TypeAlias = tuple[str | None, str, str | None]
"""The name of an element's parent, which is `None` for the document, its own name, and its prefix."""
NameSteps: TypeAlias = tuple[tuple[str, ...], ...]
"""A path of child steps, each with the names that it accepts."""
Feature: TypeAlias = str | tuple[str | None, str]
"""An element's name, or that behind its parent's, or an attribute's name behind `ATTRIBUTE`."""

ATTRIBUTE = "@"
_NO_CHILDREN: Children = {}


class _ChildrenByNode(dict[Node, Children]):
    """Indexes any other node when it is first asked for, so that a step need not know which tree it is in."""

    def __missing__(self, node: Node) -> Children:
        children: dict[Any, list[Any]] = {}
        for child in axes.child(node, axes.ANY_ELEMENT):
            assert isinstance(child, Element)
            children.setdefault(child.tag, []).append(child)
        self[node] = children
        return children


class TreeIndex:
    """A tree index is made in one pass over a document. All its lists are in document order, and must not be changed.

    Its methods also serve the nodes of other trees, at the ordinary cost.
    """

    def __init__(self, root: Element) -> None:
        self.root = root
        self._elements: list[Any] = list(root.iter(etree.Element))
        self.children = _ChildrenByNode(dict.fromkeys(self._elements, _NO_CHILDREN))
        self.by_naming: dict[Naming, list[Element]] = defaultdict(list)
        self._by_name: dict[str, list[Element]] = defaultdict(list)
        self._fill()

    def _fill(self) -> None:
        children: dict[Any, Any] = self.children
        by_name, by_naming = self._by_name, self.by_naming
        for element in self._elements:
            name, parent = element.tag, element.getparent()
            by_name[name].append(element)
            if parent is None:
                by_naming[None, name, element.prefix].append(element)
                continue
            by_naming[parent.tag, name, element.prefix].append(element)
            siblings = children[parent]
            if name in siblings:
                siblings[name].append(element)
            elif siblings:
                siblings[name] = [element]
            else:
                children[parent] = {name: [element]}

    def named(self, root: Element, name: str) -> Iterable[Element]:
        """The elements of one name in the tree of a root element."""
        return self._by_name.get(name, ()) if root is self.root else root.iter(name)

    def having(self, root: Element, attribute: str) -> Iterable[Element]:
        """The elements in the tree of a root element, less any that are known to lack an attribute."""
        return self._by_attribute.get(attribute, ()) if root is self.root else root.iter(etree.Element)

    def count(self, node: Node, steps: NameSteps) -> int:
        """The number of elements that a path selects from a node."""
        children, found = self.children, [node]
        for names in steps:
            parents, found = found, []
            for parent in parents:
                for name in names:
                    found += children[parent].get(name, ())
        return len(found)

    def in_document_order(self, nodes: Sequence[Node]) -> Sequence[Node]:
        """The nodes in document order, each once."""
        if len(nodes) < 2:
            return nodes
        try:
            return sorted(dict.fromkeys(nodes), key=self._ranks.__getitem__)
        except KeyError:  # One of them is no element of this document.
            return order.document_order(nodes)

    @cached_property
    def features(self) -> set[Feature]:
        """All features that the document has."""
        attributes = [(ATTRIBUTE, name) for name in self._by_attribute]
        return {*self._by_name, *[naming[:2] for naming in self.by_naming], *attributes}

    @cached_property
    def _ranks(self) -> dict[Node, int]:
        return dict(zip(self._elements, count()))

    @cached_property
    def _by_attribute(self) -> dict[str, list[Element]]:
        owners = defaultdict(list)
        for element in filter(Element.keys, self._elements):
            for name in element.keys():  # noqa: SIM118 (Iterating an element gives its children.)
                owners[name].append(element)
        return owners
