"""The arithmetic operators (XQuery 3.1, 3.5).

`add`, `subtract`, `multiply`, `divide`, `integer_divide` and `modulo` take any two atomic values. The `*_decimals`,
`*_integers` and `*_doubles` functions are for operands of known type; an integer serves as a decimal.
"""

import decimal
import math
import operator
from collections.abc import Callable
from decimal import Decimal, DecimalException
from fractions import Fraction
from functools import cache, partial
from typing import Any, TypeAlias

from dqlang.errors import XQueryError
from dqlang.xdm.atomic import ATOMIC_TYPES, NUMERIC_CLASSES, TYPE_OF_CLASS, Atomic, Untyped, lexical, type_of
from dqlang.xdm.casting import NumberParser, parse_double, to_float
from dqlang.xdm.numbers import EXACT, MAX_BITS, ROUNDING, Float, Numeric, as_double, single, too_large
from dqlang.xdm.temporal import (
    Date,
    DateTime,
    DayTimeDuration,
    Duration,
    Moment,
    Time,
    YearMonthDuration,
    duration_overflow,
)

Exact: TypeAlias = int | Decimal
_Operation: TypeAlias = Callable[[Any, Any], Atomic]  # The tables below pair each with the classes that it takes.

DIVISION_DIGITS = 18
_INTEGERS = ATOMIC_TYPES["integer"].classes
_add, _subtract, _multiply = EXACT.add, EXACT.subtract, EXACT.multiply
_short_divide = decimal.Context(prec=DIVISION_DIGITS, Emax=EXACT.Emax, Emin=EXACT.Emin).divide


def _division_by_zero() -> XQueryError:
    return XQueryError("FOAR0001", "division by zero")


def add_decimals(left: Exact, right: Exact) -> Decimal:
    try:
        return _add(left, right)
    except DecimalException:
        raise too_large() from None


def subtract_decimals(left: Exact, right: Exact) -> Decimal:
    try:
        return _subtract(left, right)
    except DecimalException:
        raise too_large() from None


def multiply_decimals(left: Exact, right: Exact) -> Decimal:
    try:
        return _multiply(left, right)
    except DecimalException:
        raise too_large() from None


def divide_decimals(left: Exact, right: Exact) -> Decimal:
    """A quotient that does not end is rounded 18 places beyond those that `left` has more than `right`."""
    if not right:
        raise _division_by_zero()
    try:
        quotient = _short_divide(left, right)
        if ROUNDING.multiply(quotient, right) == left:
            return quotient
        places = DIVISION_DIGITS + max(0, _places(left) - _places(right))
        if quotient.adjusted() < -places:  # Only zero divides to zero.
            places = DIVISION_DIGITS - quotient.adjusted() - 1
        units, rest = EXACT.divmod(EXACT.scaleb(left, places), right)
        if _add(rest, rest).copy_abs() > EXACT.abs(right):
            units = _add(units, -1 if quotient < 0 else 1)
        return EXACT.scaleb(units, -places)
    except DecimalException:
        raise too_large() from None


def _places(value: Exact) -> int:
    """The position of the last digit that is not zero: 2 for 0.250, and -2 for 300."""
    return -int(EXACT.normalize(value).as_tuple().exponent)


def integer_divide_decimals(left: Exact, right: Exact) -> int:
    return int(_divide_with_rest(left, right)[0])


def modulo_decimals(left: Exact, right: Exact) -> Decimal:
    return _divide_with_rest(left, right)[1]


def _divide_with_rest(left: Exact, right: Exact) -> tuple[Decimal, Decimal]:
    if not right:
        raise _division_by_zero()
    try:
        return EXACT.divmod(left, right)
    except DecimalException:
        raise too_large() from None


def multiply_integers(left: int, right: int) -> int:
    product = left * right
    if product.bit_length() > MAX_BITS:
        raise too_large()
    return product


def integer_divide_integers(left: int, right: int) -> int:
    if not right:
        raise _division_by_zero()
    return left // right if (left < 0) == (right < 0) else -(-left // right)


def modulo_integers(left: int, right: int) -> int:
    if not right:
        raise _division_by_zero()
    return left % abs(right) if left >= 0 else -(-left % abs(right))


def divide_doubles(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def integer_divide_doubles(left: float, right: float) -> int:
    return _truncated_quotient(left, right, float)


def _truncated_quotient(left: float, right: float, precision: Callable[[float], float]) -> int:
    if not right:
        raise _division_by_zero()
    quotient = precision(left / right)
    if not math.isfinite(quotient):
        raise XQueryError("FOAR0002", f"{lexical(left)} idiv {lexical(right)} is no integer")
    return int(quotient)


def modulo_doubles(left: float, right: float) -> float:
    return math.fmod(left, right) if right and math.isfinite(left) else math.nan


# For each operator: on integers, on decimals and on doubles.
_NUMERIC: dict[str, tuple[_Operation, _Operation, Callable[[float, float], float]]] = {
    "+": (operator.add, add_decimals, operator.add),
    "-": (operator.sub, subtract_decimals, operator.sub),
    "*": (multiply_integers, multiply_decimals, operator.mul),
    "div": (divide_decimals, divide_decimals, divide_doubles),
    "idiv": (integer_divide_integers, integer_divide_decimals, integer_divide_doubles),
    "mod": (modulo_integers, modulo_decimals, modulo_doubles),
}


def _numeric_operation(symbol: str, classes: set[type]) -> _Operation:
    on_integers, on_decimals, on_doubles = _NUMERIC[symbol]
    if classes == {float}:
        return on_doubles
    if float in classes:
        return lambda left, right: on_doubles(as_double(left), as_double(right))
    if Float in classes and symbol == "idiv":
        return lambda left, right: _truncated_quotient(to_float(left), to_float(right), single)
    if Float in classes:
        return lambda left, right: single(on_doubles(to_float(left), to_float(right)))
    return on_integers if classes <= _INTEGERS else on_decimals


def _add_durations(sign: int, left: Duration, right: Duration) -> Duration:
    return type(left)(left.months + sign * right.months, left.nanoseconds + sign * right.nanoseconds)


def _scale_duration(dividing: bool, duration: Duration, number: Numeric) -> Duration:
    if number != number:
        raise XQueryError("FOCA0005", "a duration cannot be multiplied or divided by NaN")
    infinite = isinstance(number, float) and math.isinf(number)
    if number == 0 if dividing else infinite:
        raise duration_overflow()
    if infinite:
        return type(duration)()
    factor = Fraction(repr(number)) if isinstance(number, float) else Fraction(number)
    factor = 1 / factor if dividing else factor
    months, nanoseconds = (math.floor(n * factor + Fraction(1, 2)) for n in (duration.months, duration.nanoseconds))
    return type(duration)(months, nanoseconds)


def _divide_durations(left: Duration, right: Duration) -> Decimal:
    return divide_decimals(left.months or left.nanoseconds, right.months or right.nanoseconds)


def _shift(sign: int, moment: Moment, duration: Duration) -> Moment:
    if duration.months:
        return moment.plus_months(sign * duration.months)
    return type(moment)(moment.local + sign * duration.nanoseconds, moment.timezone)


def _time_between(left: Moment, right: Moment) -> Duration:
    return DayTimeDuration(0, left.instant - right.instant)


def _temporal_operation(symbol: str, left: type, right: type) -> _Operation | None:
    sign = {"+": 1, "-": -1}.get(symbol)
    if left in (YearMonthDuration, DayTimeDuration):
        if right is left:
            return partial(_add_durations, sign) if sign else _divide_durations if symbol == "div" else None
        if right in NUMERIC_CLASSES and symbol in ("*", "div"):
            return partial(_scale_duration, symbol == "div")
    if sign and issubclass(left, (DateTime, Date, Time)):
        if right is DayTimeDuration or (right is YearMonthDuration and left is not Time):
            return partial(_shift, sign)
        if symbol == "-" and TYPE_OF_CLASS[left].primitive is TYPE_OF_CLASS[right].primitive:
            return _time_between
    return None


def _swapped(operation: _Operation, left: Atomic, right: Atomic) -> Atomic:
    return operation(right, left)


def _operation(symbol: str, left: type, right: type) -> _Operation | None:
    """Returns the function for an operator on values of two classes; None if it is not defined for them."""
    if left in NUMERIC_CLASSES and right in NUMERIC_CLASSES:
        return _numeric_operation(symbol, {left, right})
    if symbol in ("+", "*") and (mirrored := _temporal_operation(symbol, right, left)):
        return partial(_swapped, mirrored)
    return _temporal_operation(symbol, left, right)


@cache
def operation(symbol: str, parse: NumberParser = parse_double) -> Callable[[Atomic, Atomic], Atomic]:
    """An operator for any two atomic values. `parse` makes numbers of the untyped ones."""
    known: dict[tuple[type, type], _Operation] = {}

    def parsing(left: Atomic, right: Atomic) -> Atomic:
        return calculate(
            parse(left) if type(left) is Untyped else left, parse(right) if type(right) is Untyped else right
        )

    def calculate(left: Atomic, right: Atomic) -> Atomic:
        classes = type(left), type(right)
        found = known.get(classes)
        if found is None:
            found = _operation(symbol, *(float if kind is Untyped else kind for kind in classes))
            if found is None:
                raise XQueryError("XPTY0004", f"{type_of(left)} {symbol} {type_of(right)} is not defined")
            found = known[classes] = parsing if Untyped in classes else found
        return found(left, right)

    return calculate


add, subtract, multiply, divide, integer_divide, modulo = map(operation, _NUMERIC)


def unary_plus(value: Atomic, parse: NumberParser = parse_double) -> Numeric:
    if isinstance(value, Untyped):
        return parse(value)
    if isinstance(value, bool) or not isinstance(value, (int, Decimal, float)):
        raise XQueryError("XPTY0004", f"a sign needs a number, but found {type_of(value)}")
    return value


def negate(value: Atomic, parse: NumberParser = parse_double) -> Numeric:
    number = unary_plus(value, parse)
    if isinstance(number, Decimal):
        return ROUNDING.minus(number)
    return Float(-number) if type(number) is Float else -number
