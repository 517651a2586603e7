"""fn:sum, fn:avg, fn:min and fn:max (Functions and Operators 14.4)."""

import operator
from collections.abc import Iterable, Sequence
from decimal import Decimal, DecimalException
from functools import partial, reduce
from typing import cast

from dqlang.context import StaticContext
from dqlang.errors import XQueryError
from dqlang.functions.registry import function
from dqlang.functions.traits import Passes
from dqlang.limits import interruptible
from dqlang.xdm import arithmetic
from dqlang.xdm.atomic import NUMERIC_CLASSES, TYPE_OF_CLASS, AnyURI, Atomic, Untyped
from dqlang.xdm.casting import to_double, to_float
from dqlang.xdm.comparison import order_key
from dqlang.xdm.numbers import EXACT, Float, too_large
from dqlang.xdm.temporal import DayTimeDuration, YearMonthDuration

_aggregate = partial(function, static=True, passes=Passes.NUMBER_TYPE, aggregate=True, parses_numbers=True)


def _typed(static: StaticContext, values: Sequence[Atomic]) -> tuple[Sequence[Atomic], set[type]]:
    """The values with the untyped ones made numbers, and their classes."""
    classes: set[type] = set(map(type, values))
    if Untyped not in classes:
        return values, classes
    values = untyped_as_numbers(static, values)
    return values, set(map(type, values))


def untyped_as_numbers(static: StaticContext, values: Sequence[Atomic]) -> list[Atomic]:
    parse = static.parse_number
    return [parse(value) if type(value) is Untyped else value for value in values]


def _unfit(classes: set[type], purpose: str) -> XQueryError:
    types = " and ".join(sorted(str(TYPE_OF_CLASS[kind]) for kind in classes))
    return XQueryError("FORG0006", f"values of type {types} have no {purpose}")


def sum_decimals(values: Iterable[int | Decimal]) -> int | Decimal:
    """fn:sum of values known to be of type xs:decimal."""
    remaining = iter(values)
    try:
        return reduce(EXACT.add, remaining, next(remaining, 0))
    except DecimalException:
        raise too_large() from None


@_aggregate("fn:sum", "xs:anyAtomicType*", returns="xs:anyAtomicType")
@_aggregate("fn:sum", "xs:anyAtomicType*", "xs:anyAtomicType?", returns="xs:anyAtomicType?")
def total(static: StaticContext, values: Sequence[Atomic], zero: Atomic | None = 0) -> Atomic | None:
    if not values:
        return zero
    if isinstance(values, range):
        return (values[0] + values[-1]) * len(values) // 2
    values, classes = _typed(static, values)
    if classes == {Decimal}:
        return sum_decimals(interruptible(cast("Sequence[Decimal]", values)))
    if classes == {int} or classes == {float}:
        return reduce(operator.add, interruptible(values))
    if classes <= NUMERIC_CLASSES or classes == {DayTimeDuration} or classes == {YearMonthDuration}:
        return reduce(arithmetic.add, values)
    raise _unfit(classes, "sum")


@_aggregate("fn:avg", "xs:anyAtomicType*", returns="xs:anyAtomicType?", passes=Passes.QUOTIENT_TYPE)
def average(static: StaticContext, values: Sequence[Atomic]) -> Atomic | None:
    summed = total(static, values, None)
    return None if summed is None else arithmetic.divide(summed, len(values))


def _extreme(
    static: StaticContext, values: Sequence[Atomic], collation_uri: str | None, greatest: bool
) -> Atomic | None:
    order = static.collation(collation_uri)
    if not values:
        return None
    values, classes = _typed(static, (values[0], values[-1]) if isinstance(values, range) else values)
    key = order_key(values, order)
    if key is None:
        raise _unfit(classes, "order")
    result = max(values, key=key) if greatest else min(values, key=key)
    if float in classes or Float in classes:
        result = next((value for value in values if value != value), result)
        return to_double(result) if float in classes else to_float(result)
    return str(result) if isinstance(result, AnyURI) and len(classes) > 1 else result


@_aggregate("fn:max", "xs:anyAtomicType*", returns="xs:anyAtomicType?")
@_aggregate("fn:max", "xs:anyAtomicType*", "xs:string", returns="xs:anyAtomicType?")
def maximum(static: StaticContext, values: Sequence[Atomic], collation_uri: str | None = None) -> Atomic | None:
    return _extreme(static, values, collation_uri, greatest=True)


@_aggregate("fn:min", "xs:anyAtomicType*", returns="xs:anyAtomicType?")
@_aggregate("fn:min", "xs:anyAtomicType*", "xs:string", returns="xs:anyAtomicType?")
def minimum(static: StaticContext, values: Sequence[Atomic], collation_uri: str | None = None) -> Atomic | None:
    return _extreme(static, values, collation_uri, greatest=False)
