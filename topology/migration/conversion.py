"""Converts the rows of a client relation from its old columns to its new ones, by the columns' names."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from dqlang.errors import XQueryError
from dqlang.tables.cells import EMPTY, converter
from dqlang.tables.schema import Column, ColumnType, Row
from dqlang.xdm.numbers import shortest_decimal
from topology.formats.commands import Pattern
from topology.migration.losses import Loss

_EXACT_NUMBERS = (ColumnType.INTEGER, ColumnType.DECIMAL)


class RowConversion:
    """A row conversion converts the rows of one relation, and counts the rows and values that this loses."""

    def __init__(self, relation: str, old: Sequence[Column], new: Sequence[Column]) -> None:
        self._relation = relation
        self._old = old
        places = {column.name: place for place, column in enumerate(old)}
        self._sources = [(column, places.pop(column.name, None)) for column in new]
        self._removed = list(places.values())
        self._lost: Counter[tuple[str, str]] = Counter()

    def row(self, row: Row) -> Row | None:
        """Gives `None` for a row that the new columns cannot hold."""
        return self._row(row, lambda *_: None)

    def counted_row(self, row: Row) -> Row | None:
        """Like `row`, and adds to the losses."""
        lost: list[tuple[str, str]] = []
        converted = self._row(row, lambda what, reason: lost.append((what, reason)))
        if lost:
            self._lost.update(lost if converted is not None else lost[-1:])
        return converted

    def pattern(self, pattern: Pattern) -> Pattern | None:
        """Leaves removed columns out, so it may match more than it did. Gives `None` if no new row can match."""
        cells: list[str | None] = []
        for column, place in self._sources:
            cell = None if place is None else pattern[place]
            if place is None:
                cells.append(None if None in pattern else EMPTY)
            elif cell is None or cell == EMPTY:
                cells.append(cell)
            elif cast := _cast(cell, self._old[place].type, column.type):
                cells.append(cast)
            else:
                return None
        return tuple(cells)

    def losses(self) -> Iterator[Loss]:
        return (Loss(self._relation, what, number, reason) for (what, reason), number in self._lost.items())

    def _row(self, row: Row, lose: Callable[[str, str], object]) -> Row | None:
        cells = []
        lose_row, lose_value = partial(lose, "row{}"), partial(lose, "value{}")
        for place in self._removed:
            if row[place] != EMPTY:
                lose_value(f"the column {self._old[place].name} is removed")
        for column, source in self._sources:
            if source is None or row[source] == EMPTY:
                if not column.is_optional:
                    lose_row(f"without a value for {column.name}, which is not optional")
                    return None
                cells.append(EMPTY)
                continue
            cell, old_type = row[source], self._old[source].type
            if (cast := _cast(cell, old_type, column.type)) is None:
                lose_row(f"{column.name} cannot be cast to {column.type}")
                return None
            if not _is_exact(cell, cast, old_type, column.type):
                lose_value(f"the cast of {column.name} to {column.type} is not exact")
            cells.append(cast)
        return tuple(cells)


def _cast(cell: str, old: ColumnType, new: ColumnType) -> str | None:
    """Casts as XQuery does, except that a double gives the shortest decimal that stands for it."""
    if old is new:
        return cell
    value = converter(old).to_atomic(cell)
    if old is ColumnType.DOUBLE and new in _EXACT_NUMBERS and math.isfinite(value):
        value = shortest_decimal(value)
    try:
        return converter(new).from_atomic(value)
    except XQueryError:
        return None


def _is_exact(cell: str, cast: str, old: ColumnType, new: ColumnType) -> bool:
    """Text that is cast stands for its value, however it was spelled."""
    return old is ColumnType.STRING or _cast(cast, new, old) == cell
