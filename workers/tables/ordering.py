"""The keys under which a table's rows are stored: once in their own order, and once more for each index."""

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import chain, count, takewhile
from typing import TypeVar

from dqlang.tables.schema import Row, cells_getter
from topology.formats.rows import RowKind, StoredIndex

SMALL_ROWS = 64
"""A look-up that passes over no more rows than this needs no index of its own."""
FIRST_PAGE_ROWS = 16
MAX_PAGE_ROWS = 1024

_Ordering = TypeVar("_Ordering", bound="KeyOrdering")


def index_name(table_id: str, number: int) -> str:
    """The text with which the keys of an index start."""
    return f"{RowKind.TABLE_INDEX.decode()}{table_id}\0{number}"


class KeyOrdering:
    """A key ordering maps rows to keys, which sort by the cells of its leading columns and then as the rows do."""

    def __init__(self, table_id: str, index: StoredIndex | None = None) -> None:
        """Without an index, it is that of the table's own rows, which has no leading columns."""
        self.index = index
        self.leading = index.leading if index else ()
        self.leading_cells = cells_getter(self.leading)
        self._name = index_name(table_id, index.number) if index else RowKind.TABLE.decode() + table_id
        self._parts_before_row = self._name.count("\0") + 1 + len(self.leading)

    @property
    def is_built(self) -> bool:
        return self.index is None or self.index.unbuilt_from is None

    def key(self, row: Row) -> bytes:
        """The key of a row, or of its first cells."""
        if self.index is None:
            return "\0".join((self._name, *row)).encode()
        return "\0".join((self._name, *self.leading_cells(row), *row)).encode()

    def keys(self, rows: Iterable[Row]) -> list[bytes]:
        """The keys of many whole rows, which spares a call for each."""
        name, join, leading_cells = (self._name,), "\0".join, self.leading_cells
        if self.index is None:
            return [join(name + row).encode() for row in rows]
        return [join(name + leading_cells(row) + row).encode() for row in rows]

    def rows(self, keys: Iterable[bytes], prefix: bytes = b"") -> list[Row]:
        """The rows of some keys, each of which has a store's `prefix` before it."""
        skipped = prefix.count(0) + self._parts_before_row
        return [tuple(key.decode().split("\0")[skipped:]) for key in keys]

    def fixed(self, columns: Collection[int]) -> tuple[int, ...]:
        """The longest start of its keys that has only these columns. A column may occur twice."""
        return tuple(takewhile(columns.__contains__, chain(self.leading, count())))

    def serves(self, columns: Collection[int], by: int | None = None) -> bool:
        """Whether the rows with given cells in `columns` are one range, which is sorted by the column `by`."""
        fixed = self.fixed(columns)
        following = self.leading[len(fixed)] if len(fixed) < len(self.leading) else len(fixed) - len(self.leading)
        return set(fixed) == set(columns) and by in (None, following)

    def prefix(self, cells: Iterable[str]) -> bytes:
        """The first key of the range that starts with these cells. The range ends at `range_end` of it."""
        return "\0".join((self._name, *cells)).encode()


def range_end(prefix: bytes) -> bytes:
    return prefix + b"\1"


def key_after(key: bytes) -> bytes:
    return key + b"\0"


def narrowest(orderings: Iterable[_Ordering], columns: Collection[int]) -> _Ordering:
    """The first built ordering among those that fix the most of these columns."""
    return max((each for each in orderings if each.is_built), key=lambda each: len(set(each.fixed(columns))))


def matcher(where: Mapping[int, str]) -> Callable[[Row], bool]:
    cells, wanted = cells_getter(tuple(where)), tuple(where.values())
    return lambda row: cells(row) == wanted
