"""Applies the batches of clients to their relations."""

from collections.abc import Iterator

from dqlang.tables.schema import Row
from dqlang.views.interface import Changes
from topology.formats.commands import ChangeRows, Pattern
from workers.engine.views.catalog import TableCatalog
from workers.tables.table import StoredTable


def apply_batch(batch: ChangeRows, catalog: TableCatalog) -> Changes:
    """Removes and then adds, and returns the net changes.

    A relation is an observed-remove set. All batches have one order, so a row needs only the position of its latest
    addition: a removal that has observed that one has observed all.
    """
    changes: Changes = {}
    for name, patterns in batch.removals.items():
        table, net = catalog.table(name), changes.setdefault(name, {})
        for pattern in dict.fromkeys(patterns):  # A file that replaces a group names it in each of its rows.
            for row in _matching(table, pattern):
                if (position := table.get(row)) and (batch.observed is None or position <= batch.observed):
                    table.delete(row)
                    net[row] = -1
    for name, rows in batch.additions.items():
        table, net = catalog.table(name), changes.setdefault(name, {})
        for row in rows:
            if table.get(row) is not None:
                table.update(row, batch.position)
                continue
            table.insert(row, batch.position)
            if not net.pop(row, None):
                net[row] = 1
    return {name: net for name, net in changes.items() if net}


def lookups_of(batch: ChangeRows) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The relations and columns by which a batch finds the rows to remove."""
    for name, patterns in batch.removals.items():
        yield from ((name, columns) for columns in {_columns(pattern) for pattern in patterns if None in pattern})


def _matching(table: StoredTable, pattern: Pattern) -> list[Row]:
    where = {place: cell for place, cell in enumerate(pattern) if cell is not None}
    return [tuple(where.values())] if len(where) == len(pattern) else list(table.matching(where))


def _columns(pattern: Pattern) -> tuple[int, ...]:
    return tuple([place for place, cell in enumerate(pattern) if cell is not None])
