"""The home task's catalog: which stored table holds each relation and view, and whether it is ready."""

from collections import defaultdict
from collections.abc import Collection, Iterable

import msgspec
from msgspec.structs import replace

from dqlang.tables.schema import Row, TableKind
from dqlang.tables.storage import HostTable
from topology.formats.tables import BOOKMARKS, CATALOG, Bookmarks, TableEntry, TableStatus
from topology.model.compiled import CompiledApplication
from workers.tables.store import TableStore
from workers.tables.table import StoredTable


class TableCatalog:
    """A table catalog gives each definition a stored table of its own, so that a new one starts empty."""

    def __init__(self, compiled: CompiledApplication, store: TableStore) -> None:
        self._declared = compiled.application.tables
        self._digests = compiled.table_digests
        self._store = store
        self._saved_bookmarks = store.table(BOOKMARKS).get(("",))
        self.bookmarks = msgspec.convert(self._saved_bookmarks or (), Bookmarks)
        self.entries = {name: msgspec.convert(value, TableEntry) for (name,), value in store.table(CATALOG).scan()}
        self._readers = defaultdict[str, list[str]](list)
        for name, table in self._declared.items():
            for each in table.inputs:
                self._readers[each].append(name)

    def adopt_definitions(self) -> None:
        """Brings the entries in line with the application. Only a migration removes the rows of clients."""
        for name, entry in list(self.entries.items()):
            if name not in self._declared and entry.kind is not TableKind.CLIENT:
                self._put(name, None)
        changed = []
        for name, table in self._declared.items():
            known, digest = self.entries.get(name), self._digests[name]
            if known is None or known.kind is not table.kind:
                changed.append(name)
            elif known.digest != digest and table.kind is TableKind.CLIENT:
                self._put(name, replace(known, digest=digest))
            elif known.digest != digest:
                changed.append(name)
        self.renew(changed)
        reported = self.bookmarks.reported
        self.bookmarks.reported = {name: reported[name] for name in reported if name in self._declared}

    def table(self, name: str, part: str = "") -> StoredTable:
        id = self.entries[name].id
        return self._store.table(f"{id}/{part}" if part else id)

    def is_declared(self, name: str) -> bool:
        return name in self._declared

    def status(self, name: str) -> TableStatus:
        return self.entries[name].status

    def filling(self) -> set[str]:
        return {name for name, entry in self.entries.items() if entry.status is TableStatus.FILLING}

    def is_reported(self, name: str, digest: str | None = None) -> bool:
        """Whether an earlier fill of this or the present definition has reported the rows or matches that fail."""
        return self.bookmarks.reported.get(name) == (digest or self._digests[name])

    def new_id(self, name: str) -> str:
        self.bookmarks.last_number += 1
        return f"{name}/{self.bookmarks.last_number}"

    def renew(self, names: Iterable[str]) -> None:
        """Gives these tables, and all views above them, new stored tables that are still to be filled."""
        for name in sorted(self._with_readers(names)):
            table = self._declared[name]
            status = TableStatus.READY if table.kind is TableKind.CLIENT else TableStatus.FILLING
            self._put(
                name, TableEntry(self.new_id(name), table.kind, tuple(table.columns), self._digests[name], status)
            )

    def mark_ready(self, names: Iterable[str]) -> None:
        for name in names:
            self._put(name, replace(self.entries[name], status=TableStatus.READY))
            self.bookmarks.reported[name] = self._digests[name]

    def mark_failed(self, names: Collection[str], error: str) -> None:
        """The views above them fail too. All keep their rows, from which `changes of` goes on after a retry."""
        for name in sorted(self._with_readers(names)):
            if self.status(name) is not TableStatus.FAILED:
                reason = error if name in names else f"it depends on {min(names)}, where {error}"
                self._put(name, replace(self.entries[name], status=TableStatus.FAILED, error=reason))
                self.bookmarks.reported.pop(name, None)  # It misses the matches of later steps.

    def failed_under(self, name: str) -> set[str]:
        """The view if it has failed, with the failed views under it."""
        found, open = set[str](), [name]
        while open:
            if (name := open.pop()) in self._declared and name not in found and self.status(name) is TableStatus.FAILED:
                found.add(name)
                open += self._declared[name].inputs
        return found

    def unused_ids(self, also_used: Collection[str]) -> list[str]:
        """The stored tables that belong to no entry, and are not `also_used`."""
        current = {entry.id for entry in self.entries.values()}
        return [
            id
            for id in self._store.ids()
            if not id.startswith("/") and id not in also_used and "/".join(id.split("/")[:2]) not in current
        ]

    def save(self) -> None:
        if (bookmarks := msgspec.to_builtins(self.bookmarks)) != self._saved_bookmarks:
            put(self._store.table(BOOKMARKS), ("",), bookmarks)
            self._saved_bookmarks = bookmarks

    def _with_readers(self, names: Iterable[str]) -> set[str]:
        found, open = set[str](), list(names)
        while open:
            if (name := open.pop()) not in found:
                found.add(name)
                open += self._readers[name]
        return found

    def _put(self, name: str, entry: TableEntry | None) -> None:
        """Any change of an entry ends the fill that was under way."""
        if former := self.entries.pop(name, None):
            self.bookmarks.cursors.pop(former.id, None)
        if entry:
            self.entries[name] = entry
        put(self._store.table(CATALOG), (name,), msgspec.to_builtins(entry))


def put(table: HostTable, row: Row, value: object) -> None:
    """Gives a row this value, whether or not the table holds it. `None` removes it."""
    if table.get(row) is None:
        if value is not None:
            table.insert(row, value)
    elif value is None:
        table.delete(row)
    else:
        table.update(row, value)
