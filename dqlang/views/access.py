"""Reads a table along an access path.

A delta rule reads through plain functions. Where a table has not changed, they are the store's own methods.
"""

import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from dqlang.tables import spelling
from dqlang.tables.cells import EMPTY
from dqlang.tables.keys import NO_CELL, promoted
from dqlang.tables.schema import Row, cells_getter
from dqlang.tables.storage import HostOrder, HostTable
from dqlang.views.key_tables import KeyTable

Reader: TypeAlias = Callable[[Row], Any]
"""Gives the rows for a key or, on the path `VALUE`, the value of a row."""


class AccessPath(NamedTuple):
    """An access path says by which columns the rows of a table are found."""

    columns: tuple[int, ...]
    doubles: tuple[int, ...] = ()
    """The columns of integers or decimals for which the key has an xs:double."""
    key_table: int = 0
    """If the key starts with a hash, the number of the clause's key table that has it, from 1."""


VALUE = AccessPath((-1,))
"""The path from a whole row to its value, or to `None`. It needs no index."""


class TableAccess:
    """A table access is an access path into one table. It asks for the index that the path takes."""

    __slots__ = ("is_value", "is_weighted", "key_of", "read", "table")

    def __init__(
        self, table: HostTable, width: int, is_weighted: bool, path: AccessPath, keys: KeyTable | None
    ) -> None:
        self.table = table
        self.is_weighted = is_weighted
        """Whether the value of a row is its number of copies."""
        self.is_value = path == VALUE
        self.key_of = _key_function(path)
        self.read: Reader = table.get
        """Reads the table as it is."""
        if keys:
            cells_of = self.key_of
            self.key_of = lambda row: (keys.hash_of(row), *cells_of(row))
            self.read = keys.reader(path.columns)
        elif path.doubles:
            others = tuple(column for column in path.columns if column not in path.doubles)
            self.read = partial(_rows_by_double, table.ordered(others, path.doubles[0]), path, self.key_of)
        elif not self.is_value:
            self.read = partial(_whole_row, table) if len(path.columns) == width else table.index(path.columns).rows

    def has_come_or_gone(self, row: Row, weight: int) -> bool:
        """Whether a change has added the first copy of a row, or removed the last."""
        return not self.is_weighted or self.table.get(row) == (weight if weight > 0 else None)

    def flipped_keys(self, changes: dict[Row, int]) -> list[tuple[Row, int]]:
        """The keys whose last row has gone (1), and those whose first has come (-1): the changes of a negation."""
        growth: dict[Row, int] = {}
        for row, weight in changes.items():
            if not self.is_weighted or self.has_come_or_gone(row, weight):
                key = self.key_of(row)
                growth[key] = growth.get(key, 0) + (1 if weight > 0 else -1)
        flipped = []
        for key, grown in growth.items():
            # The rows that were there before are those beyond the growth.
            if grown and not any(islice(self.read(key), max(grown, 0), None)):
                flipped.append((key, -1 if grown > 0 else 1))
        return flipped


def _key_function(path: AccessPath) -> Callable[[Row], Row]:
    columns, doubles, _ = path
    if doubles:
        return lambda row: tuple([promoted(row[column]) if column in doubles else row[column] for column in columns])
    return cells_getter(columns)


def _whole_row(table: HostTable, row: Row) -> tuple[Row, ...]:
    return () if table.get(row) is None else (row,)


def _rows_by_double(order: HostOrder, path: AccessPath, key_of: Callable[[Row], Row], key: Row) -> Iterator[Row]:
    """Many decimals are promoted to one double. They all lie between its two neighbours."""
    by = path.doubles[0]
    cell = key[path.columns.index(by)]
    if cell <= NO_CELL:
        return
    below = math.nextafter(spelling.double_value(cell), -math.inf)
    after = spelling.decimal_cell(Decimal(below)) if math.isfinite(below) else EMPTY
    others = tuple([cell for column, cell in zip(path.columns, key, strict=True) if column not in path.doubles])
    for row in order.rows(others, after):
        if promoted(row[by]) > cell:
            return
        if key_of(row) == key:
            yield row
