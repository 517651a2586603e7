"""Selects rows by users' values, and turns rows into Python values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import call

from demaq.client.tables.names import unknown_column
from dqlang.errors import Error, XQueryError
from dqlang.tables.cells import PythonValue, column_converter, converter
from dqlang.tables.schema import Column, ColumnType, Row
from workers.tables.snapshot import TableSnapshot

NUMBER_TYPES = (ColumnType.INTEGER, ColumnType.DECIMAL, ColumnType.DOUBLE)


def where_cells(table: str, columns: Sequence[Column], where: Mapping[str, object]) -> dict[int, str]:
    """The cells that a row must have, by the numbers of their columns. Text is cast, and `None` is the empty cell."""
    if not isinstance(where, Mapping):
        raise Error(f"`where` maps column names to values, but this is of type {type(where).__name__}")
    numbers, cells = {column.name: number for number, column in enumerate(columns)}, {}
    for name, value in where.items():
        if name not in numbers:
            raise Error(unknown_column(table, name, columns))
        try:
            cells[numbers[name]] = converter(columns[numbers[name]].type, is_optional=True).from_python(value)
        except XQueryError as error:
            raise Error(f"cannot select from {table} by column {name}: {error.description}") from None
    return cells


def select_rows(
    snapshot: TableSnapshot, name: str, where: Mapping[str, object]
) -> tuple[tuple[Column, ...], Iterator[Row]]:
    """A table's columns as the snapshot has them, and those of its rows that have these values."""
    columns = snapshot.entry(name).columns
    return columns, snapshot.rows(name, where_cells(name, columns, where))


def python_rows(columns: Sequence[Column], rows: Iterable[Row]) -> Iterator[dict[str, PythonValue]]:
    names = [column.name for column in columns]
    converters = [column_converter(column).to_python for column in columns]
    return (dict(zip(names, map(call, converters, row), strict=True)) for row in rows)
