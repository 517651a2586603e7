"""Casts of sequences, and the constructor functions."""

from collections.abc import Mapping, Sequence

from dqlang.context import StaticContext
from dqlang.xdm import casting
from dqlang.xdm.atomic import ATOMIC_TYPES, XS, Atomic, QName, SimpleType

ABSTRACT = ("anyAtomicType", "anySimpleType", "NOTATION")
CONSTRUCTORS = tuple(name for name in (*ATOMIC_TYPES, *casting.LIST_TYPES) if name not in ABSTRACT)


def is_constructor(name: QName, arity: int) -> bool:
    return name.uri == XS and arity == 1 and name.local in CONSTRUCTORS


def to_list(value: Atomic | None, item_type: SimpleType) -> list[Atomic]:
    return [] if value is None else casting.cast_to_list(value, item_type)


def constructed(name: str, static: StaticContext, value: Atomic | None) -> list[Atomic]:
    if name in casting.LIST_TYPES:
        return to_list(value, casting.LIST_TYPES[name])
    return [] if value is None else [casting.cast(value, static.cast_target(ATOMIC_TYPES[name]), static.namespaces)]


def castable(
    values: Sequence[Atomic], target: SimpleType, is_list: bool, is_optional: bool, namespaces: Mapping[str, str]
) -> bool:
    if len(values) != 1:
        return is_optional and not values
    return casting.castable(values[0], target, namespaces, as_list=is_list)
