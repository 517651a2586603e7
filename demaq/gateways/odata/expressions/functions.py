"""OData's string, date and math functions. Dates and times are taken in UTC."""

import decimal
import math
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from demaq.gateways.odata.expressions.terms import EXACT_TYPES, NUMERIC_TYPES, FilterTerm, bounds_of, constant, strict
from demaq.gateways.odata.protocol.errors import bad_query, not_supported, quoted
from demaq.gateways.odata.protocol.model import EdmType
from dqlang.errors import counted, suggestion
from dqlang.tables.spelling import instant_value
from dqlang.xdm.temporal import DAY, HOUR, MINUTE, SECOND, as_seconds, calendar_day
from topology.units import MEBIBYTE

_MAX_CHARACTERS = 16 * MEBIBYTE
_UNSUPPORTED = ("case", "cast", "hassubsequence", "hassubset", "isof", "matchespattern")
_LIMITS = {"mindatetime": "0001-01-01T00:00:00", "maxdatetime": "9999-12-31T23:59:59.999999999"}


class _Signature(NamedTuple):
    result: EdmType | None
    """`None` stands for the type of the argument."""
    compute: Callable[..., Any]
    parameters: Sequence[Collection[EdmType]]
    optional: int = 0


def _concat(left: str, right: str) -> str:
    if len(left) + len(right) > _MAX_CHARACTERS:
        raise bad_query(f"the result of concat has more than {_MAX_CHARACTERS:,} characters")
    return left + right


def _substring(text: str, start: Decimal, length: Decimal | None = None) -> str:
    if length is not None and length < 0:
        raise bad_query("substring takes no negative length")
    return text[int(start) :][: None if length is None else int(length)]


def _rounding(mode: str) -> Callable[[Decimal | float], Decimal | float]:
    def rounded(number: Decimal | float) -> Decimal | float:
        if isinstance(number, Decimal):
            return number.to_integral_value(mode)
        return float(Decimal(number).to_integral_value(mode)) if math.isfinite(number) else number

    return rounded


def _whole(compute: Callable[..., int], *parameters: Collection[EdmType]) -> _Signature:
    return _Signature(EdmType.INTEGER, lambda *values: Decimal(compute(*values)), parameters)


_TEXT, _INSTANT = [EdmType.STRING], [EdmType.DATE_TIME]
_DAYS, _TIMES = [EdmType.DATE, EdmType.DATE_TIME], [EdmType.TIME, EdmType.DATE_TIME]
_FUNCTIONS = {
    "contains": _Signature(EdmType.BOOLEAN, str.__contains__, [_TEXT, _TEXT]),
    "startswith": _Signature(EdmType.BOOLEAN, str.startswith, [_TEXT, _TEXT]),
    "endswith": _Signature(EdmType.BOOLEAN, str.endswith, [_TEXT, _TEXT]),
    "concat": _Signature(EdmType.STRING, _concat, [_TEXT, _TEXT]),
    "substring": _Signature(EdmType.STRING, _substring, [_TEXT, EXACT_TYPES[:1], EXACT_TYPES[:1]], optional=1),
    "tolower": _Signature(EdmType.STRING, str.lower, [_TEXT]),
    "toupper": _Signature(EdmType.STRING, str.upper, [_TEXT]),
    "trim": _Signature(EdmType.STRING, str.strip, [_TEXT]),
    "length": _whole(len, _TEXT),
    "indexof": _whole(str.find, _TEXT, _TEXT),
    "year": _whole(lambda time: calendar_day(time // DAY)[0], _DAYS),
    "month": _whole(lambda time: calendar_day(time // DAY)[1].month, _DAYS),
    "day": _whole(lambda time: calendar_day(time // DAY)[1].day, _DAYS),
    "hour": _whole(lambda time: time % DAY // HOUR, _TIMES),
    "minute": _whole(lambda time: time % HOUR // MINUTE, _TIMES),
    "second": _whole(lambda time: time % MINUTE // SECOND, _TIMES),
    "totaloffsetminutes": _whole(lambda _: 0, _INSTANT),
    "fractionalseconds": _Signature(EdmType.DECIMAL, lambda time: as_seconds(time % SECOND), [_TIMES]),
    "totalseconds": _Signature(EdmType.DECIMAL, as_seconds, [[EdmType.DURATION]]),
    "date": _Signature(EdmType.DATE, lambda time: time - time % DAY, [_DAYS]),
    "time": _Signature(EdmType.TIME, lambda time: time % DAY, [_INSTANT]),
    "round": _Signature(None, _rounding(decimal.ROUND_HALF_UP), [NUMERIC_TYPES]),
    "floor": _Signature(None, _rounding(decimal.ROUND_FLOOR), [NUMERIC_TYPES]),
    "ceiling": _Signature(None, _rounding(decimal.ROUND_CEILING), [NUMERIC_TYPES]),
}


def require_function(name: str) -> None:
    """Refuses a call before its arguments are read, since those of an unsupported one have a syntax of their own."""
    if name in _UNSUPPORTED or name.startswith("geo."):
        raise not_supported(f"the function {quoted(name)}")
    if name not in (known := (*_FUNCTIONS, *_LIMITS, "now")):
        raise bad_query(f"there is no function {quoted(name)}{suggestion(name[:200], known)}")


def call(name: str, arguments: Sequence[FilterTerm], now: int) -> FilterTerm:
    """`now` is in microseconds since 1970."""
    signature = _FUNCTIONS.get(name)
    most = len(signature.parameters) if signature else 0
    least = most - (signature.optional if signature else 0)
    if not least <= len(arguments) <= most:
        raise bad_query(f"{name} takes {f'{least} or ' if least < most else ''}{counted(most, 'argument')}")
    if signature is None:
        return constant(EdmType.DATE_TIME, instant_value(_LIMITS[name]) if name in _LIMITS else now * 1000)
    for argument, allowed in zip(arguments, signature.parameters, strict=False):
        if argument.type not in allowed and argument.type is not EdmType.NULL:
            raise bad_query(f"{name} takes an {' or '.join(allowed)}, not an {argument.type}")
    result = strict(signature.result or arguments[0].type, signature.compute, arguments)
    if name == "startswith" and (start := arguments[1]).is_constant and start.value:
        result.bounds = bounds_of(arguments[0], start, is_upper=False) + bounds_of(arguments[0], start, is_upper=True)
    return result
