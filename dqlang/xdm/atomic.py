"""Atomic values and the hierarchy of their types. A value's Python class is its type."""

import base64
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, TypeAlias

from dqlang.xdm.numbers import Float, Numeric, decimal_text, double_text, integer_text
from dqlang.xdm.temporal import (
    Date,
    DateTime,
    DateTimeStamp,
    DayTimeDuration,
    Duration,
    GDay,
    GMonth,
    GMonthDay,
    GYear,
    GYearMonth,
    Moment,
    Time,
    YearMonthDuration,
)

__all__ = [
    "ANY_ATOMIC",
    "ATOMIC_CLASSES",
    "ATOMIC_TYPES",
    "EXACT_NUMERIC",
    "NUMERIC_CLASSES",
    "STRING_CLASSES",
    "TYPE_OF_CLASS",
    "XS",
    "AnyURI",
    "Atomic",
    "Base64Binary",
    "Binary",
    "Date",
    "DateTime",
    "DayTimeDuration",
    "Duration",
    "Float",
    "HexBinary",
    "Moment",
    "Numeric",
    "QName",
    "SimpleType",
    "Time",
    "Untyped",
    "YearMonthDuration",
    "lexical",
    "same_key",
    "type_of",
]

XS = "http://www.w3.org/2001/XMLSchema"


class Untyped(str):
    """An xs:untypedAtomic."""

    __slots__ = ()


class AnyURI(str):
    """An xs:anyURI."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class QName:
    """An xs:QName. No namespace and no prefix are both the empty string."""

    uri: str
    local: str
    prefix: str = field(default="", compare=False)

    def __str__(self) -> str:
        return f"{self.prefix}:{self.local}" if self.prefix else self.local

    @property
    def clark(self) -> str:
        """The name as lxml spells it."""
        return f"{{{self.uri}}}{self.local}" if self.uri else self.local


@dataclass(frozen=True, slots=True)
class Binary:
    """A value of a binary type."""

    octets: bytes


class HexBinary(Binary):
    """An xs:hexBinary."""

    __slots__ = ()

    def __str__(self) -> str:
        return self.octets.hex().upper()


class Base64Binary(Binary):
    """An xs:base64Binary."""

    __slots__ = ()

    def __str__(self) -> str:
        return base64.b64encode(self.octets).decode()


Atomic: TypeAlias = str | bool | int | Decimal | float | QName | Moment | Duration | Binary


class SimpleType:
    """A built-in atomic or union type, by its local name. There is one object for each, and `EXACT_NUMERIC`.

    `value_class` is the class of the values of just this type, None if it is abstract or a union. A value is an
    instance of the type if its class is in `classes`.
    """

    __slots__ = ("classes", "name", "parent", "primitive", "value_class")

    def __init__(self, name: str, parent: "SimpleType | None", value_class: type | None) -> None:
        self.name = name
        self.parent = parent
        self.value_class = value_class
        self.primitive: SimpleType = parent.primitive if parent and parent.parent else self
        self.classes: set[type] = set()

    def matches(self, item: object) -> bool:
        return type(item) in self.classes

    def derives_from(self, other: "SimpleType") -> bool:
        """Whether this type is a subtype of `other`, is `other` itself, or is a member of the union `other`."""
        if self.name == "NOTATION":  # It has no values, yet is no subtype of everything.
            return other in (self, ANY_ATOMIC)
        return self.classes <= other.classes

    def __repr__(self) -> str:
        return f"xs:{self.name}"


ANY_ATOMIC = SimpleType("anyAtomicType", None, None)
ATOMIC_TYPES = {ANY_ATOMIC.name: ANY_ATOMIC}
TYPE_OF_CLASS: dict[type, SimpleType] = {}


def _define(name: str, value_class: type | None, parent: str = "anyAtomicType") -> None:
    ancestor: SimpleType | None
    ancestor = ATOMIC_TYPES[name] = SimpleType(name, ATOMIC_TYPES[parent], value_class)
    if value_class is not None:
        TYPE_OF_CLASS[value_class] = ancestor
        while ancestor:
            ancestor.classes.add(value_class)
            ancestor = ancestor.parent


def _restrict(base: type, parent: str, *chain: str) -> None:
    """Defines types that each restrict the one before, with a subclass of `base` for their values."""
    for name in chain:
        _define(name, type(name, (base,), {"__slots__": ()}), parent)
        parent = name


_define("untypedAtomic", Untyped)
_define("string", str)
_restrict(str, "string", "normalizedString", "token", "Name", "NCName", "ID")
_restrict(str, "token", "language")
_restrict(str, "token", "NMTOKEN")
_restrict(str, "NCName", "IDREF")
_restrict(str, "NCName", "ENTITY")
_define("anyURI", AnyURI)
_define("boolean", bool)
_define("double", float)
_define("float", Float)
_define("decimal", Decimal)
_define("integer", int, "decimal")
_restrict(int, "integer", "long", "int", "short", "byte")
_restrict(int, "integer", "nonPositiveInteger", "negativeInteger")
_restrict(int, "integer", "nonNegativeInteger", "unsignedLong", "unsignedInt", "unsignedShort", "unsignedByte")
_restrict(int, "nonNegativeInteger", "positiveInteger")
_define("duration", Duration)
_define("yearMonthDuration", YearMonthDuration, "duration")
_define("dayTimeDuration", DayTimeDuration, "duration")
_define("dateTime", DateTime)
_define("dateTimeStamp", DateTimeStamp, "dateTime")
_define("date", Date)
_define("time", Time)
_define("gYearMonth", GYearMonth)
_define("gYear", GYear)
_define("gMonthDay", GMonthDay)
_define("gMonth", GMonth)
_define("gDay", GDay)
_define("hexBinary", HexBinary)
_define("base64Binary", Base64Binary)
_define("QName", QName)
_define("NOTATION", None)
_define("error", None)
_define("numeric", None)
ATOMIC_TYPES["numeric"].classes.update(ATOMIC_TYPES["decimal"].classes, (float, Float))
EXACT_NUMERIC = SimpleType("numeric", ANY_ATOMIC, None)
"""xs:numeric where untyped numbers are decimals. It has the same values, but text is cast to it by `parse_exact`."""
EXACT_NUMERIC.classes = ATOMIC_TYPES["numeric"].classes

ATOMIC_CLASSES = frozenset(ANY_ATOMIC.classes)
NUMERIC_CLASSES = frozenset(ATOMIC_TYPES["numeric"].classes)
STRING_CLASSES = frozenset(ATOMIC_TYPES["string"].classes)


def type_of(value: Atomic) -> SimpleType:
    return TYPE_OF_CLASS[type(value)]


_LEXICAL: dict[type, Callable[[Any], str]] = {
    **dict.fromkeys(ATOMIC_CLASSES, str),
    **dict.fromkeys(ATOMIC_TYPES["integer"].classes, integer_text),
    Decimal: decimal_text,
    float: double_text,
    Float: double_text,
    bool: {True: "true", False: "false"}.__getitem__,
}


def lexical(value: Atomic) -> str:
    """The value cast to xs:string."""
    return _LEXICAL[type(value)](value)


def same_key(value: Atomic) -> Hashable:
    """Returns a hash key that is equal for two values just when they are the same key of a map (op:same-key).

    A string or a number is its own key.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return (value,)
    if isinstance(value, Moment):
        return (value, value.timezone is None)
    return value if value == value else ("NaN",)


def excerpt(value: Atomic, length: int = 60) -> str:
    """Returns a value's text, cut short enough for an error message."""
    text = lexical(value)
    return text if len(text) <= length else text[:length] + "..."
