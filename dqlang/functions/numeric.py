"""Functions on numbers (Functions and Operators 4.4 and 4.5). The result has the argument's primitive type."""

import math
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_DOWN, ROUND_HALF_EVEN, ROUND_HALF_UP, Decimal

from dqlang.errors import XQueryError
from dqlang.functions.registry import function
from dqlang.functions.traits import Passes
from dqlang.xdm.atomic import Atomic
from dqlang.xdm.casting import to_double
from dqlang.xdm.numbers import MAX_DIGITS, ROUNDING, Float, Numeric, single

_UNITS = {places: Decimal(f"1E{-places}") for places in range(20)}


def _nearest_upwards(value: float) -> int:
    below = math.floor(value)
    return below + (value - below >= 0.5)


_TO_INTEGER: dict[str, Callable[[float], int]] = {
    ROUND_CEILING: math.ceil,
    ROUND_FLOOR: math.floor,
    ROUND_HALF_EVEN: round,
    ROUND_HALF_UP: _nearest_upwards,  # fn:round asks for this mode above zero,
    ROUND_HALF_DOWN: _nearest_upwards,  # and for this one below.
}


def round_to_places(value: Decimal, places: int, rounding: str) -> Decimal:
    unit = _UNITS.get(places)
    if unit is None:
        if places >= -int(value.as_tuple().exponent):
            return value
        unit = Decimal(f"1E{min(-places, 2 * MAX_DIGITS)}")
    return value.quantize(unit, rounding, ROUNDING)


def round_decimal(value: Decimal, places: int = 0) -> Decimal:
    """fn:round of an xs:decimal: a half goes towards positive infinity."""
    return round_to_places(value, places, ROUND_HALF_DOWN if value.is_signed() else ROUND_HALF_UP)


def _rounded(value: Numeric, places: int, rounding: str) -> Numeric:
    if isinstance(value, Decimal):
        return round_to_places(value, places, rounding)
    if isinstance(value, int):
        return int(value if places >= 0 else round_to_places(Decimal(value), places, rounding))
    if not math.isfinite(value):
        return value
    if places:
        result = float(round_to_places(Decimal(value), places, rounding))
    else:
        result = math.copysign(_TO_INTEGER[rounding](value), value)
    return single(result) if type(value) is Float else result


@function("fn:round", "xs:numeric?", returns="xs:numeric?", passes=Passes.NUMBER_TYPE)
@function("fn:round", "xs:numeric?", "xs:integer", returns="xs:numeric?", passes=Passes.NUMBER_TYPE)
def round_half_up(value: Numeric | None, places: int = 0) -> Numeric | None:
    if isinstance(value, Decimal):
        return round_decimal(value, places)
    if value is None:
        return None
    return _rounded(value, places, ROUND_HALF_DOWN if value < 0 else ROUND_HALF_UP)


@function("fn:round-half-to-even", "xs:numeric?", returns="xs:numeric?", passes=Passes.NUMBER_TYPE)
@function("fn:round-half-to-even", "xs:numeric?", "xs:integer", returns="xs:numeric?", passes=Passes.NUMBER_TYPE)
def round_half_to_even(value: Numeric | None, places: int = 0) -> Numeric | None:
    return None if value is None else _rounded(value, places, ROUND_HALF_EVEN)


@function("fn:ceiling", "xs:numeric?", returns="xs:numeric?", passes=Passes.NUMBER_TYPE)
def ceiling(value: Numeric | None) -> Numeric | None:
    return None if value is None else _rounded(value, 0, ROUND_CEILING)


@function("fn:floor", "xs:numeric?", returns="xs:numeric?", passes=Passes.NUMBER_TYPE)
def floor(value: Numeric | None) -> Numeric | None:
    return None if value is None else _rounded(value, 0, ROUND_FLOOR)


@function("fn:abs", "xs:numeric?", returns="xs:numeric?", passes=Passes.NUMBER_TYPE)
def absolute(value: Numeric | None) -> Numeric | None:
    if value is None:
        return None
    if isinstance(value, Decimal):
        return value.copy_abs()
    return Float(abs(value)) if type(value) is Float else abs(value)


@function("fn:number", "xs:anyAtomicType?", returns="xs:double", context="item")
def number(value: Atomic | None) -> float:
    try:
        return math.nan if value is None else to_double(value)
    except XQueryError:
        return math.nan
