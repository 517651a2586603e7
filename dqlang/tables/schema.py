"""The columns of a relation or a view, and the form of its rows."""

import enum
from collections.abc import Callable
from operator import itemgetter
from typing import NamedTuple

Row = tuple[str, ...]
"""A row has one cell for each column; see `dqlang.tables.cells`. Rows sort as their values do."""

MAX_ROW_CHARACTERS = 256 * 1024
"""The limit on the cells of one row together. A row is the key of a Kafka record."""


def cells_getter(columns: tuple[int, ...]) -> Callable[[Row], Row]:
    """A function that gives a row's cells in these columns."""
    if len(columns) > 1:
        return itemgetter(*columns)
    return itemgetter(slice(columns[0], columns[0] + 1) if columns else slice(0))


class ColumnType(enum.StrEnum):
    """A column type is one of the atomic types that a column may have."""

    STRING = "xs:string"
    BOOLEAN = "xs:boolean"
    INTEGER = "xs:integer"
    DECIMAL = "xs:decimal"
    DOUBLE = "xs:double"
    DATE = "xs:date"
    DATE_TIME = "xs:dateTime"
    DURATION = "xs:dayTimeDuration"


class Column(NamedTuple):
    """A column has a name and a type, and may be empty if it is optional."""

    name: str
    type: ColumnType
    is_optional: bool = False


class TableKind(enum.StrEnum):
    """A table's kind says who changes its rows."""

    CLIENT = "client"
    """A relation whose rows clients add and remove."""
    HISTORY = "history"
    """A relation that follows a queue or a slicing."""
    VIEW = "view"
