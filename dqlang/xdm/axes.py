"""The axes and the node tests (XQuery 3.1, 3.3.2).

Every axis is lazy and runs in its own direction, so the nearest node comes first and costs the same in any tree.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TypeAlias

from lxml import etree

from dqlang.xdm import nodes, trees
from dqlang.xdm.nodes import (
    KINDS,
    Attribute,
    Document,
    Element,
    Kind,
    Leaf,
    Node,
    Text,
    children,
    split_tag,
)


class NodeTest:
    """A kind and a name, where `None` stands for any and the empty `uri` for no namespace.

    A name test has the principal kind of its axis. The target of a processing instruction is a local name.
    """

    __slots__ = ("key", "kind", "local", "tag", "uri")

    def __init__(self, kind: Kind | None = None, uri: str | None = None, local: str | None = None) -> None:
        self.kind = kind
        self.uri = uri
        self.local = local
        self.key = None if uri is None or local is None else f"{{{uri}}}{local}" if uri else local
        """The one name that passes, as lxml spells it."""
        self.tag: str | None = None
        """The filter for lxml's iterators, if the test is for elements and lxml can apply it."""
        if kind == "element" and uri != "*" and "}" not in (uri or ""):
            self.tag = self.key or f"{{{'*' if uri is None else uri}}}{local or '*'}"

    def matches(self, node: Node) -> bool:
        if self.kind is None:
            return True
        if KINDS[type(node)] != self.kind:
            return False
        if self.key and type(node) is Element:
            return node.tag == self.key
        if self.uri is None and self.local is None:
            return True
        if isinstance(node, Leaf):
            uri, local = split_tag(node.key)
        elif isinstance(node, Element):
            uri, local = ("", node.target) if isinstance(node, nodes.ProcessingInstruction) else split_tag(node.tag)
        else:
            return False
        return self.uri in (None, uri) and self.local in (None, local)

    def select(self, candidates: Iterable[Node]) -> Iterable[Node]:
        return candidates if self.kind is None else filter(self.matches, candidates)


ANY_NODE = NodeTest()
ANY_ELEMENT = NodeTest("element")
Axis: TypeAlias = Callable[[Node, NodeTest], Iterable[Node]]


def child(node: Node, test: NodeTest) -> Iterable[Node]:
    if test.tag and type(node) is Element:
        return node.iterchildren(test.tag)
    if test.tag and isinstance(node, Document):
        return child(node.root, test) if node.is_fragment else self(node.root, test)
    return test.select(children(node))


def attribute(node: Node, test: NodeTest) -> Iterable[Node]:
    if test.key and test.kind == "attribute" and type(node) is Element:
        value = node.get(test.key)
        return () if value is None else (Attribute(node, test.key, value),)
    return test.select(nodes.attributes(node))


def self(node: Node, test: NodeTest) -> Iterable[Node]:
    return (node,) if test.matches(node) else ()


def parent(node: Node, test: NodeTest) -> Iterable[Node]:
    above = nodes.parent(node)
    return () if above is None else self(above, test)


def descendant(node: Node, test: NodeTest) -> Iterable[Node]:
    if isinstance(node, Document):
        if node.is_fragment:
            return descendant(node.root, test)
        if test.tag:
            return node.root.iter(test.tag)
        return chain.from_iterable(descendant_or_self(top, test) for top in children(node))
    if type(node) is not Element:
        return ()
    return node.iterdescendants(test.tag) if test.tag else test.select(_all_descendants(node))


def _all_descendants(top: Element) -> Iterator[Node]:
    for event, node in etree.iterwalk(top, events=("start", "end", "comment", "pi")):
        if node is not top:
            if event != "end":
                yield node
        elif event != "start":
            return
        if event == "start":
            if text := node.text:
                yield Text(node, "text", text)
        elif text := node.tail:
            yield Text(node, "tail", text)


def descendant_or_self(node: Node, test: NodeTest) -> Iterable[Node]:
    if test.tag and type(node) is Element:
        return node.iter(test.tag)
    return chain(self(node, test), descendant(node, test))


def _lineage(node: Node | None) -> Iterator[Node]:
    while node is not None:
        yield node
        node = nodes.parent(node)


def ancestor(node: Node, test: NodeTest) -> Iterable[Node]:
    return test.select(_lineage(nodes.parent(node)))


def ancestor_or_self(node: Node, test: NodeTest) -> Iterable[Node]:
    return test.select(_lineage(node))


def _has_siblings(node: Element) -> bool:
    return node.getparent() is not None or trees.shape(node) != trees.PARENTLESS


def following_sibling(node: Node, test: NodeTest) -> Iterable[Node]:
    if isinstance(node, Element) and _has_siblings(node):
        if test.tag:
            return node.itersiblings(test.tag)
        return test.select(chain(_tail(node), _with_tails(node.itersiblings())))
    if isinstance(node, Text) and node.owner is not None:
        return test.select(_with_tails(node.owner.itersiblings() if node.key == "tail" else node.owner))
    return ()


def _tail(node: Element) -> Iterable[Text]:
    text = node.tail
    return (Text(node, "tail", text),) if text else ()


def _with_tails(siblings: Iterable[Element]) -> Iterator[Node]:
    for sibling in siblings:
        yield sibling
        yield from _tail(sibling)


def preceding_sibling(node: Node, test: NodeTest) -> Iterable[Node]:
    if isinstance(node, Element) and _has_siblings(node):
        return node.itersiblings(test.tag, preceding=True) if test.tag else test.select(_siblings_before(node))
    if isinstance(node, Text) and node.owner is not None and node.key == "tail":
        return chain(self(node.owner, test), preceding_sibling(node.owner, test))
    return ()


def _siblings_before(node: Element) -> Iterator[Node]:
    for sibling in node.itersiblings(preceding=True):
        yield from _tail(sibling)
        yield sibling
    above = node.getparent()
    if above is not None and (text := above.text):
        yield Text(above, "text", text)


def following(node: Node, test: NodeTest) -> Iterator[Node]:
    if isinstance(node, Attribute) and node.owner is not None:
        yield from descendant(node.owner, test)
    for above in _lineage(node):
        for sibling in following_sibling(above, ANY_ELEMENT if test.tag else ANY_NODE):
            yield from descendant_or_self(sibling, test)


def preceding(node: Node, test: NodeTest) -> Iterator[Node]:
    for above in _lineage(node):
        for sibling in preceding_sibling(above, ANY_ELEMENT if test.tag else ANY_NODE):
            # lxml is quick to rule out a whole subtree.
            if not test.tag or next(iter(descendant_or_self(sibling, test)), None) is not None:
                yield from test.select(_backwards(sibling))


def _backwards(top: Node) -> Iterator[Node]:
    """The node and its descendants in reverse document order."""
    path = [(top, _children_backwards(top))]
    while path:
        below = next(path[-1][1], None)
        if below is None:
            yield path.pop()[0]
        else:
            path.append((below, _children_backwards(below)))


def _children_backwards(node: Node) -> Iterator[Node]:
    if type(node) is Element:
        for below in reversed(node):
            yield from _tail(below)
            yield below
        if text := node.text:
            yield Text(node, "text", text)


AXES: dict[str, Axis] = {
    "child": child,
    "descendant": descendant,
    "attribute": attribute,
    "self": self,
    "descendant-or-self": descendant_or_self,
    "following-sibling": following_sibling,
    "following": following,
    "parent": parent,
    "ancestor": ancestor,
    "preceding-sibling": preceding_sibling,
    "preceding": preceding,
    "ancestor-or-self": ancestor_or_self,
}
