"""Keeps the relations that follow histories, in the home task.

The home stores what each source has sent by message, whatever definition that source runs. So a source only names a
message that has gone, and workers may be upgraded in any order. A relation is filled from these *origins* once all its
sources have sent their older messages under the home's own definition.
"""

from collections.abc import Iterable
from itertools import islice

from dqlang.tables.schema import Row, TableKind
from dqlang.tables.storage import HostTable
from dqlang.views.interface import Changes
from topology.formats.commands import FillRelation, HistoryStep, MessageRows
from topology.formats.plan import Address
from topology.formats.tables import ORIGINS, HomeState, RowOrigins, TableStatus
from workers.engine.context import TaskContext
from workers.engine.views.catalog import TableCatalog
from workers.engine.views.sources import sources_of
from workers.tables.store import TableStore


class HistoryRelations:
    """History relations are multisets: the value of a row is the number of messages and items that give it."""

    def __init__(self, context: TaskContext, store: TableStore, catalog: TableCatalog, state: HomeState) -> None:
        self._store = store
        self._catalog = catalog
        self._origins = state.origins
        self._sources = {
            name: [str(task) for task in sources_of(table.queues, context.plan)]
            for name, table in context.application.tables.items()
            if table.kind is TableKind.HISTORY
        }
        self._live: dict[tuple[str, Address, int], tuple[HostTable, HostTable]] = {}
        """The origins and the rows of the relations that are ready, by relation, source and fill."""

    def void_incomplete(self) -> None:
        """Renews the relations that hold rows although a source has begun anew, as all do after a migration."""
        cursors, entries = self._catalog.bookmarks.cursors, self._catalog.entries
        begun = (n for n in self._sources if entries[n].status is TableStatus.READY or entries[n].id in cursors)
        self._catalog.renew([name for name in begun if not self.has_all_origins(name)])
        self._live.clear()

    def has_all_origins(self, name: str) -> bool:
        known, digest = self._origins.get(name, {}), self._catalog.entries[name].digest
        return all(
            task in known and known[task].is_complete and known[task].digest == digest for task in self._sources[name]
        )

    def origin_ids(self) -> set[str]:
        return {each.id for known in self._origins.values() for each in known.values()}

    def receive(self, command: FillRelation) -> None:
        name, task = command.relation, str(command.source)
        known = self._origins.setdefault(name, {})
        if not command.digest:
            known.pop(task, None)
            if not known:
                del self._origins[name]
            self.void_incomplete()
            return
        if task not in known or known[task].fill != command.fill:
            known[task] = RowOrigins(self._catalog.new_id(name) + ORIGINS, command.digest, command.fill)
            self.void_incomplete()
        for change in command.changes:
            _store_origin(self._store.table(known[task].id), change)
        known[task].is_complete = command.is_last

    def apply(self, step: HistoryStep, changes: Changes) -> None:
        """Applies one part of a step, and adds what has changed to `changes`."""
        for change in step.changes:
            name = change[0]
            if live := self._live.get((name, step.source, step.fills[name])):
                net = changes.setdefault(name, {})
                for _, rows, weight in _store_origin(live[0], change):
                    _count(live[1], rows, weight, net)
            else:
                self._apply_slowly(step, change, changes)

    def fill(self, name: str, max_rows: int) -> int:
        """Takes in more origins of a relation that has them all. Returns the number of rows."""
        cursors, id, table = self._catalog.bookmarks.cursors, self._catalog.entries[name].id, self._catalog.table(name)
        first, after = cursors.get(id, (0, ""))
        taken = 0
        for number, task in islice(enumerate(self._sources[name]), first, None):
            origins = self._store.table(self._origins[name][task].id)
            for (origin,), rows in origins.scan((after,) if number == first and after else None):
                _count(table, map(tuple, rows), 1, {})
                if (taken := taken + len(rows)) >= max_rows:
                    cursors[id] = number, origin
                    return taken
        self._catalog.mark_ready([name])
        return taken

    def _apply_slowly(self, step: HistoryStep, change: MessageRows, changes: Changes) -> None:
        """For the first change after a start, and for a relation that is not ready."""
        name, task = change[0], str(step.source)
        known = self._origins.get(name, {}).get(task)
        if known is None or known.fill != step.fills[name]:  # The step has waited, and a later fill covers it.
            return
        origins = self._store.table(known.id)
        stored = _store_origin(origins, change)
        if task not in self._sources.get(name, ()):
            return
        entry, table = self._catalog.entries[name], self._catalog.table(name)
        if entry.status is TableStatus.READY:
            self._live[name, step.source, known.fill] = origins, table
            for _, rows, weight in stored:
                _count(table, rows, weight, changes.setdefault(name, {}))
        elif cursor := self._catalog.bookmarks.cursors.get(entry.id):
            for origin, rows, weight in stored:
                if (self._sources[name].index(task), origin) <= tuple(cursor):
                    _count(table, rows, weight, {})


def _store_origin(origins: HostTable, change: MessageRows) -> list[tuple[str, Iterable[Row], int]]:
    """Returns each origin that has come or gone, with its rows and their weight."""
    _, seqno, portion, rows = change
    if rows is not None:
        origins.insert((origin := f"{seqno:014x}{portion:x}",), rows)
        return [(origin, rows, 1)]
    removed: list[tuple[str, Iterable[Row], int]] = []
    while rows := origins.get((origin := f"{seqno:014x}{len(removed):x}",)):
        origins.delete((origin,))
        removed.append((origin, map(tuple, rows), -1))
    return removed


def _count(table: HostTable, rows: Iterable[Row], weight: int, net: dict[Row, int]) -> None:
    for row in rows:
        table.count(row, weight)
        if total := net.get(row, 0) + weight:
            net[row] = total
        else:
            del net[row]
