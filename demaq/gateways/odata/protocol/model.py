"""The entity model of a service: an entity set for each table, and a property for each column."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

from demaq.gateways.odata.protocol.errors import bad_query, quoted
from demaq.gateways.odata.protocol.row_ids import RowIds
from dqlang.errors import suggestion
from dqlang.tables.schema import Column, ColumnType, Row
from dqlang.tables.spelling import string_cell
from topology.interfaces.identifiers import odata_identifiers

KEY_NAME = "rowId"
KEY = -1
"""Stands for `rowId` where the position of a column is expected."""


class EdmType(enum.StrEnum):
    """An EDM type is the OData type of a property or an expression."""

    STRING = "Edm.String"
    BOOLEAN = "Edm.Boolean"
    INTEGER = "Edm.Int64"
    DECIMAL = "Edm.Decimal"
    DOUBLE = "Edm.Double"
    DATE = "Edm.Date"
    DATE_TIME = "Edm.DateTimeOffset"
    DURATION = "Edm.Duration"
    TIME = "Edm.TimeOfDay"
    NULL = "null"
    """The type of the literal `null`."""


EDM_TYPES = {column_type: EdmType[column_type.name] for column_type in ColumnType}


class ListedTable(NamedTuple):
    """A listed table is a relation or a view, with what its service says of it."""

    name: str
    columns: Sequence[Column]
    is_writable: bool
    owner_column: str | None
    """The column behind `by`."""


class RowOwner(NamedTuple):
    """A row owner is a caller, with the position of the column in which its rows hold its name."""

    name: str
    position: int


class EntitySet:
    """An entity set is a relation or a view as a service shows it to one caller."""

    def __init__(self, namespace: str, name: str, listed: ListedTable, caller: str | None) -> None:
        table, columns, is_writable, owner_column = listed
        self.name = name
        self.type_name = f"{namespace}.{name}"
        self.table = table
        self.columns = tuple(columns)
        self.is_writable = is_writable
        self.row_ids = RowIds(table, len(columns))
        identifiers = odata_identifiers([column.name for column in columns], taken=[KEY_NAME])
        self.property_names = (*identifiers.values(), KEY_NAME)
        """By position. `rowId` is last, so `KEY` selects it."""
        self.positions = {column.name: position for position, column in enumerate(columns)}
        """By the name of the property, and by that of the column where it differs."""
        self.positions |= {name: position for position, name in enumerate(identifiers.values())} | {KEY_NAME: KEY}
        names = [column.name for column in columns]
        assert caller or not owner_column, "a service with `by` knows its callers"
        self.owner = RowOwner(caller, names.index(owner_column)) if caller and owner_column else None
        """If there is one, the set has only its rows."""

    def admits(self, row: Row) -> bool:
        """Whether the caller may see and change this row."""
        return self.owner is None or row[self.owner.position] == string_cell(self.owner.name)

    def position(self, name: str) -> int:
        """Raises `Refusal` if there is no such property."""
        if (position := self.positions.get(name)) is None:
            raise bad_query(self.unknown_property(name))
        return position

    def unknown_property(self, name: str) -> str:
        return f"{self.name} has no property {quoted(name)}{suggestion(name[:200], self.property_names)}"


class EntityModel:
    """An entity model holds the entity sets of one service, for one caller."""

    def __init__(self, service: str, tables: Sequence[ListedTable], caller: str | None) -> None:
        """`caller` is `None` if the service does not know its callers by name."""
        self.service = service
        self.caller = caller
        self.namespace = f"Demaq.{odata_identifiers([service])[service]}"
        names = odata_identifiers([table.name for table in tables])
        self.sets = [EntitySet(self.namespace, names[table.name], table, caller) for table in tables]
        self.sets_by_name = {name: each for each in self.sets for name in (each.table, each.name)}
        """By the name of the entity set, and by that of the table where it differs."""
