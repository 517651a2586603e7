"""The interface between compiled views and the engine that stores their tables."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from dqlang.tables.schema import Row


class HostIndex(Protocol):
    """An index finds the rows of a table by the cells of some columns. It sees each write at once."""

    def rows(self, key: Row) -> Iterable[Row]:
        """The rows with these cells, in any order. They are read lazily, and the table must not change meanwhile."""


class HostOrder(Protocol):
    """An order is an index whose rows of one key are sorted by the cell of one more column."""

    def rows(self, key: Row, after: str | None = None, reverse: bool = False) -> Iterator[Row]:
        """The rows with these cells, lazily. With `after`, only those whose further cell is greater."""


class HostTable(Protocol):
    """A table maps rows to values, which are anything that MessagePack holds except `None`.

    Nobody changes a value in place. A tuple may come back as a list.
    """

    @property
    def size(self) -> int: ...

    def get(self, row: Row) -> Any:
        """The row's value, or `None` if the table does not hold the row."""

    def insert(self, row: Row, value: Any) -> None:
        """Adds a row that the table does not hold."""

    def update(self, row: Row, value: Any) -> None:
        """Replaces the value of a row that the table holds."""

    def delete(self, row: Row) -> None:
        """Removes a row that the table holds."""

    def count(self, row: Row, weight: int) -> int:
        """Adds to a row's value, which is a count. Returns 1 if the row has come, -1 if it has gone, and else 0."""

    def scan(self, after: Row | None = None) -> Iterator[tuple[Row, Any]]:
        """The rows behind `after`, in order. It is too slow for each step. Rows that it has passed may be changed."""

    def index(self, columns: tuple[int, ...]) -> HostIndex:
        """Asks for an index. If the table has rows, the engine builds a new one before it runs the code that asked."""

    def ordered(self, columns: tuple[int, ...], by: int) -> HostOrder:
        """Asks, as `index` does, for an index whose rows are sorted by the column `by`, which is not in `columns`."""
