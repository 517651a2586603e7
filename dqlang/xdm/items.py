"""Items and sequences: functions, maps and arrays, atomization, and the effective boolean value."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import TypeAlias, TypeGuard

from dqlang.errors import XQueryError
from dqlang.limits import check_items
from dqlang.xdm import nodes
from dqlang.xdm.atomic import ATOMIC_CLASSES, TYPE_OF_CLASS, Atomic, QName, excerpt, lexical, same_key
from dqlang.xdm.casting import integer_operand
from dqlang.xdm.nodes import NODE_CLASSES, Node


class Function:
    """A function item. `call` takes one sequence for each argument and gives a sequence.

    It applies the function conversion rules itself. Its `signature` is for `sequence_types.signature_of` to read.
    """

    __slots__ = ("arity", "call", "name", "signature")

    def __init__(
        self,
        call: "Callable[..., Sequence[Item]]",
        arity: int,
        name: QName | None = None,
        signature: object = None,
    ) -> None:
        self.call = call
        self.arity = arity
        self.name = name
        self.signature = signature

    def __repr__(self) -> str:
        return f"{self.name or '(anonymous-function)'}#{self.arity}"


class Map:
    """A map item, which never changes once shared.

    `entries` holds `(key, value)` under `same_key(key)`, in order of insertion.
    """

    __slots__ = ("entries",)
    arity = 1
    name = None

    def __init__(self, entries: "Mapping[Hashable, tuple[Atomic, Sequence[Item]]]") -> None:
        self.entries = entries

    @classmethod
    def of(cls, pairs: "Iterable[tuple[Atomic, Sequence[Item]]]") -> "Map":
        """Builds a map. Of several pairs with the same key, the last one counts."""
        return cls({same_key(pair[0]): pair for pair in pairs})

    def get(self, key: Atomic) -> "Sequence[Item]":
        entry = self.entries.get(same_key(key))
        return [] if entry is None else entry[1]

    def call(self, key: "Sequence[Item]") -> "Sequence[Item]":
        return self.get(atomize_one(key, "the key of a map"))

    def __repr__(self) -> str:
        return f"Map.of({list(self.entries.values())!r})"


class Array:
    """An array item, which never changes once shared."""

    __slots__ = ("members",)
    arity = 1
    name = None

    def __init__(self, members: "Sequence[Sequence[Item]]") -> None:
        self.members = members

    def get(self, position: int) -> "Sequence[Item]":
        if not 1 <= position <= len(self.members):
            raise XQueryError("FOAY0001", f"an array of {len(self.members)} members has no member {excerpt(position)}")
        return self.members[position - 1]

    def call(self, position: "Sequence[Item]") -> "Sequence[Item]":
        return self.get(integer_operand(atomize_one(position, "a position in an array")))

    def __repr__(self) -> str:
        return f"Array({self.members!r})"


FunctionItem: TypeAlias = Function | Map | Array
Item: TypeAlias = Atomic | Node | FunctionItem

_FUNCTION_KINDS: dict[type, str] = {Function: "function(*)", Map: "map(*)", Array: "array(*)"}


def is_item(value: object) -> TypeGuard[Item]:
    return type(value) in ATOMIC_CLASSES or type(value) in NODE_CLASSES or type(value) in _FUNCTION_KINDS


def is_atomic(item: Item) -> TypeGuard[Atomic]:
    return type(item) in ATOMIC_CLASSES


def is_node(item: Item) -> TypeGuard[Node]:
    return type(item) in NODE_CLASSES


def type_name(item: Item) -> str:
    """The type of an item, for an error message."""
    if is_node(item):
        return f"{nodes.kind(item)}()"
    return _FUNCTION_KINDS.get(type(item)) or str(TYPE_OF_CLASS[type(item)])


def _leaves(array: Array) -> list[Item]:
    """The items within nested arrays. Arrays count towards the limit, since sharing lets a few hold any number."""
    leaves: list[Item] = []
    pending: list[Item] = [array]
    count = 0
    while pending:
        item = pending.pop()
        if isinstance(item, Array):
            count += sum(len(member) or 1 for member in item.members)
            check_items(count)
            for member in item.members:
                pending += member
        else:
            leaves.append(item)
    return leaves[::-1]


def atomize(items: Iterable[Item]) -> list[Atomic]:
    if type(items) is range:
        check_items(len(items))
    values: list[Atomic] = []
    for item in items:
        if is_atomic(item):
            values.append(item)
        elif is_node(item):
            values.append(nodes.typed_value(item))
        elif isinstance(item, Array):
            values += atomize(_leaves(item))
            check_items(len(values))
        else:
            raise XQueryError("FOTY0013", f"a {type_name(item)} cannot be atomized")
    return values


def atomize_optional(items: Sequence[Item], role: str = "an operand") -> Atomic | None:
    """Atomizes a sequence that must give at most one value."""
    values = atomize(items[:2] if isinstance(items, range) else items)
    if len(values) > 1:
        raise XQueryError("XPTY0004", f"{role} must be a single value, but is a sequence of several")
    return values[0] if values else None


def atomize_one(items: Sequence[Item], role: str = "an operand") -> Atomic:
    value = atomize_optional(items, role)
    if value is None:
        raise XQueryError("XPTY0004", f"{role} must be a single value, but is empty")
    return value


def string_value(item: Item) -> str:
    if is_atomic(item):
        return lexical(item)
    if is_node(item):
        return nodes.string_value(item)
    raise XQueryError("FOTY0014", f"a {type_name(item)} has no string value")


def item_boolean_value(item: Item | None) -> bool:
    """The effective boolean value of one item or none."""
    if item is None:
        return False
    if isinstance(item, (int, str, Decimal, float)):
        return bool(item) and item == item
    if is_node(item):
        return True
    raise XQueryError("FORG0006", f"a value of type {type_name(item)} is neither true nor false")


def effective_boolean_value(items: Sequence[Item]) -> bool:
    if not items:
        return False
    if len(items) == 1:
        return item_boolean_value(items[0])
    if is_node(items[0]):
        return True
    raise XQueryError("FORG0006", "a sequence of several items that starts with no node is neither true nor false")
