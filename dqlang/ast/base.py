"""The base classes of the syntax tree, and its traversals."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

from dqlang.errors import Position, Span

XML = "http://www.w3.org/XML/1998/namespace"
XS = "http://www.w3.org/2001/XMLSchema"
FN = "http://www.w3.org/2005/xpath-functions"
LOCAL = "http://www.w3.org/2005/xquery-local-functions"
XQUERY = "http://www.w3.org/2012/xquery"
QS = "urn:demaq:queue-system"

PREDECLARED_NAMESPACES = {
    "xml": XML,
    "xs": XS,
    "xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "fn": FN,
    "local": LOCAL,
    "math": f"{FN}/math",
    "map": f"{FN}/map",
    "array": f"{FN}/array",
    "err": "http://www.w3.org/2005/xqt-errors",
    "output": "http://www.w3.org/2010/xslt-xquery-serialization",
    "qs": QS,
}

_Class = TypeVar("_Class")
_Node = TypeVar("_Node", bound="Node")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def node(cls: type[_Class]) -> type[_Class]:
    return dataclass(frozen=True, slots=True)(cls)


@node
class Node:
    """A node of the syntax tree. Nodes are immutable, and equal if they differ only in their positions."""

    position: Position | None = field(default=None, compare=False, repr=False, kw_only=True)
    """A `Span` if the parser made the node, and a bare position if it was restored from a plan."""
    _children: "tuple[Node, ...] | None" = field(default=None, init=False, compare=False, repr=False)
    """Cached on first use, since checks and planning walk a tree many times."""

    @property
    def span(self) -> Span | None:
        return self.position.span if self.position else None


@node
class Expr(Node):
    """The base class of expressions."""


@node
class Name(Node):
    """A resolved name. `prefix` is as written: empty for none, `None` for the form `Q{uri}local`."""

    uri: str
    local: str
    prefix: str | None = ""

    @property
    def expanded(self) -> tuple[str, str]:
        return self.uri, self.local

    def __str__(self) -> str:
        if self.prefix is None:
            return f"Q{{{self.uri}}}{self.local}"
        return f"{self.prefix}:{self.local}" if self.prefix else self.local


@node
class Annotation(Node):
    """An annotation, `%name(values)`."""

    name: Name
    values: tuple[Expr, ...] = ()


_FIELD_NAMES: dict[type[Node], tuple[str, ...]] = {}


def _field_names(cls: type[Node]) -> tuple[str, ...]:
    if cls not in _FIELD_NAMES:
        _FIELD_NAMES[cls] = tuple(one.name for one in dataclasses.fields(cls) if one.init and one.name != "position")
    return _FIELD_NAMES[cls]


def children(parent: Node) -> tuple[Node, ...]:
    if (known := parent._children) is None:
        found = []
        for name in _field_names(type(parent)):
            value = getattr(parent, name)
            if isinstance(value, Node):
                found.append(value)
            elif isinstance(value, tuple):
                found += [item for item in value if isinstance(item, Node)]
        known = tuple(found)
        object.__setattr__(parent, "_children", known)
    return known


def walk(root: Node) -> Iterator[Node]:
    """Yields every node, each before its children."""
    stack = [root]
    while stack:
        current = stack.pop()
        yield current
        stack += children(current)[::-1]


def map_children(parent: _Node, change: Callable[[Node], Node]) -> _Node:
    """Copies a node, with `change` applied to each child."""
    changed = {}
    for name in _field_names(type(parent)):
        value = getattr(parent, name)
        if isinstance(value, Node):
            value = change(value)
        elif isinstance(value, tuple):
            value = tuple([change(item) if isinstance(item, Node) else item for item in value])
        changed[name] = value
    return type(parent)(**changed, position=parent.position)


def transform(root: Node, change: Callable[[Node], Node]) -> Node:
    """Copies a tree, with `change` applied to every node, bottom-up."""
    return change(map_children(root, lambda child: transform(child, change)))
