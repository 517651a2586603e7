"""Turns values into cells: into the keys that equal them as by `eq`, and into the cells of a head."""

import math
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Any

from dqlang.errors import XQueryError
from dqlang.tables import spelling
from dqlang.tables.cells import EMPTY, NAN, converter
from dqlang.tables.schema import ColumnType
from dqlang.xdm.atomic import ATOMIC_TYPES, NUMERIC_CLASSES, Atomic, Untyped, lexical, type_of
from dqlang.xdm.casting import cast
from dqlang.xdm.numbers import as_double, shortest_decimal
from dqlang.xdm.temporal import DAY, Date, DateTime, Duration

NO_CELL = "\x04"
"""The key of a value that equals nothing. No table holds it, since it is no XML text and no cell of another type."""

_NUMBERS = tuple(NUMERIC_CLASSES)
_COMPARABLE: dict[ColumnType, tuple[type, ...]] = {
    ColumnType.STRING: (str,),
    ColumnType.BOOLEAN: (bool,),
    ColumnType.INTEGER: _NUMBERS,
    ColumnType.DECIMAL: _NUMBERS,
    ColumnType.DOUBLE: _NUMBERS,
    ColumnType.DATE: (Date,),
    ColumnType.DATE_TIME: (DateTime,),
    ColumnType.DURATION: (Duration,),
}


def cell_type(column_type: ColumnType) -> ColumnType:
    """The type whose cells a column has. Two columns compare by their cells if this is the same."""
    return ColumnType.DECIMAL if column_type is ColumnType.INTEGER else column_type


@cache
def key_maker(column_type: ColumnType) -> Callable[[Atomic | None], str]:
    """Untyped text is cast to the column's type, and a value that cannot be compared with it raises XPTY0004."""
    comparable, atomic_type = _COMPARABLE[column_type], ATOMIC_TYPES[cell_type(column_type).removeprefix("xs:")]
    make_cell = _SPECIAL.get(cell_type(column_type)) or converter(column_type).from_atomic

    def key_of(value: Atomic | None) -> str:
        if value is None:
            return NO_CELL
        if type(value) is Untyped:
            value = cast(value, atomic_type)
        elif not isinstance(value, comparable) or (type(value) is bool and comparable is _NUMBERS):
            raise XQueryError("XPTY0004", f"{type_of(value)} cannot be compared with a column of type {column_type}")
        try:
            return make_cell(value)
        except XQueryError:  # It is out of the column's range.
            return NO_CELL

    return key_of


def total_key(result: str | XQueryError) -> str:
    """An expression that is total fails only with a number that is too large for any cell."""
    return result if isinstance(result, str) else NO_CELL


@cache
def cell_maker(column_type: ColumnType, is_optional: bool) -> Callable[[Any], str]:
    """Casts a value to the type of a view's column, but does not cut the fraction off a number."""
    from_atomic = converter(column_type, is_optional).from_atomic

    def integer_cell(value: Any) -> str:
        if type(value) is int:
            return spelling.integer_cell(value)
        cell = from_atomic(value)
        if isinstance(value, Decimal | float) and value != int(value):
            raise XQueryError("XPTY0004", f"expected an xs:integer, but found {lexical(value)}")
        return cell

    return integer_cell if column_type is ColumnType.INTEGER else from_atomic


def promoted(cell: str) -> str:
    """The cell of the xs:double to which `eq` promotes an integer or a decimal."""
    return cell if cell == EMPTY else spelling.double_cell(as_double(spelling.decimal_value(cell)))


def _exact_key(value: int | Decimal | float) -> str:
    if isinstance(value, int):
        return spelling.integer_cell(value)
    if isinstance(value, float):  # Only where `check` could not infer the type; otherwise the column is promoted.
        return spelling.decimal_cell(shortest_decimal(value)) if math.isfinite(value) else NO_CELL
    return spelling.decimal_cell(value)


def _double_key(value: int | Decimal | float) -> str:
    cell = spelling.double_cell(as_double(value))
    return NO_CELL if cell == NAN else cell


def _date_key(value: Date) -> str:
    return NO_CELL if value.instant % DAY else spelling.day_cell(value.instant)


def _duration_key(value: Duration) -> str:
    return NO_CELL if value.months else spelling.duration_cell(value.nanoseconds)


_SPECIAL: dict[ColumnType, Callable[[Any], str]] = {
    ColumnType.DECIMAL: _exact_key,
    ColumnType.DOUBLE: _double_key,
    ColumnType.DATE: _date_key,
    ColumnType.DURATION: _duration_key,
}
