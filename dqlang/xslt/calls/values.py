"""Converts items for their way to a child process, and the values that come back."""

from collections import Counter
from collections.abc import Iterable

from dqlang.errors import XQueryError
from dqlang.limits import check_characters
from dqlang.xdm import markup, nodes, trees
from dqlang.xdm.atomic import ATOMIC_TYPES, Atomic, QName, lexical, type_of
from dqlang.xdm.casting import cast
from dqlang.xdm.items import Array, Item, Map, is_atomic, is_node, string_value, type_name
from dqlang.xdm.nodes import Attribute, Document, Element, Namespace, Node, Text
from dqlang.xslt.protocol import (
    BAD_OPTION,
    FAILED,
    ArrayValue,
    AtomicValue,
    EncodedText,
    MapValue,
    NodeAddress,
    NodeCopy,
    Tree,
    Value,
    Values,
)


class ValueEncoder:
    """Encodes the items of one request. A node takes its whole tree along, and nodes of one tree stay in one."""

    def __init__(self) -> None:
        self.trees: list[Tree] = []
        self._numbers: dict[Node, int] = {}
        """By the root of a tree."""
        self._steps: dict[Node, tuple[str, int]] = {}
        """The step from a node's parent to it."""

    def values(self, items: Iterable[Item]) -> Values:
        return [self._value(item) for item in items]

    def _value(self, item: Item) -> Value:
        if is_atomic(item):
            return _atomic_value(item)
        if is_node(item) and not isinstance(item, Namespace):
            return self._address(item)
        if isinstance(item, Map):
            return MapValue([(_atomic_value(key), self.values(value)) for key, value in item.entries.values()])
        if isinstance(item, Array):
            return ArrayValue([self.values(member) for member in item.members])
        raise XQueryError(BAD_OPTION, f"a {type_name(item)} cannot be passed to a stylesheet")

    def _address(self, node: Node) -> NodeAddress:
        steps = []
        while (parent := nodes.parent(node)) is not None:
            steps.append(self._step(parent, node))
            node = parent
        if not isinstance(node, Document):
            steps += [(_test(node), 1), ("*", 1)] if isinstance(node, Attribute) else [(_test(node), 1)]
        if node not in self._numbers:
            self._numbers[node] = len(self.trees)
            is_whole = node.element is not None if isinstance(node, Document) else type(node) is Element
            self.trees.append(Tree(markup_of(node), not is_whole))
        return NodeAddress(self._numbers[node], steps[::-1])

    def _step(self, parent: Node, node: Node) -> tuple[str, int]:
        if isinstance(node, Attribute):
            return _test(node), 1
        if node not in self._steps:
            counts = Counter[str]()
            for child in nodes.children(parent):
                counts[test := _test(child)] += 1
                self._steps[child] = test, counts[test]
        return self._steps[node]


def _test(node: Node) -> str:
    if isinstance(node, Attribute):
        return f"@*[name() = '{node.name}']"
    if (kind := nodes.kind(node)) == "text":
        return "text()[normalize-space()]" if string_value(node).strip(" \t\r\n") else "text()[not(normalize-space())]"
    return "*" if kind == "element" else f"{kind}()"


def markup_of(node: Node) -> str:
    """An attribute is written on an element of its own."""
    if isinstance(node, Document):
        return markup.joined(map(markup_of, nodes.children(node)))
    if isinstance(node, Attribute):
        name = node.name
        declaration = markup.declaration(name.prefix, name.uri) if name.uri else ""
        return f'<owner{declaration} {name}="{markup.escape_attribute(node.value)}"/>'
    return markup.node_markup(node) if isinstance(node, Element) else markup.escape_text(node.value)


def items_from(values: Values) -> list[Item]:
    return [_item(value) for value in values]


def _item(value: Value) -> Item:
    if isinstance(value, AtomicValue):
        return _atomic(value)
    if isinstance(value, EncodedText):
        return _decoded(value)
    if isinstance(value, MapValue):
        return Map.of((_atomic(key), items_from(entry)) for key, entry in value.entries)
    if isinstance(value, ArrayValue):
        return Array([items_from(member) for member in value.members])
    assert isinstance(value, NodeCopy)
    return _node(value)


def _decoded(text: EncodedText) -> str:
    check_characters(len(text.data))
    try:
        return text.data.decode(text.encoding)
    except (LookupError, UnicodeError):
        raise XQueryError("SESU0007", f"the encoding {text.encoding} is not supported") from None


def _node(copy: NodeCopy) -> Node:
    check_characters(len(copy.text))
    match copy.kind:
        case "attribute":
            return Attribute.parentless(_qname(copy.name), copy.text)
        case "text":
            return Text(None, "text", copy.text)
        case "element":
            return markup.parse_markup(copy.text)
    try:
        document = Document(markup.parse_markup(f"<{trees.HOLDER}>{copy.text}</{trees.HOLDER}>", trees.FRAGMENT), True)
    except XQueryError as error:  # libxslt honours `disable-output-escaping`.
        problem = f'the result is no tree ({error.description}); ask for the delivery-format "serialized"'
        raise XQueryError(FAILED, problem) from None
    return document if copy.kind == "document" else next(nodes.children(document))


def _atomic_value(value: Atomic) -> AtomicValue:
    if isinstance(value, QName):
        return AtomicValue("QName", f"{{{value.uri}}}{value}")
    text = lexical(value)
    return AtomicValue(str(type_of(value)).removeprefix("xs:"), markup.check_text(text))


def _atomic(value: AtomicValue) -> Atomic:
    check_characters(len(value.text))
    return _qname(value.text) if value.type_name == "QName" else cast(value.text, ATOMIC_TYPES[value.type_name])


def _qname(text: str) -> QName:
    uri, name = nodes.split_tag(text)
    prefix, _, local = name.rpartition(":")
    return QName(uri, local, prefix)
