"""Reads the literals of an expression."""

import math
from collections.abc import Callable
from decimal import Decimal

from demaq.gateways.odata.expressions.terms import FilterTerm, constant
from demaq.gateways.odata.protocol.errors import bad_query, quoted
from demaq.gateways.odata.protocol.model import EdmType
from demaq.gateways.odata.protocol.payloads import with_seconds
from dqlang.errors import XQueryError
from dqlang.xdm.casting import parse_double
from dqlang.xdm.temporal import Date, DateTime, DayTimeDuration, Time

MAX_DIGITS = 1000
"""The limit on the digits of a number, and on its exponent."""

_DAY = r"-?[0-9]{4,}-[0-9]{2}-[0-9]{2}"
_TIME = r"[0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?"
PATTERNS = {
    "string": r"'[^']*(?:''[^']*)*'",
    # A `+` that the caller has not escaped arrives as a space.
    "instant": rf"{_DAY}[Tt]{_TIME}(?:[Zz]|[-+ ][0-9]{{2}}:[0-9]{{2}})?",
    "date": _DAY,
    "time": _TIME,
    "number": r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+ ]?[0-9]+)?",
    "duration": r"(?i:duration)'[^']*'",
}
"""By the kind of token, in the order in which they must be tried."""
NAMED = {
    "true": constant(EdmType.BOOLEAN, True),
    "false": constant(EdmType.BOOLEAN, False),
    "null": constant(EdmType.NULL, None),
    "INF": constant(EdmType.DOUBLE, math.inf),
    "NaN": constant(EdmType.DOUBLE, math.nan),
}


def _xml_time(text: str) -> str:
    return with_seconds(text.upper().replace(" ", "+"))


_PARSERS: dict[EdmType, Callable[[str], object]] = {
    EdmType.DATE_TIME: lambda text: DateTime.parse(_xml_time(text)).instant,
    EdmType.DATE: lambda text: Date.parse(text).local,
    EdmType.TIME: lambda text: Time.parse(_xml_time(text)).local - Time.parse("00:00:00").local,
    EdmType.DURATION: lambda text: DayTimeDuration.parse(text.upper().removeprefix("+")).nanoseconds,
    EdmType.DOUBLE: parse_double,
}
_TYPES = {"instant": EdmType.DATE_TIME, "date": EdmType.DATE, "time": EdmType.TIME}


def literal(kind: str, text: str) -> FilterTerm:
    """The constant for a token that has matched `PATTERNS[kind]`."""
    if kind == "string":
        return constant(EdmType.STRING, text[1:-1].replace("''", "'"))
    if kind == "number":
        return _number(text.replace(" ", "+"))
    if kind == "duration":
        return _parsed(EdmType.DURATION, text.split("'")[1])
    return _parsed(_TYPES[kind], text)


def adapted(term: FilterTerm, wanted: EdmType) -> FilterTerm:
    """Reads a string literal as a date, a time, a duration or a double, since some clients put quotes around those."""
    if term.type is EdmType.STRING and term.is_constant and wanted in _PARSERS and term.value is not None:
        return _parsed(wanted, term.value)
    return term


def _parsed(edm_type: EdmType, text: str) -> FilterTerm:
    try:
        return constant(edm_type, _PARSERS[edm_type](text))
    except (ValueError, XQueryError):
        raise bad_query(f"{quoted(text)} is not a valid {edm_type}") from None


def _number(text: str) -> FilterTerm:
    """A number with an exponent is a decimal too, so it is exact until it meets a double."""
    exponent = text.lower().partition("e")[2]
    if len(text) > MAX_DIGITS or abs(int(exponent or 0)) > MAX_DIGITS:
        raise bad_query(f"the number {quoted(text)} has more than {MAX_DIGITS:,} digits")
    return constant(EdmType.DECIMAL if exponent or "." in text else EdmType.INTEGER, Decimal(text))
