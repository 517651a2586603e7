"""fn:deep-equal (Functions and Operators 3.1, 14.2.3)."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from dqlang.context import StaticContext
from dqlang.errors import XQueryError
from dqlang.functions.registry import function
from dqlang.xdm import nodes
from dqlang.xdm.collations import CODEPOINT, Collation
from dqlang.xdm.comparison import same_value
from dqlang.xdm.items import Array, Function, Item, Map, is_atomic, is_node
from dqlang.xdm.nodes import Document, Element, Namespace, Node, Text

_Pairs: TypeAlias = Iterable[tuple[Sequence[Item], Sequence[Item]]]


@function("fn:deep-equal", "item()*", "item()*", returns="xs:boolean", static=True)
@function("fn:deep-equal", "item()*", "item()*", "xs:string", returns="xs:boolean", static=True)
def deep_equal_function(
    static: StaticContext, left: Sequence[Item], right: Sequence[Item], uri: str | None = None
) -> bool:
    return deep_equal(left, right, static.collation(uri))


def deep_equal(left: Sequence[Item], right: Sequence[Item], strings: Collation = CODEPOINT) -> bool:
    """Compares without recursion, so that trees of any depth compare."""
    pending: list[Iterator[tuple[Item, Item]]] = []
    parts: _Pairs | None = ((left, right),)
    while parts is not None:
        for ours, theirs in parts:
            if len(ours) != len(theirs):
                return False
            pending.append(zip(ours, theirs, strict=True))
        while pending and (pair := next(pending[-1], None)) is None:
            pending.pop()
        if not pending or pair is None:
            return True
        parts = _parts(*pair, strings)
    return False


def _parts(left: Item, right: Item, strings: Collation) -> _Pairs | None:
    """The sequences inside two items that must be equal too; `None` if the items differ anyway."""
    if is_atomic(left) and is_atomic(right):
        return () if same_value(left, right, strings) else None
    if isinstance(left, Function) or isinstance(right, Function):
        raise XQueryError("FOTY0015", "functions cannot be compared")
    if isinstance(left, Map) and isinstance(right, Map) and left.entries.keys() == right.entries.keys():
        return ((value, right.entries[key][1]) for key, (_, value) in left.entries.items())
    if isinstance(left, Array) and isinstance(right, Array) and len(left.members) == len(right.members):
        return zip(left.members, right.members, strict=True)
    if is_node(left) and is_node(right) and _signature(left, strings) == _signature(right, strings):
        return ((_content(left), _content(right)),)
    return None


def _signature(node: Node, strings: Collation) -> object:
    """All that counts in a node apart from its children."""
    if type(node) is Element:
        return node.tag, {key: strings.key(value) for key, value in nodes.attribute_items(node)}
    if isinstance(node, Document):
        return None
    value = nodes.string_value(node)
    return type(node), nodes.node_name(node), value if isinstance(node, Namespace) else strings.key(value)


def _content(node: Node) -> list[Item]:
    return [child for child in nodes.children(node) if type(child) in (Element, Text)]
