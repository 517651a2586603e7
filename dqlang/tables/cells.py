"""Converts between the cells of a column and XDM values, Python values and text.

A cell is the canonical spelling of a value (see `dqlang.tables.spelling`), so rows are compared, hashed and sorted
without being decoded.
"""

import math
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias, TypeVar

from dqlang.errors import XQueryError
from dqlang.tables import spelling
from dqlang.tables.schema import Column, ColumnType
from dqlang.tables.spelling import EMPTY, EMPTY_STRING, NAN
from dqlang.xdm import casting
from dqlang.xdm.atomic import ATOMIC_TYPES, Atomic, Untyped, lexical
from dqlang.xdm.numbers import double_text
from dqlang.xdm.temporal import Date, DateTime, DayTimeDuration

__all__ = ["EMPTY", "EMPTY_STRING", "NAN", "CellConverter", "PythonValue", "column_converter", "converter"]

PythonValue: TypeAlias = str | bool | int | Decimal | float | date | datetime | timedelta | None
_T = TypeVar("_T")

_MICROSECOND = timedelta(microseconds=1)
_cast_date: Callable[[Atomic], Any] = casting.caster(ATOMIC_TYPES["date"])
_cast_date_time: Callable[[Atomic], Any] = casting.caster(ATOMIC_TYPES["dateTime"])
_cast_duration: Callable[[Atomic], Any] = casting.caster(ATOMIC_TYPES["dayTimeDuration"])
# The usual forms, which need no parsing. The days that not every month has are left to `_is_day`.
_DAY = "(?!0000)[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])"
_plain_date = re.compile(_DAY).fullmatch
_plain_date_time = re.compile(rf"({_DAY}T(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9])(\.[0-9]{{1,9}})?Z?").fullmatch
_plain_decimal = re.compile(r"([1-9][0-9]{0,25}|0)(?:(\.[0-9]{0,25}[1-9])0*|\.0+)?").fullmatch


class CellConverter(NamedTuple):
    """A cell converter holds the conversions of one column type. Those that make a cell raise `XQueryError`.

    For an optional column, each maps `None` to `EMPTY` or back. Otherwise, `from_python` refuses `None`.
    """

    from_atomic: Callable[[Any], str]
    """Casts an XDM value as `cast as` does. A plain `str` is an xs:string, so this also casts text."""
    to_atomic: Callable[[str], Any]
    from_python: Callable[[object], str]
    """Takes text, which is cast, or a value of a Python type that fits."""
    to_python: Callable[[str], Any]
    """Gives a `PythonValue`. Times and durations are cut to the microsecond."""
    to_text: Callable[[str], Any]
    """Gives the value as xs:string has it."""


def converter(column_type: ColumnType, is_optional: bool = False) -> CellConverter:
    return (_OPTIONAL if is_optional else _REQUIRED)[column_type]


def column_converter(column: Column) -> CellConverter:
    return converter(column.type, column.is_optional)


def _string_cell(value: Atomic) -> str:
    if type(value) is str and value.isprintable():
        return value or EMPTY_STRING
    return spelling.string_cell(lexical(value))


def _boolean_cell(value: Atomic) -> str:
    return "true" if value is True or (value is not False and casting.to_boolean(value)) else "false"


def _integer_cell(value: Atomic) -> str:
    return spelling.integer_cell(value if type(value) is int else casting.to_integer(value))


def _decimal_cell(value: Any) -> str:
    kind = type(value)
    if (kind is str or kind is Untyped) and (plain := _plain_decimal(value)):
        whole, fraction = plain.groups("")
        return spelling.HEADS[len(whole)] + whole + fraction
    if kind is int:
        return spelling.integer_cell(value)
    return spelling.decimal_cell(value if kind is Decimal else casting.to_decimal(value))


def _double_cell(value: Atomic) -> str:
    return spelling.double_cell(value if type(value) is float else casting.to_double(value))


def _is_day(text: str) -> bool:
    try:
        return text[8:10] < "29" or bool(date.fromisoformat(text[:10]))
    except ValueError:
        return False


def _date_cell(value: Any) -> str:
    if type(value) in (str, Untyped) and _plain_date(value) and _is_day(value):
        return str(value)
    return spelling.day_cell(_cast_date(value).local)


def _date_time_cell(value: Any) -> str:
    kind = type(value)
    if (kind is str or kind is Untyped) and (plain := _plain_date_time(value)) and _is_day(value):
        whole, fraction = plain.groups("")
        return whole + fraction.rstrip("0").rstrip(".")
    return spelling.instant_cell((value if kind is DateTime else _cast_date_time(value)).instant)


def _duration_cell(value: Atomic) -> str:
    return spelling.duration_cell(_cast_duration(value).nanoseconds)


def _exact(value: object) -> Decimal | None:
    """A finite Python number as a decimal. That of a float has the fewest digits that give the float."""
    if isinstance(value, Decimal):
        return value if value.is_finite() else None
    if isinstance(value, float):
        return Decimal(repr(float(value))) if math.isfinite(value) else None
    return None


def _python_boolean(value: object) -> str | None:
    return _boolean_cell(value) if isinstance(value, bool) else None


def _python_integer(value: object) -> str | None:
    if isinstance(value, Integral):
        return None if isinstance(value, bool) else spelling.integer_cell(int(value))
    number = _exact(value)
    return None if number is None or number != number.to_integral_value() else spelling.decimal_cell(number)


def _python_decimal(value: object) -> str | None:
    number = _exact(value)
    return _python_integer(value) if number is None else spelling.decimal_cell(number)


def _python_double(value: object) -> str | None:
    if isinstance(value, float) or (isinstance(value, Decimal) and not value.is_snan()):
        return spelling.double_cell(float(value))
    return _double_cell(int(value)) if isinstance(value, Integral) and not isinstance(value, bool) else None


def _python_date(value: object) -> str | None:
    return date.isoformat(value) if isinstance(value, date) and not isinstance(value, datetime) else None


def _python_date_time(value: object) -> str | None:
    if not isinstance(value, datetime):
        return None
    try:
        text = datetime.isoformat(value - offset if (offset := value.utcoffset()) else value)
    except OverflowError:
        raise spelling.year_out_of_range() from None
    return text[:26].rstrip("0") if value.microsecond else text[:19]


def _python_duration(value: object) -> str | None:
    return spelling.duration_cell(value // _MICROSECOND * 1000) if isinstance(value, timedelta) else None


def _timedelta(cell: str) -> timedelta:
    nanoseconds = spelling.integer_value(cell)
    return nanoseconds // 1000 * _MICROSECOND if nanoseconds >= 0 else -nanoseconds // 1000 * -_MICROSECOND


def _described(value: object) -> str:
    if value is None:
        return "no value"
    is_short = isinstance(value, bool | float | date | timedelta) or (isinstance(value, int) and abs(value) < 10**30)
    if is_short or (isinstance(value, Decimal) and len(str(value)) < 40):
        return f"the {type(value).__name__} {value}"
    return f"a value of type {type(value).__name__}"


def _python_input(
    column_type: ColumnType, cast: Callable[[Any], str], convert: Callable[[object], str | None], direct: type = str
) -> Callable[[object], str]:
    """Makes a `from_python`. Text and values of the class `direct` go to `cast`, and all else to `convert`."""

    def from_python(value: object) -> str:
        kind = type(value)
        if kind is str or kind is direct:
            return cast(value)
        if (cell := cast(str.__str__(value)) if isinstance(value, str) else convert(value)) is None:
            raise XQueryError("XPTY0004", f"expected an {column_type}, but found {_described(value)}")
        return cell

    return from_python


_REQUIRED = {
    ColumnType.STRING: CellConverter(
        _string_cell,
        spelling.string_value,
        _python_input(ColumnType.STRING, _string_cell, lambda _: None),
        spelling.string_value,
        spelling.string_value,
    ),
    ColumnType.BOOLEAN: CellConverter(
        _boolean_cell,
        "true".__eq__,
        _python_input(ColumnType.BOOLEAN, _boolean_cell, _python_boolean),
        "true".__eq__,
        str,
    ),
    ColumnType.INTEGER: CellConverter(
        _integer_cell,
        spelling.integer_value,
        _python_input(ColumnType.INTEGER, _integer_cell, _python_integer, int),
        spelling.integer_value,
        spelling.number_text,
    ),
    ColumnType.DECIMAL: CellConverter(
        _decimal_cell,
        spelling.decimal_value,
        _python_input(ColumnType.DECIMAL, _decimal_cell, _python_decimal, int),
        spelling.decimal_value,
        spelling.number_text,
    ),
    ColumnType.DOUBLE: CellConverter(
        _double_cell,
        spelling.double_value,
        _python_input(ColumnType.DOUBLE, _double_cell, _python_double, float),
        spelling.double_value,
        lambda cell: double_text(spelling.double_value(cell)),
    ),
    ColumnType.DATE: CellConverter(
        _date_cell,
        lambda cell: Date(spelling.day_start(cell), None),
        _python_input(ColumnType.DATE, _date_cell, _python_date),
        date.fromisoformat,
        str,
    ),
    ColumnType.DATE_TIME: CellConverter(
        _date_time_cell,
        lambda cell: DateTime(spelling.instant_value(cell), 0),
        _python_input(ColumnType.DATE_TIME, _date_time_cell, _python_date_time),
        lambda cell: datetime.fromisoformat(cell + "Z"),
        lambda cell: cell + "Z",
    ),
    ColumnType.DURATION: CellConverter(
        _duration_cell,
        lambda cell: DayTimeDuration(0, spelling.integer_value(cell)),
        _python_input(ColumnType.DURATION, _duration_cell, _python_duration),
        _timedelta,
        lambda cell: str(DayTimeDuration(0, spelling.integer_value(cell))),
    ),
}


def _or_empty(make: Callable[[Any], str]) -> Callable[[Any], str]:
    return lambda value: EMPTY if value is None else make(value)


def _or_none(read: Callable[[str], _T]) -> Callable[[str], _T | None]:
    return lambda cell: None if cell == EMPTY else read(cell)


_OPTIONAL = {
    column_type: CellConverter(
        _or_empty(plain.from_atomic),
        _or_none(plain.to_atomic),
        _or_empty(plain.from_python),
        _or_none(plain.to_python),
        _or_none(plain.to_text),
    )
    for column_type, plain in _REQUIRED.items()
}
