"""Static types: the Python classes that a value's items can have, their number and their order."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass, replace

from dqlang.xdm import sequence_types as declared
from dqlang.xdm.atomic import ATOMIC_CLASSES, ATOMIC_TYPES, SimpleType
from dqlang.xdm.items import Array, Function, Map
from dqlang.xdm.nodes import KINDS, NODE_CLASSES, Attribute, Comment, Document, Element, ProcessingInstruction, Text

Classes = frozenset[type]

FUNCTIONS: Classes = frozenset((Function, Map, Array))
ITEMS: Classes = ATOMIC_CLASSES | NODE_CLASSES | FUNCTIONS
INTEGERS: Classes = frozenset(ATOMIC_TYPES["integer"].classes)
DECIMALS: Classes = frozenset(ATOMIC_TYPES["decimal"].classes)
TEXTS: Classes = frozenset(kind for kind in ATOMIC_CLASSES if issubclass(kind, str))
UNTYPED_NODES: Classes = frozenset((Element, Attribute, Text, Document))
"""Those whose typed value is an xs:untypedAtomic."""
CHILD_NODES: Classes = frozenset((Element, Text, Comment, ProcessingInstruction))
CLASS_OF_KIND: dict[str, type] = {kind: node_class for node_class, kind in KINDS.items()}


class Order(enum.IntEnum):
    """The known order of a sequence of nodes."""

    UNKNOWN = 0
    SORTED = 1
    """Nodes in document order, each once."""
    PEERS = 2
    """Sorted, and none is an ancestor of another."""


@dataclass(frozen=True, slots=True)
class Type:
    """A static type. In generated code a value is a sequence if `many`, else the item or, if `optional`, `None`."""

    classes: Classes
    optional: bool = False
    many: bool = False
    order_of_many: Order = Order.UNKNOWN

    @property
    def order(self) -> Order:
        return self.order_of_many if self.many else Order.PEERS

    @property
    def is_one(self) -> bool:
        return not (self.optional or self.many)

    @property
    def item(self) -> "Type":
        return Type(self.classes)

    @property
    def or_empty(self) -> "Type":
        return replace(self, optional=True)

    def of(self, classes: Iterable[type]) -> "Type":
        """Returns the type of as many items, of other classes."""
        return Type(frozenset(classes), self.optional, self.many)

    def is_only(self, *classes: type) -> bool:
        return bool(self.classes) and self.classes.issubset(classes)

    def within(self, classes: Classes) -> bool:
        return self.classes <= classes

    def for_each(self, inner: "Type") -> "Type":
        """The type of what a loop over this gives, if each round gives `inner`."""
        order = Order.UNKNOWN if self.many else inner.order
        return Type(inner.classes, self.optional or inner.optional, self.many or inner.many, order)

    def conforms_to(self, wanted: declared.ValueType) -> bool:
        """Whether every value of this type matches."""
        if not self.classes:
            return 0 in wanted.cardinalities or not self.optional
        possible = of_declared(wanted)
        fits = (possible.optional or not self.optional) and (possible.many or not self.many)
        return fits and self.classes <= possible.classes and _is_settled_by_class(wanted.item)


def one(*classes: type) -> Type:
    return Type(frozenset(classes))


def many(classes: Iterable[type], order: Order = Order.UNKNOWN) -> Type:
    return Type(frozenset(classes), True, True, order)


EMPTY = Type(frozenset(), optional=True)
ANYTHING = many(ITEMS)
BOOLEAN, INTEGER, STRING, ELEMENT, DOCUMENT = map(one, (bool, int, str, Element, Document))


def either(types: Iterable[Type]) -> Type:
    listed = list(types)
    return Type(
        frozenset().union(*(each.classes for each in listed)),
        any(each.optional for each in listed),
        any(each.many for each in listed),
        min(each.order for each in listed),
    )


def in_turn(types: Iterable[Type]) -> Type:
    """The type of the comma operator."""
    filled = [each for each in types if each.classes]
    if len(filled) <= 1:
        return filled[0] if filled else EMPTY
    return Type(either(filled).classes, all(each.optional for each in filled), True)


def of_declared(sequence: declared.ValueType) -> Type:
    if sequence.item is None:
        return EMPTY
    return Type(_classes(sequence.item), sequence.occurrence in ("?", "*"), sequence.occurrence in ("*", "+"))


def _classes(item: declared.ItemType) -> Classes:
    match item:
        case SimpleType():
            return frozenset(item.classes)
        case declared.NodeType():
            return frozenset([CLASS_OF_KIND[item.kind]]) if item.kind else NODE_CLASSES
        case declared.MapType():
            return frozenset([Map])
        case declared.ArrayType():
            return frozenset([Array])
        case declared.FunctionType():
            return FUNCTIONS
    return ITEMS


def _is_settled_by_class(item: declared.ItemType | None) -> bool:
    if isinstance(item, declared.NodeType):
        return item == declared.NodeType(item.kind)
    open_tests = (declared.ANY_ITEM, declared.FunctionType(), declared.MapType(), declared.ArrayType())
    return isinstance(item, SimpleType) or item in open_tests
