"""Sequence types at run time: matching (XQuery 3.1, 2.5.5), subtyping (2.5.6) and function conversion (3.1.5.2)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from dqlang.errors import XQueryError
from dqlang.xdm import nodes
from dqlang.xdm.atomic import (
    ANY_ATOMIC,
    ATOMIC_TYPES,
    NUMERIC_CLASSES,
    AnyURI,
    Atomic,
    Float,
    QName,
    SimpleType,
    Untyped,
)
from dqlang.xdm.casting import caster
from dqlang.xdm.items import Array, Function, FunctionItem, Item, Map, atomize, is_node, type_name

# No node is validated, so these are all the types that one can have.
_ANNOTATIONS = {
    "element": ("untyped", "anyType"),
    "attribute": ("untypedAtomic", "anyAtomicType", "anySimpleType", "anyType"),
}
_CARDINALITIES = {"": {1}, "?": {0, 1}, "+": {1, 2}, "*": {0, 1, 2}}  # 2 stands for several.


@dataclass(frozen=True, slots=True)
class AnyItemType:
    """The item type `item()`."""

    def matches(self, item: Item) -> bool:
        return True

    def __str__(self) -> str:
        return "item()"


@dataclass(frozen=True, slots=True)
class NodeType:
    """A kind test. None leaves a part open: `NodeType()` is `node()`.

    `annotation` is the local name of a type in the xs namespace; `element` is the test within `document-node()`.
    """

    kind: nodes.Kind | None = None
    name: QName | None = None
    annotation: str | None = None
    element: "NodeType | None" = None

    def matches(self, item: Item) -> bool:
        if not is_node(item):
            return False
        if self.kind is None:
            return True
        if nodes.kind(item) != self.kind or (self.name is not None and nodes.node_name(item) != self.name):
            return False
        if self.element is not None and isinstance(item, nodes.Document):
            element = item.element
            return element is not None and self.element.matches(element)
        return self.annotation is None or self.annotation in _ANNOTATIONS[self.kind]

    def __str__(self) -> str:
        inner = f"{self.name or '*'}, xs:{self.annotation}" if self.annotation else self.name or self.element or ""
        return f"{self.kind or 'node'}({inner})"


@dataclass(frozen=True, slots=True)
class FunctionType:
    """A function test, or the signature of a function. `FunctionType()` is `function(*)`."""

    parameters: "tuple[ValueType, ...] | None" = None
    result: "ValueType | None" = None

    def matches(self, item: Item) -> bool:
        if isinstance(item, Function):
            return is_item_subtype(signature_of(item), self)
        if not isinstance(item, (Map, Array)):
            return False
        if self.parameters is None or self.result is None:
            return True
        if isinstance(item, Map):
            key, results = ANY_ATOMIC, [[], *(value for _, value in item.entries.values())]
        else:
            key, results = ATOMIC_TYPES["integer"], list(item.members)
        takes_key = len(self.parameters) == 1 and is_subtype(self.parameters[0], ValueType(key))
        return takes_key and all(map(self.result.matches, results))

    def __str__(self) -> str:
        if self.parameters is None:
            return "function(*)"
        return f"function({', '.join(map(str, self.parameters))}) as {self.result}"


@dataclass(frozen=True, slots=True)
class MapType:
    """A map test. `MapType()` is `map(*)`."""

    key: SimpleType = ANY_ATOMIC
    value: "ValueType | None" = None

    def matches(self, item: Item) -> bool:
        return isinstance(item, Map) and (
            self.value is None
            or all(self.key.matches(key) and self.value.matches(value) for key, value in item.entries.values())
        )

    def __str__(self) -> str:
        return f"map({self.key}, {self.value})" if self.value else "map(*)"


@dataclass(frozen=True, slots=True)
class ArrayType:
    """An array test. `ArrayType()` is `array(*)`."""

    member: "ValueType | None" = None

    def matches(self, item: Item) -> bool:
        return isinstance(item, Array) and (self.member is None or all(map(self.member.matches, item.members)))

    def __str__(self) -> str:
        return f"array({self.member or '*'})"


ItemType: TypeAlias = AnyItemType | SimpleType | NodeType | FunctionType | MapType | ArrayType


@dataclass(frozen=True, slots=True)
class ValueType:
    """A sequence type at run time. `item` is None in `empty-sequence()`; `occurrence` is "", "?", "*" or "+"."""

    item: ItemType | None
    occurrence: str = ""

    @property
    def cardinalities(self) -> set[int]:
        """The lengths that a value can have, with 2 for every greater one."""
        if self.item is None:
            return {0}
        allowed = _CARDINALITIES[self.occurrence]
        return allowed & {0} if self.item is ATOMIC_TYPES["error"] else allowed

    def matches(self, items: Sequence[Item]) -> bool:
        """`instance of`."""
        if not items:
            return self.item is None or self.occurrence in ("?", "*")
        if self.item is None:
            return False
        if len(items) == 1:
            return self.item.matches(items[0])
        if self.occurrence in ("", "?"):
            return False
        return isinstance(self.item, AnyItemType) or all(map(self.item.matches, _sample(items)))

    def __str__(self) -> str:
        return "empty-sequence()" if self.item is None else f"{self.item}{self.occurrence}"


ANY_ITEM = AnyItemType()
ANYTHING = ValueType(ANY_ITEM, "*")


def _sample(items: Sequence[Item]) -> Sequence[Item]:
    """Enough of a sequence to show every type in it."""
    return items[:2] if isinstance(items, range) else items


def is_subtype(narrow: ValueType, wide: ValueType) -> bool:
    if not narrow.cardinalities <= wide.cardinalities:
        return False
    return narrow.item is None or wide.item is None or is_item_subtype(narrow.item, wide.item)


def is_item_subtype(narrow: ItemType, wide: ItemType) -> bool:
    if narrow is ATOMIC_TYPES["error"]:
        return True
    match narrow, wide:
        case _, AnyItemType():
            return True
        case SimpleType() as first, SimpleType() as second:
            return first.derives_from(second)
        case NodeType() as node, NodeType() as other_node:
            return _is_node_subtype(node, other_node)
        case MapType(key, value), MapType(other_key, other_value):
            return key.derives_from(other_key) and is_subtype(value or ANYTHING, other_value or ANYTHING)
        case ArrayType(member), ArrayType(other_member):
            return is_subtype(member or ANYTHING, other_member or ANYTHING)
        case FunctionType() | MapType() | ArrayType() as callable_type, FunctionType() as function:
            return _is_function_subtype(_as_function(callable_type), function)
    return False


def _is_node_subtype(narrow: NodeType, wide: NodeType) -> bool:
    if wide.kind not in (None, narrow.kind) or wide.name not in (None, narrow.name):
        return False
    if wide.element is not None:
        return narrow.element is not None and _is_node_subtype(narrow.element, wide.element)
    if wide.annotation in (None, "anyType", narrow.annotation):
        return True
    first, second = ATOMIC_TYPES.get(narrow.annotation or ""), ATOMIC_TYPES.get(wide.annotation or "")
    return first is not None and (
        wide.annotation == "anySimpleType" or (second is not None and first.derives_from(second))
    )


def _as_function(narrow: FunctionType | MapType | ArrayType) -> FunctionType:
    if isinstance(narrow, MapType):
        value = narrow.value or ANYTHING
        optional = ValueType(value.item, "*" if value.occurrence in ("*", "+") else "?")
        return FunctionType((ValueType(ANY_ATOMIC),), optional)
    if isinstance(narrow, ArrayType):
        return FunctionType((ValueType(ATOMIC_TYPES["integer"]),), narrow.member or ANYTHING)
    return narrow


def _is_function_subtype(narrow: FunctionType, wide: FunctionType) -> bool:
    if wide.parameters is None:
        return True
    return (
        narrow.parameters is not None
        and len(narrow.parameters) == len(wide.parameters)
        and all(map(is_subtype, wide.parameters, narrow.parameters))
        and is_subtype(narrow.result or ANYTHING, wide.result or ANYTHING)
    )


def check(items: Sequence[Item], expected: ValueType, role: str, code: str = "XPTY0004") -> Sequence[Item]:
    """Gives back `items` if they match, as for a typed variable or `treat as`. `role` names them in the error."""
    if expected.matches(items):
        return items
    wrong = next((item for item in _sample(items) if expected.item is None or not expected.item.matches(item)), None)
    found = type_name(wrong) if wrong is not None else f"a sequence of {len(items)} items" if items else "empty"
    raise XQueryError(code, f"{role} must be {expected}, but is {found}")


def convert(items: Sequence[Item], expected: ValueType, role: str) -> Sequence[Item]:
    """Applies the function conversion rules. `role` names the value in an error, as in "argument 1 of fn:abs"."""
    wanted = expected.item
    if isinstance(wanted, AnyItemType) and (len(items) == 1 or expected.occurrence == "*"):
        return items
    if isinstance(wanted, SimpleType):
        if not wanted.classes.issuperset(map(type, _sample(items))):
            items = [promote(value, wanted) for value in atomize(items)]
    elif isinstance(wanted, FunctionType) and wanted.parameters is not None:
        items = [
            _coerce(item, wanted, role) if isinstance(item, (Function, Map, Array)) else item for item in _sample(items)
        ]
    return check(items, expected, role)


def promote(value: Atomic, wanted: SimpleType) -> Atomic:
    """Casts an untyped value, and promotes a number or URI. Any other comes back as it is, matching or not."""
    kind, target = type(value), wanted.value_class
    if kind in wanted.classes:
        return value
    if kind is Untyped:
        if wanted.name in ("QName", "NOTATION"):
            raise XQueryError("XPTY0117", f"an untyped value cannot be converted to {wanted}")
    elif kind in NUMERIC_CLASSES:
        if not (target is float or (target is Float and kind is not float)):
            return value
    elif not (kind is AnyURI and target is str):
        return value
    return caster(wanted)(value)


def signature_of(function: FunctionItem) -> FunctionType:
    """Returns the signature of a function item. Without one, every type is `item()*`."""
    declared = function.signature if isinstance(function, Function) else None
    return declared if isinstance(declared, FunctionType) else FunctionType((ANYTHING,) * function.arity, ANYTHING)


def _coerce(function: FunctionItem, wanted: FunctionType, role: str) -> Function:
    """Function coercion (3.1.5.3): the types are checked when the function is called."""
    parameters, result = wanted.parameters or (), wanted.result or ANYTHING
    if function.arity != len(parameters):
        raise XQueryError("XPTY0004", f"{role} must be a function of arity {len(parameters)}, not {function.arity}")
    if isinstance(function, Function) and function.signature == wanted:
        return function
    call = function.call
    checked = [(index, parameter) for index, parameter in enumerate(parameters) if parameter != ANYTHING]
    argument_role, result_role = f"an argument for {role}", f"the result of {role}"

    def coerced(*arguments: Sequence[Item]) -> Sequence[Item]:
        converted = list(arguments)
        for index, parameter in checked:
            converted[index] = convert(arguments[index], parameter, argument_role)
        return convert(call(*converted), result, result_role)

    return Function(coerced, function.arity, function.name, wanted)


@cache
def parse_type(text: str) -> ValueType:
    """Reads a type in the signature of a built-in function. Names within kind tests are not kept."""
    return _read_type(re.findall(r"[\w:-]+|\S", text)[::-1])


def _read_type(tokens: list[str]) -> ValueType:
    """Takes one type off `tokens`, a stack."""
    item = _read_item_type(tokens)
    return ValueType(item, tokens.pop() if tokens and tokens[-1] in _CARDINALITIES else "")


def _read_item_type(tokens: list[str]) -> ItemType | None:
    word = tokens.pop()
    if word == "(":
        return _read_list(tokens)[0].item
    if not tokens or tokens[-1] != "(":
        return ATOMIC_TYPES[word.removeprefix("xs:")]
    tokens.pop()
    if word not in ("function", "map", "array", "document-node") or tokens[-1] == "*":
        while tokens.pop() != ")":
            pass
        return _OPEN_TYPES[word]
    inner = _read_list(tokens)
    if word == "function":
        tokens.pop()
        return FunctionType(inner, _read_type(tokens))
    first = inner[0].item if inner else None
    if word == "map":
        return MapType(first if isinstance(first, SimpleType) else ANY_ATOMIC, inner[1])
    if word == "array":
        return ArrayType(inner[0])
    return NodeType("document-node", element=first if isinstance(first, NodeType) else None)


def _read_list(tokens: list[str]) -> tuple[ValueType, ...]:
    """Takes types up to and with the closing parenthesis."""
    types = []
    while tokens[-1] != ")":
        types.append(_read_type(tokens))
        if tokens[-1] == ",":
            tokens.pop()
    tokens.pop()
    return tuple(types)


_OPEN_TYPES: dict[str, ItemType | None] = {
    "empty-sequence": None,
    "item": ANY_ITEM,
    "node": NodeType(),
    "function": FunctionType(),
    "map": MapType(),
    "array": ArrayType(),
    **{kind: NodeType(kind) for kind in nodes.KINDS.values()},
}
