"""Reads a table along an access path, as it is or as it was before a step.

A delta rule reads through plain functions. Where a table has not changed, they are the store's own methods.
"""

import enum
import math
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias

from dqlang.tables import spelling
from dqlang.tables.cells import EMPTY
from dqlang.tables.keys import NO_CELL, promoted
from dqlang.tables.schema import Row
from dqlang.tables.storage import HostOrder, HostTable

Reader: TypeAlias = Callable[[Row], Any]
"""Gives the rows for a key or, on the path `VALUE`, the value of a row."""


class AccessPath(NamedTuple):
    """An access path says by which columns the rows of a table are found."""

    columns: tuple[int, ...]
    doubles: tuple[int, ...] = ()
    """The columns of integers or decimals for which the key has an xs:double."""

    def key_of(self, row: Row) -> Row:
        if self.doubles:
            return tuple([promoted(row[column]) if column in self.doubles else row[column] for column in self.columns])
        return tuple([row[column] for column in self.columns])


VALUE = AccessPath((-1,))
"""The path from a whole row to its value, or to `None`. It needs no index."""


class TableState(enum.Enum):
    """A table state is one of the sets of rows that a step defines."""

    NEW = enum.auto()
    OLD = enum.auto()
    KEPT = enum.auto()
    """The rows that are both old and new."""
    EITHER = enum.auto()
    """The rows that are old or new."""


def open_reader(table: HostTable, width: int, path: AccessPath) -> Reader:
    """Reads the table as it is, and asks for the index that this takes."""
    if path == VALUE:
        return table.get
    if path.doubles:
        others = tuple(column for column in path.columns if column not in path.doubles)
        return partial(_rows_by_double, table.ordered(others, path.doubles[0]), path)
    if len(path.columns) == width:
        return lambda row: () if table.get(row) is None else (row,)
    return table.index(path.columns).rows


def _rows_by_double(order: HostOrder, path: AccessPath, key: Row) -> Iterator[Row]:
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
        if path.key_of(row) == key:
            yield row


class TableDelta:
    """A table delta reads the other states of a table that holds its new state, by means of the step's changes."""

    def __init__(self, table: HostTable, changes: dict[Row, int], is_weighted: bool) -> None:
        """A table `is_weighted` if the value of a row is its number of copies."""
        self._table = table
        self._changes = changes
        self._is_weighted = is_weighted
        self._readers: dict[tuple[AccessPath, TableState], Reader] = {}
        self._added = {row for row, weight in changes.items() if weight > 0 and self._was_absent(row, weight)}

    @property
    def was_empty(self) -> bool:
        return len(self._added) == len(self._changes) == self._table.size

    def reader(self, path: AccessPath, state: TableState, new: Reader) -> Reader:
        """`new` reads the table as it is."""
        if state is TableState.NEW:
            return new
        if (path, state) not in self._readers:
            self._readers[path, state] = self._values(state) if path == VALUE else self._rows(path, state, new)
        return self._readers[path, state]

    def _was_absent(self, row: Row, weight: int) -> bool:
        return not self._is_weighted or self._table.get(row) == weight

    def _values(self, state: TableState) -> Reader:
        get, changes, is_weighted = self._table.get, self._changes, self._is_weighted
        hides_added, shows_removed = state is not TableState.EITHER, state is not TableState.KEPT

        def value(row: Row) -> Any:
            weight = changes.get(row)
            if weight is None or not (hides_added if weight > 0 else shows_removed):
                return get(row)
            if is_weighted:
                return (get(row) or 0) - weight or None
            return None if weight > 0 else 1

        return value

    def _rows(self, path: AccessPath, state: TableState, new: Reader) -> Reader:
        reader = new
        if self._added and state is not TableState.EITHER:
            reader = _Hiding(new, self._added, path).rows
        if state is TableState.KEPT:
            return reader
        removed: dict[Row, list[Row]] = {}
        for row, weight in self._changes.items():
            if weight < 0 and not (self._is_weighted and self._table.get(row)):
                removed.setdefault(path.key_of(row), []).append(row)
        return (lambda key: chain(removed[key], reader(key)) if key in removed else reader(key)) if removed else reader


class _Hiding:
    """Reads buckets without the added rows, and does not pass over many of these again for each look-up."""

    def __init__(self, new: Reader, added: set[Row], path: AccessPath) -> None:
        self._new = new
        self._added = added
        self._counts: dict[Row, int] = {}
        for key in map(path.key_of, added):
            self._counts[key] = self._counts.get(key, 0) + 1
        self._heads: dict[Row, dict[Row, None]] = {}
        """The first rows of a bucket, up to as many as were added to it."""

    def rows(self, key: Row) -> Iterable[Row]:
        count = self._counts.get(key)
        if count is None:
            return self._new(key)  # type: ignore[no-any-return]
        head = self._heads.get(key)
        if head is None:
            head = self._heads[key] = dict.fromkeys(islice(self._rest(key, {}), count))
        return head if len(head) < count else chain(head, self._rest(key, head))

    def _rest(self, key: Row, head: dict[Row, None]) -> Iterator[Row]:
        added = self._added
        for row in self._new(key):
            if row not in added and row not in head:
                yield row
