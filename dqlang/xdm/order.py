"""Document order, and the operators that depend on it (XQuery 3.1, 2.4.1, 3.4.2 and 3.7.3)."""

import functools
from collections.abc import Iterable
from typing import TypeAlias

from dqlang.xdm import trees
from dqlang.xdm.nodes import Document, Element, Node, Text

_Place: TypeAlias = tuple[int, ...]
"""The rank of a tree, then a step for each level. A child is at twice its index, and its tail just behind it."""

_ATTRIBUTES, _FIRST_TEXT = -2, -1
_NARROW = 256


@functools.lru_cache(maxsize=4)
def _indexes(parent: Element) -> dict[Element, int]:
    """Returns each child's index. lxml finds an index by counting, which is slow in a loop over a wide element."""
    return {child: index for index, child in enumerate(parent)}


class _Places:
    """The places of the nodes in one sort. Each element is looked up once."""

    __slots__ = ("_attributes", "_known", "_wide")

    def __init__(self) -> None:
        self._known: dict[Element, _Place] = {}
        self._wide: dict[Element, dict[Element, int]] = {}
        self._attributes: dict[Element, dict[str, int]] = {}

    def of(self, node: Node) -> _Place:
        if isinstance(node, Element):
            return self._of_element(node)
        if isinstance(node, Document):
            return (trees.rank(node.root),)
        if node.owner is None:
            return (node.rank,)
        place = self._of_element(node.owner)
        if isinstance(node, Text):
            return (*place, _FIRST_TEXT) if node.key == "text" else (*place[:-1], place[-1] + 1)
        if node.owner not in self._attributes:
            self._attributes[node.owner] = {key: index for index, key in enumerate(node.owner.keys())}
        return (*place, _ATTRIBUTES, self._attributes[node.owner][node.key])

    def _of_element(self, element: Element) -> _Place:
        below = []
        while (place := self._known.get(element)) is None:
            parent = element.getparent()
            if parent is None:
                place = self._known[element] = (trees.rank(element), _top_index(element))
                break
            below.append((element, self._index(parent, element)))
            element = parent
        for element, index in reversed(below):
            place = self._known[element] = (*place, 2 * index)
        return place

    def _index(self, parent: Element, child: Element) -> int:
        if parent not in self._wide:
            try:
                return parent.index(child, 0, _NARROW)
            except ValueError:
                self._wide[parent] = _indexes(parent)
        return self._wide[parent][child]


def _top_index(node: Element) -> int:
    return 0 if node.getprevious() is None else sum(1 for _ in node.itersiblings(preceding=True))


def place_of(node: Node) -> _Place:
    """Numbers that no other node has, the rank of its tree first."""
    return _Places().of(node)


def document_order(nodes: Iterable[Node]) -> list[Node]:
    """The nodes in document order, each once."""
    distinct = list(dict.fromkeys(nodes))
    if len(distinct) > 1:
        distinct.sort(key=_Places().of)
    return distinct


def precedes(first: Node, second: Node) -> bool:
    """The operator `<<`. The operator `is` is Python's `==`."""
    places = _Places()
    return places.of(first) < places.of(second)


def union(left: Iterable[Node], right: Iterable[Node]) -> list[Node]:
    return document_order([*left, *right])


def intersect(left: Iterable[Node], right: Iterable[Node]) -> list[Node]:
    kept = set(right)
    return document_order(node for node in left if node in kept)


def difference(left: Iterable[Node], right: Iterable[Node]) -> list[Node]:
    """The operator `except`."""
    dropped = set(right)
    return document_order(node for node in left if node not in dropped)
