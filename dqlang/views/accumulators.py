"""The running values of aggregate functions. Each takes signed values in any order, and is exact."""

import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, Protocol

from dqlang.tables import spelling
from dqlang.tables.cells import EMPTY, NAN, converter
from dqlang.tables.keys import cell_maker, cell_type
from dqlang.tables.schema import Column, ColumnType, Row
from dqlang.tables.storage import HostOrder, HostTable
from dqlang.xdm import arithmetic
from dqlang.xdm.numbers import ROUNDING, as_double
from dqlang.xdm.temporal import DayTimeDuration

_INFINITIES = {spelling.double_cell(math.inf): math.inf, spelling.double_cell(-math.inf): -math.inf}
_NOT_FINITE = _INFINITIES | {NAN: math.nan}
_NO_VALUES: Any = (0, "0", {})


class Accumulator(Protocol):
    """An accumulator serves one column of all groups. Its states are MessagePack values, and start as `None`."""

    def updated(self, group: Row, state: Any, values: dict[str, int]) -> Any:
        """The state after some cells have come or gone, each so many times."""

    def result(self, state: Any) -> str:
        """The cell of the column. Raises `XQueryError` if the column cannot hold the value."""


class ExactSum:
    """An exact sum is a decimal of any length, so that a double is rounded only when it is read.

    Its state has the number of values, the sum of the finite ones as text, and the counts of NaN and the infinities.
    """

    def __init__(self, value_type: ColumnType, column: Column, is_average: bool) -> None:
        self._type = value_type
        self._is_average = is_average
        self._cell = cell_maker(column.type, is_optional=False)
        self._decimal: Callable[[str], Decimal] = spelling.decimal_value
        if value_type is ColumnType.DOUBLE:
            self._decimal = lambda cell: Decimal(spelling.double_value(cell))

    def updated(self, group: Row, state: Any, values: dict[str, int]) -> Any:
        count, text, not_finite = state or _NO_VALUES
        total = Decimal(text)
        for cell, weight in values.items():
            if cell != EMPTY:
                count += weight
                if cell in _NOT_FINITE:
                    not_finite = not_finite | {cell: not_finite.get(cell, 0) + weight}
                else:
                    total = ROUNDING.fma(self._decimal(cell), weight, total)
        return [count, str(ROUNDING.normalize(total)), not_finite]

    def result(self, state: Any) -> str:
        count, text, not_finite = state or _NO_VALUES
        if self._is_average and not count:
            return EMPTY
        if self._type is ColumnType.DOUBLE:
            return self._cell(self._double(Decimal(text), count, not_finite))
        total = DayTimeDuration(0, int(Decimal(text))) if self._type is ColumnType.DURATION else Decimal(text)
        return self._cell(arithmetic.divide(total, count) if self._is_average else total)

    def _double(self, total: Decimal, count: int, not_finite: dict[str, int]) -> float:
        if present := [_NOT_FINITE[cell] for cell, number in not_finite.items() if number]:
            return sum(present)
        rounded = as_double(total)
        if not self._is_average:
            return rounded
        return rounded / count if math.isfinite(rounded) else float(Fraction(total) / count)


class Extreme:
    """An extreme is the least or the greatest cell of a group. When that goes, an ordered index gives the next.

    Its state is that cell, or `None` if the group has no match. NaN wins over all values, and they over `EMPTY`.
    """

    def __init__(
        self, value_type: ColumnType, column: Column, is_maximum: bool, order: HostOrder, by: int, own: HostTable | None
    ) -> None:
        """`order` sorts rows by their column `by`. They are those of the view's input, or else of the table `own`."""
        self._type = value_type
        self._column_type = column.type
        self._is_copied = column.type in (value_type, cell_type(value_type))
        self._is_maximum = is_maximum
        self._order = order
        self._by = by
        self._own = own

    def updated(self, group: Row, state: Any, values: dict[str, int]) -> Any:
        best, is_lost = state, False
        for cell, weight in values.items():
            count = weight if self._own is None else _counted(self._own, (*group, cell), weight)
            if count <= 0:
                is_lost |= cell == state
            elif best is None or self._beats(cell, best):
                best = cell
        return self._read(group) if is_lost and best == state else best

    def result(self, state: str) -> str:
        if self._is_copied or state == EMPTY:
            return state
        return converter(self._column_type).from_atomic(converter(self._type).to_atomic(state))

    def _beats(self, cell: str, best: str) -> bool:
        if cell == EMPTY or best == NAN:
            return False
        return best == EMPTY or cell == NAN or (cell > best if self._is_maximum else cell < best)

    def _read(self, group: Row) -> str | None:
        if not self._is_maximum or self._type is ColumnType.DOUBLE:
            least = next(self._order.rows(group, EMPTY), None)
            if least and (not self._is_maximum or least[self._by] == NAN):
                return least[self._by]
        greatest = next(self._order.rows(group, reverse=True), None)
        return greatest[self._by] if greatest else None


def _counted(table: HostTable, row: Row, weight: int) -> int:
    """Adds to the count of a row, and returns the sum."""
    known: int = table.get(row) or 0
    if weight and not known:
        table.insert(row, weight)
    elif weight and known + weight:
        table.update(row, known + weight)
    elif weight:
        table.delete(row)
    return known + weight
