"""Value and general comparisons (XQuery 3.1, 3.7), and the keys by which values are sorted and grouped."""

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any, NamedTuple, TypeAlias

from dqlang.errors import XQueryError
from dqlang.limits import MAX_ITEMS, check_items, interruptible
from dqlang.xdm.atomic import ATOMIC_TYPES, NUMERIC_CLASSES, TYPE_OF_CLASS, Atomic, Binary, Untyped, type_of
from dqlang.xdm.casting import NumberParser, cast, parse_double
from dqlang.xdm.collations import CODEPOINT, Collation
from dqlang.xdm.numbers import Float, as_double, as_float
from dqlang.xdm.temporal import Date, DateTime, DayTimeDuration, Duration, Moment, Time, YearMonthDuration

SortKey: TypeAlias = Any  # A string, number or bytes; the keys of one call compare with each other.
_Key: TypeAlias = Callable[[Any], SortKey]

_TESTS: dict[str, Callable[[SortKey, SortKey], bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
GENERAL_OPERATORS = {"=": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
"""The value comparison behind each general one."""
_FEW_PAIRS = 6  # Up to here, comparing each pair is quicker than making keys.


def _itself(value: Atomic) -> Atomic:
    return value


def _family(kind: type) -> str:
    """Returns a value's family. Values of one family can be tested for equality."""
    if issubclass(kind, str):
        return "string"
    return "numeric" if kind in NUMERIC_CLASSES else TYPE_OF_CLASS[kind].primitive.name


def _promotion(classes: frozenset[type]) -> _Key:
    return as_double if float in classes else as_float if Float in classes else _itself


@cache
def _common_key(classes: frozenset[type], ordered: bool) -> _Key | None:
    """Returns the key under which Python compares these classes as XQuery does; None if they are incomparable."""
    if len({_family(kind) for kind in classes}) != 1:
        return None
    kind = next(iter(classes))
    if kind in NUMERIC_CLASSES:
        return _promotion(classes) if len(classes) > 1 else _itself
    if issubclass(kind, (str, bool)):
        return _itself
    if issubclass(kind, (DateTime, Date, Time) if ordered else Moment):
        return operator.attrgetter("instant")
    if issubclass(kind, Binary):
        return operator.attrgetter("octets")
    if classes == {YearMonthDuration}:
        return operator.attrgetter("months")
    if classes == {DayTimeDuration}:
        return operator.attrgetter("nanoseconds")
    return None if ordered else _itself


def _pair_key(name: str, left: Atomic, right: Atomic) -> _Key:
    key = _common_key(frozenset((type(left), type(right))), name not in ("eq", "ne"))
    if key is None:
        raise XQueryError("XPTY0004", f"{type_of(left)} and {type_of(right)} cannot be compared with {name}")
    return key


def _value_comparison(name: str) -> Callable[..., bool]:
    test = _TESTS[name]
    keys: dict[tuple[type, type], _Key] = {}

    def compare(left: Atomic, right: Atomic, collation: Collation = CODEPOINT) -> bool:
        classes = type(left), type(right)
        key = keys.get(classes)
        if key is None:
            key = keys[classes] = _pair_key(name, left, right)
        if collation is not CODEPOINT and isinstance(left, str) and isinstance(right, str):
            return test(collation.key(left), collation.key(right))
        return test(left, right) if key is _itself else test(key(left), key(right))

    return compare


VALUE_COMPARISONS = {name: _value_comparison(name) for name in _TESTS}
"""By operator, such as `eq`. Each takes two atomic values, and optionally a collation."""
equal, less = VALUE_COMPARISONS["eq"], VALUE_COMPARISONS["lt"]


class UntypedCasts(NamedTuple):
    """The context in which a general comparison casts an untyped value to the type of the other side."""

    namespaces: Mapping[str, str] | None = None
    parse_number: NumberParser = parse_double


_STANDARD = UntypedCasts()


def _cast_like(value: Untyped, other: Atomic, casts: UntypedCasts) -> Atomic:
    if type(other) in NUMERIC_CLASSES:
        return casts.parse_number(value)
    if isinstance(other, str):
        return cast(value, type_of(other)) if type_of(other) is ATOMIC_TYPES["anyURI"] else value
    return cast(value, type_of(other) if isinstance(other, Duration) else type_of(other).primitive, casts.namespaces)


def general_compare_values(
    symbol: str,
    left: Atomic,
    right: Atomic,
    collation: Collation = CODEPOINT,
    casts: UntypedCasts = _STANDARD,
) -> bool:
    """A general comparison, such as `<=`, of two single values."""
    if type(left) is Untyped:
        left = _cast_like(left, right, casts)
    elif type(right) is Untyped:
        right = _cast_like(right, left, casts)
    return VALUE_COMPARISONS[GENERAL_OPERATORS[symbol]](left, right, collation)


def general_compare(
    symbol: str,
    left: Sequence[Atomic],
    right: Sequence[Atomic],
    collation: Collation = CODEPOINT,
    casts: UntypedCasts = _STANDARD,
) -> bool:
    """A general comparison of two atomized sequences, in linear time."""
    if len(left) * len(right) <= _FEW_PAIRS:
        return _compare_pairs(symbol, left, right, collation, casts)
    try:
        return any(
            _any_pair(symbol, *_uniform_keys(*sides, GENERAL_OPERATORS[symbol], collation))
            for first, second in product(_by_class(left), _by_class(right))
            for sides in product(_cast_all(first, second[0], casts), _cast_all(second, first[0], casts))
        )
    except XQueryError:
        if len(left) * len(right) > MAX_ITEMS:
            raise
        # As with few values, a pair that comes before the faulty one may settle it.
        return _compare_pairs(symbol, left, right, collation, casts)


def _compare_pairs(
    symbol: str,
    left: Sequence[Atomic],
    right: Sequence[Atomic],
    collation: Collation,
    casts: UntypedCasts,
) -> bool:
    for first in left if right else ():
        for second in right:
            if general_compare_values(symbol, first, second, collation, casts):
                return True
    return False


def _classes(values: Sequence[Atomic]) -> frozenset[type]:
    return frozenset((int,) if isinstance(values, range) else map(type, values))


def _by_class(values: Sequence[Atomic]) -> list[Sequence[Atomic]]:
    if len(_classes(values)) == 1:
        return [values]
    return [[value for value in values if type(value) is kind] for kind in dict.fromkeys(map(type, values))]


def _uniform_keys(
    left: Sequence[Atomic],
    right: Sequence[Atomic],
    name: str,
    collation: Collation,
) -> tuple[Sequence[SortKey], Sequence[SortKey]]:
    """Keys for two sides that each hold one class of values."""
    key = _pair_key(name, left[0], right[0])
    if isinstance(left[0], str) and collation is not CODEPOINT:
        key = collation.key
    return (left, right) if key is _itself else (_keys(key, left), _keys(key, right))


def _cast_all(values: Sequence[Atomic], other: Atomic, casts: UntypedCasts) -> list[Sequence[Atomic]]:
    """Groups the results by class, since untyped text may give both decimals and doubles."""
    if not isinstance(values[0], Untyped) or type(other) in (str, Untyped):
        return [values]
    return _by_class([_cast_like(value, other, casts) for value in values if isinstance(value, Untyped)])


def _keys(key: _Key, values: Sequence[Atomic]) -> Sequence[SortKey]:
    if isinstance(values, range) and key is as_double and max(abs(values[0]), abs(values[-1])) < 2**53:
        return values
    check_items(len(values))
    return list(map(key, values))


def _any_pair(symbol: str, left: Sequence[SortKey], right: Sequence[SortKey]) -> bool:
    if symbol == "!=":
        return any(key != right[0] for key in left) or any(key != left[0] for key in right)
    if symbol == "=":
        return _intersect(right, left) if isinstance(left, range) else _intersect(left, right)
    lower, upper = map(_extremes, (left, right) if symbol in ("<", "<=") else (right, left))
    test = _TESTS["le" if "=" in symbol else "lt"]
    return bool(lower and upper) and test(min(interruptible(lower)), max(interruptible(upper)))


def _intersect(left: Sequence[SortKey], right: Sequence[SortKey]) -> bool:
    if not isinstance(right, range):
        return not {key for key in right if key == key}.isdisjoint(interruptible(left))
    lowest, highest = sorted(_extremes(right))
    if isinstance(left, range):
        return bool(lowest <= max(_extremes(left)) and min(_extremes(left)) <= highest)
    return any(lowest <= key <= highest and key == int(key) for key in left)


def _extremes(keys: Sequence[SortKey]) -> Sequence[SortKey]:
    """The keys that can be the least or the greatest."""
    return (keys[0], keys[-1]) if isinstance(keys, range) else [key for key in keys if key == key]


def same_value(left: Atomic, right: Atomic, collation: Collation = CODEPOINT) -> bool:
    """Equality as in fn:deep-equal and `switch`: NaN equals NaN, and values that cannot be compared differ."""
    if _common_key(frozenset((type(left), type(right))), False) is None:
        return False
    return equal(left, right, collation) or (left != left and right != right)


def equality_keys(values: Sequence[Atomic | None], collation: Collation = CODEPOINT) -> list[Hashable]:
    """A key for each value, equal where `same_value` holds, with all numbers promoted to one type. None stays None."""
    promote = _promotion(frozenset(map(type, values)))

    def key(value: Atomic | None) -> Hashable:
        if isinstance(value, str):
            return value if collation is CODEPOINT else collation.key(value)
        if type(value) in NUMERIC_CLASSES:
            number: Hashable = promote(value) if value == value else ("NaN",)
            return number
        return (value,) if isinstance(value, bool) else value

    return list(map(key, values))


def order_key(values: Sequence[Atomic], collation: Collation = CODEPOINT) -> Callable[[Atomic], SortKey] | None:
    """The key that puts these values in order, NaN apart; None if they have no common order."""
    if values and all(issubclass(kind, str) for kind in _classes(values)) and collation is not CODEPOINT:
        key: _Key = collation.key
        return key
    return _common_key(_classes(values), True) if values else _itself


def sort_keys(
    values: Sequence[Atomic | None], collation: Collation = CODEPOINT, *, empty_greatest: bool = False
) -> list[SortKey]:
    """A key for each value of an `order by` column. None is the empty sequence, and NaN sorts next to it."""
    present = [value for value in values if value is not None]
    key = order_key(present, collation)
    if key is None:
        if len(present) > 1:
            types = " and ".join(sorted({str(type_of(value)) for value in present}))
            raise XQueryError("XPTY0004", f"values of type {types} cannot be put in order")
        key = _itself
    if len(present) == len(values) and all(value == value for value in present):
        return list(map(key, present))
    sign = 1 if empty_greatest else -1
    return [(2 * sign,) if value is None else (sign,) if value != value else (0, key(value)) for value in values]
