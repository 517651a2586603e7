"""The seven kinds of node and their accessors (XDM 3.1, 5 and 6).

Elements, comments and processing instructions are lxml's own objects. The other kinds are made on demand, so two
objects may be one node: compare nodes with `==`, never with `is`. Never ask for the truth value of a node, which
lxml takes for "has children". No tree changes once a query has seen it.
"""

from collections.abc import Iterator
from typing import Literal, TypeAlias

from lxml import etree
from lxml.etree import _Comment as Comment
from lxml.etree import _Element as Element
from lxml.etree import _ProcessingInstruction as ProcessingInstruction

from dqlang.xdm import trees
from dqlang.xdm.atomic import QName, Untyped

__all__ = [
    "KINDS",
    "NODE_CLASSES",
    "UNDECLARED",
    "XML",
    "XMLNS",
    "Attribute",
    "Comment",
    "Document",
    "Element",
    "Kind",
    "Leaf",
    "Namespace",
    "Node",
    "ProcessingInstruction",
    "Text",
    "attribute_items",
    "attributes",
    "child_texts",
    "children",
    "element_text",
    "in_scope_namespaces",
    "kind",
    "node_name",
    "parent",
    "root",
    "split_tag",
    "string_value",
    "tree_root",
    "typed_value",
]

XML = "http://www.w3.org/XML/1998/namespace"
XMLNS = "http://www.w3.org/2000/xmlns/"
UNDECLARED = "urn:dqlang:undeclared"
"""XML 1.0 cannot take a prefix out of scope, as `copy-namespaces no-inherit` must; binding it to this stands in."""
_FEW_ATTRIBUTES = 64


class Document:
    """A document node. `root` is lxml's root element: the document element, or in a fragment the holder of the
    children, which is no node itself.
    """

    __slots__ = ("is_fragment", "root")

    def __init__(self, root: Element, is_fragment: bool = False) -> None:
        self.root = root
        self.is_fragment = is_fragment

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Document) and self.root is other.root

    def __hash__(self) -> int:
        return ~hash(self.root)

    def __repr__(self) -> str:
        return "<Document>"

    @property
    def element(self) -> Element | None:
        """The document element, if there is just one and no text beside it."""
        if not self.is_fragment:
            return self.root
        found = [child for child in children(self) if type(child) in (Element, Text)]
        return found[0] if len(found) == 1 and isinstance(found[0], Element) else None


class Leaf:
    """A node for which lxml has no object. It is known by its `owner` in the tree and its `key` there.

    Without an owner it has no parent, and `rank` is its identity and its place in document order.
    """

    __slots__ = ("key", "owner", "rank", "value")

    def __init__(self, owner: Element | None, key: str, value: str) -> None:
        self.owner = owner
        self.key = key
        self.value = value
        self.rank = trees.next_rank() if owner is None else 0

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, type(self))
            and self.owner is other.owner
            and self.key == other.key
            and self.rank == other.rank
        )

    def __hash__(self) -> int:
        return hash((self.owner, self.key, self.rank))

    def __str__(self) -> str:
        return self.value

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.key} {self.value!r}>"


class Attribute(Leaf):
    """An attribute node. `key` is the name as lxml spells it."""

    __slots__ = ("_prefix",)
    _prefix: str

    @classmethod
    def parentless(cls, name: QName, value: str) -> "Attribute":
        attribute = cls(None, name.clark, value)
        attribute._prefix = name.prefix
        return attribute

    @property
    def name(self) -> QName:
        uri, local = split_tag(self.key)
        if not uri:
            return QName("", local)
        return QName(uri, local, self._prefix if self.owner is None else _attribute_prefix(self.owner, uri, local))


class Text(Leaf):
    """A text node. `key` is "text" before the owner's first child, and "tail" after the owner."""

    __slots__ = ()


class Namespace(Leaf):
    """A namespace node. `key` is the prefix and `value` the URI."""

    __slots__ = ()


Node: TypeAlias = Element | Document | Attribute | Text | Namespace
"""`Comment` and `ProcessingInstruction` are subclasses of `Element`: test for an element with `type(x) is Element`."""

Kind: TypeAlias = Literal[
    "document-node", "element", "attribute", "text", "comment", "processing-instruction", "namespace-node"
]

KINDS: dict[type, Kind] = {
    Document: "document-node",
    Element: "element",
    Attribute: "attribute",
    Text: "text",
    Comment: "comment",
    ProcessingInstruction: "processing-instruction",
    Namespace: "namespace-node",
}
NODE_CLASSES = frozenset(KINDS)


def kind(node: Node) -> Kind:
    return KINDS[type(node)]


def split_tag(tag: object) -> tuple[str, str]:
    """The namespace and the local part of a name as lxml spells it."""
    uri, _, local = str(tag).rpartition("}")
    return uri[1:], local


def fast_tag(tag: str) -> str | bytes:
    """The name in the form that lxml looks up fastest. It takes bytes only if they are ASCII."""
    return tag.encode() if tag.isascii() else tag


def _attribute_prefix(owner: Element, uri: str, local: str) -> str:
    if uri == XML:
        return "xml"
    prefixes = [prefix for prefix, bound in owner.nsmap.items() if prefix and bound == uri]
    if len(prefixes) == 1:
        return prefixes[0]
    name: str = owner.xpath("name(@*[namespace-uri() = $uri and local-name() = $local])", uri=uri, local=local)
    return name.partition(":")[0]


def node_name(node: Node) -> QName | None:
    if isinstance(node, ProcessingInstruction):
        return QName("", node.target)
    if type(node) is Element:
        return QName(*split_tag(node.tag), node.prefix or "")
    if isinstance(node, Attribute):
        return node.name
    return QName("", node.key) if isinstance(node, Namespace) and node.key else None


def element_text(element: Element) -> str:
    """The string value of an element."""
    if len(element):
        return etree.tostring(element, method="text", encoding="unicode", with_tail=False)
    return element.text or ""


def child_texts(element: Element) -> list[str]:
    """Returns the values of an element's text nodes."""
    texts = [element.text, *[child.tail for child in element]] if len(element) else [element.text]
    return [text for text in texts if text]


def string_value(node: Node) -> str:
    if type(node) is Element:
        return element_text(node)
    if isinstance(node, Leaf):
        return node.value
    return element_text(node.root) if isinstance(node, Document) else node.text or ""


def typed_value(node: Node) -> str:
    """An xs:untypedAtomic, or an xs:string for a comment, a processing instruction or a namespace."""
    if type(node) is Element:
        return Untyped(element_text(node))
    value = string_value(node)
    return value if isinstance(node, (Element, Namespace)) else Untyped(value)


def parent(node: Node) -> Element | Document | None:
    if isinstance(node, Element):
        above = node.getparent()
        if above is None:
            return None if trees.shape(node) == trees.PARENTLESS else Document(node.getroottree().getroot())
        return Document(above, True) if trees.is_holder(above) else above
    if isinstance(node, Document) or node.owner is None:
        return None
    if isinstance(node, Text):
        if node.key == "tail":
            return parent(node.owner)
        if trees.is_holder(node.owner):
            return Document(node.owner, True)
    return node.owner


def tree_root(node: Node) -> Element | None:
    """lxml's root element of the tree that holds the node; for a node of a message, the message's element."""
    if isinstance(node, Document):
        return node.root
    anchor = node.owner if isinstance(node, Leaf) else node
    return None if anchor is None else anchor.getroottree().getroot()


def root(node: Node) -> Node:
    top = tree_root(node)
    if top is None:
        return node
    shape = trees.shape(top)
    if shape != trees.PARENTLESS:
        return Document(top, shape == trees.FRAGMENT)
    return node if parent(node) is None else top


def children(node: Node) -> Iterator[Element | Text]:
    if isinstance(node, Document):
        if not node.is_fragment:
            yield from reversed(list(node.root.itersiblings(preceding=True)))
            yield node.root
            yield from node.root.itersiblings()
            return
        node = node.root
    if type(node) is Element:
        if text := node.text:
            yield Text(node, "text", text)
        for child in node:
            yield child
            if text := child.tail:
                yield Text(child, "tail", text)


def attribute_items(element: Element) -> list[tuple[str, str]]:
    """The keys and values. lxml's `items` looks each value up by its name, which takes quadratic time."""
    keys = element.keys()
    if len(keys) <= _FEW_ATTRIBUTES:
        return element.items()
    return list(zip(keys, element.xpath("@*", smart_strings=False), strict=True))


def attributes(node: Node) -> list[Attribute]:
    return [Attribute(node, key, value) for key, value in attribute_items(node)] if type(node) is Element else []


def in_scope_namespaces(element: Element) -> dict[str, str]:
    """Returns the bindings by prefix, with the default namespace under the empty one, and without `xml`."""
    return {prefix or "": uri for prefix, uri in element.nsmap.items() if uri and uri != UNDECLARED}
