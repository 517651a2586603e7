"""Resolves the names of tables and columns that users give."""

from collections.abc import Iterable

from dqlang.errors import Error, suggestion
from dqlang.tables.schema import Column, TableKind
from topology.model.application import Application

_SHOWN_CHARACTERS = 100


def columns_of(application: Application, name: str) -> tuple[Column, ...]:
    """The columns of a relation or a view."""
    return application.table(name if isinstance(name, str) and name in application.tables else shown(name)).columns


def writable_columns(application: Application, name: str) -> tuple[Column, ...]:
    """The columns of a relation whose rows clients add and remove."""
    columns, table = columns_of(application, name), application.tables[name]
    if table.kind is TableKind.VIEW:
        raise Error(f"{name} is a view, so it cannot be written; change the relations under it")
    if table.kind is TableKind.HISTORY:
        raise Error(f"{name} is a relation from {table.source}, so it cannot be written; its rows follow the messages")
    return columns


def unknown_column(table: str, name: object, columns: Iterable[Column]) -> str:
    """The sentence for a column that a table lacks."""
    names = [column.name for column in columns]
    hint = suggestion(shown(name), names) or f"; it has {', '.join(names)}"
    return f"{table} has no column {shown(name)}{hint}"


def shown(name: object) -> str:
    return str(name)[:_SHOWN_CHARACTERS]
