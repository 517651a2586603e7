"""Arithmetic on numbers, dates, instants and durations. Only the division of decimals rounds."""

import decimal
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from demaq.gateways.odata.expressions.literals import MAX_DIGITS, adapted
from demaq.gateways.odata.expressions.terms import EXACT_TYPES, NUMERIC_TYPES, FilterTerm, constant, promoted, strict
from demaq.gateways.odata.protocol.errors import bad_query
from demaq.gateways.odata.protocol.model import EdmType
from dqlang.errors import XQueryError
from dqlang.xdm.temporal import DAY, DayTimeDuration

_Operation = Callable[[Any, Any], Any]

_QUOTIENT_DIGITS = 50
_TRAPS: list[Any] = [decimal.Overflow, decimal.InvalidOperation, decimal.DivisionByZero]
_EXACT = decimal.Context(MAX_DIGITS, Emin=-MAX_DIGITS, Emax=MAX_DIGITS, traps=[*_TRAPS, decimal.Inexact])
_QUOTIENTS = decimal.Context(_QUOTIENT_DIGITS, Emin=-MAX_DIGITS, Emax=MAX_DIGITS, traps=_TRAPS)


def _double_quotient(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _double_remainder(left: float, right: float) -> float:
    if not right:
        raise ZeroDivisionError
    return math.fmod(left, right) if math.isfinite(left) else math.nan


def _midnight(instant: int) -> int:
    return instant - instant % DAY


def _nanoseconds(amount: Fraction) -> int:
    return DayTimeDuration(0, round(amount)).nanoseconds


_ON_EXACT: dict[str, _Operation] = {
    "add": _EXACT.add,
    "sub": _EXACT.subtract,
    "mul": _EXACT.multiply,
    "div": _QUOTIENTS.divide,
    "divby": _QUOTIENTS.divide,
    "mod": _EXACT.remainder,
}
_ON_DOUBLES: dict[str, _Operation] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _double_quotient,
    "divby": _double_quotient,
    "mod": _double_remainder,
}
_DATE, _INSTANT, _DURATION = EdmType.DATE, EdmType.DATE_TIME, EdmType.DURATION
_ON_TIMES: dict[tuple[EdmType, str, EdmType], tuple[EdmType, _Operation]] = {
    (_INSTANT, "add", _DURATION): (_INSTANT, operator.add),
    (_INSTANT, "sub", _DURATION): (_INSTANT, operator.sub),
    (_INSTANT, "sub", _INSTANT): (_DURATION, operator.sub),
    (_DATE, "add", _DURATION): (_DATE, lambda day, duration: _midnight(day + duration)),
    (_DATE, "sub", _DURATION): (_DATE, lambda day, duration: _midnight(day - duration)),
    (_DATE, "sub", _DATE): (_DURATION, operator.sub),
    (_DURATION, "add", _DURATION): (_DURATION, operator.add),
    (_DURATION, "sub", _DURATION): (_DURATION, operator.sub),
    **{
        signature: (_DURATION, lambda left, right: _nanoseconds(Fraction(left) * Fraction(right)))
        for number in NUMERIC_TYPES
        for signature in ((_DURATION, "mul", number), (number, "mul", _DURATION))
    },
    **{
        (_DURATION, name, number): (_DURATION, lambda left, right: _nanoseconds(left / Fraction(right)))
        for number in NUMERIC_TYPES
        for name in ("div", "divby")
    },
}


def calculation(name: str, left: FilterTerm, right: FilterTerm) -> FilterTerm:
    if EdmType.NULL in (left.type, right.type):
        return constant(EdmType.NULL, None)
    if left.type in (_DATE, _INSTANT, _DURATION):
        right = adapted(right, _DURATION)
    if left.type in EXACT_TYPES and right.type in EXACT_TYPES:
        is_whole = left.type is right.type is EdmType.INTEGER and name != "divby"
        result = EdmType.INTEGER if is_whole else EdmType.DECIMAL
        operation = _EXACT.divide_int if is_whole and name == "div" else _ON_EXACT[name]
    elif left.type in NUMERIC_TYPES and right.type in NUMERIC_TYPES:
        result, operation, left, right = EdmType.DOUBLE, _ON_DOUBLES[name], promoted(left), promoted(right)
    elif found := _ON_TIMES.get((left.type, name, right.type)):
        result, operation = found
    else:
        raise bad_query(f"{name} cannot take an {left.type} and an {right.type}")
    return strict(result, _checked(name, operation), [left, right])


def opposite(term: FilterTerm) -> FilterTerm:
    if term.type not in (*NUMERIC_TYPES, _DURATION, EdmType.NULL):
        raise bad_query(f"an {term.type} has no sign")
    return strict(term.type, decimal.Decimal.copy_negate if term.type in EXACT_TYPES else operator.neg, [term])


def _checked(name: str, operation: _Operation) -> _Operation:
    def calculate(left: Any, right: Any) -> Any:
        try:
            return operation(left, right)
        except (ArithmeticError, ValueError, XQueryError):
            raise bad_query(f"the result of {name} is out of range" if right else f"{name} divides by zero") from None

    return calculate
