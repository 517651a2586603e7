"""Reports the rows that an erasure cannot judge, since they come from no message."""

from collections.abc import Iterator
from contextlib import closing, suppress

from demaq.client.interface import ApplicationClient
from demaq.client.tables.reader import TablesBehind
from demaq.erasure.report import ErasureEntry
from dqlang.errors import XQueryError
from dqlang.tables.cells import converter
from dqlang.tables.schema import Column, ColumnType, TableKind
from topology.formats.tables import TableStatus

_KEY_TYPES = (ColumnType.STRING, ColumnType.INTEGER, ColumnType.DECIMAL)


def spared_rows(client: ApplicationClient, key: str, *, is_done: bool) -> Iterator[ErasureEntry]:
    """Lists failed views, and client relations with the key. When the erasure `is_done`, any table with it."""
    tables = client.application.tables
    try:
        yield from _counted(client, key, is_done) if tables else ()
    except TablesBehind:  # The erasure itself is complete, so this is no reason to fail.
        relations = (name for name, table in tables.items() if table.kind is TableKind.CLIENT)
        yield from (ErasureEntry(name, "rows", "client-rows", None) for name in relations)


def _counted(client: ApplicationClient, key: str, is_done: bool) -> Iterator[ErasureEntry]:
    with closing(client.open_tables()) as reader, reader.snapshot(stale=not is_done) as snapshot:
        for name, table in snapshot.catalog().items():
            is_clients = table.kind is TableKind.CLIENT
            if table.status is TableStatus.FAILED:
                yield ErasureEntry(name, "rows", "failed-view", None)
            elif table.status is TableStatus.READY and (is_clients or is_done):
                cells = [_cell(column, key) for column in table.columns]
                if count := sum(any(map(str.__eq__, row, cells)) for row in snapshot.rows(name)):
                    yield ErasureEntry(name, "rows", "client-rows" if is_clients else "holds-key", count)


def _cell(column: Column, key: str) -> str:
    """The key as a cell of the column. No cell is a NUL, which stands for a key that the column cannot hold."""
    with suppress(XQueryError):
        if column.type in _KEY_TYPES:
            return converter(column.type).from_python(key)
    return "\0"
