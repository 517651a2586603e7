"""The interface between compiled views and the engine that stores their tables."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from dqlang.tables.schema import Row


class HostIndex(Protocol):
    """An index finds the rows of a table by the cells of some columns. It sees each write at once."""

    def rows(self, key: Row) -> Iterable[Row]:
        """The rows with these cells, in any order. The table must not change while they are iterated."""


class HostTable(Protocol):
    """A table maps rows to values, which are anything that MessagePack holds except `None`."""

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

    def scan(self, after: Row | None = None) -> Iterator[tuple[Row, Any]]:
        """The rows behind `after`, in order. It is too slow for each step. Rows that it has passed may be changed."""

    def index(self, columns: tuple[int, ...]) -> HostIndex:
        """Asks for an index. If the table has rows, the engine builds a new one before it runs the code that asked."""
