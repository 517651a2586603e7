"""Carries the home task's tables and waiting batches over to the next layout."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from msgspec import msgpack
from msgspec.structs import replace

from dqlang.semantics.tables import Table
from dqlang.tables.schema import Row, TableKind
from topology.formats.commands import ChangeRows, Pattern
from topology.formats.rows import RowChange, row_key
from topology.formats.tables import (
    BOOKMARKS,
    CATALOG,
    ORIGINS,
    VERSION,
    Bookmarks,
    TableEntry,
    TableStatus,
)
from topology.migration.change import Change
from topology.migration.conversion import RowConversion
from topology.migration.losses import Loss, losses_of
from topology.migration.snapshot import Snapshot

_CONVERTED = "CREATE TABLE converted (key BLOB PRIMARY KEY, position INTEGER) WITHOUT ROWID"
_MERGE = "INSERT INTO converted VALUES (?, ?) ON CONFLICT DO UPDATE SET position = max(position, excluded.position)"


class TableMigration:
    """A table migration copies relations and views as they are, except the client relations that have changed.

    Such a relation gets a new stored table, so that its `changes of` queues can be told the difference to the old one.
    """

    def __init__(
        self, snapshot: Snapshot, change: Change, declared: Mapping[str, Table], scratch: sqlite3.Connection
    ) -> None:
        """Converts the rows in `scratch`, and counts the `losses`."""
        self._snapshot = snapshot
        self._scratch = scratch
        self._declared = declared
        self._catalog = {name: msgpack.decode(value, type=TableEntry) for (name,), value in snapshot.rows(CATALOG)}
        saved = (msgpack.decode(value, type=Bookmarks) for _, value in snapshot.rows(BOOKMARKS))
        self._bookmarks = next(saved, Bookmarks())
        self._copied = {id for id in snapshot.table_ids() if not id.endswith(ORIGINS)} - {CATALOG, BOOKMARKS, VERSION}
        if snapshot.lacks_rows:
            self._keep_only_client_rows(change)
        if change.renaming.queues:
            self._follow_renames(change)
        old, new = change.old.client_relations, change.new.client_relations
        self._conversions = {
            name: RowConversion(name, old[name], new[name]) for name in change.relations if name in old and name in new
        }
        self._removed = {name for name in old if name not in new}
        self._unsafe_removals: set[tuple[str, Pattern]] = set()
        self.losses: list[Loss] = []
        scratch.execute(_CONVERTED)
        for name in sorted(self._removed):
            self._remove(name)
        for name in sorted(self._conversions):
            self._convert(name)
        if self._removed or self._conversions:
            self._void_views()

    def rows(self) -> Iterator[RowChange]:
        """The rows of all tables of the new home. The version comes last."""
        if not self._declared:
            return
        for table_id in sorted(self._copied):
            yield from self._snapshot.stored_rows(table_id)
        converted = self._scratch.execute("SELECT key, position FROM converted")
        yield from ((key, msgpack.encode(position)) for key, position in converted)
        yield from ((row_key(CATALOG, (name,)), msgpack.encode(entry)) for name, entry in self._catalog.items())
        yield row_key(BOOKMARKS, ("",)), msgpack.encode(self._bookmarks)
        yield from self._snapshot.stored_rows(VERSION)

    def batch(self, batch: ChangeRows) -> ChangeRows:
        """A waiting batch, for the new relations."""
        removals = {name: patterns for name, patterns in batch.removals.items() if name not in self._removed}
        additions = {name: rows for name, rows in batch.additions.items() if name not in self._removed}
        for name, conversion in self._conversions.items():
            if name in removals:
                safe = (pattern for pattern in removals[name] if (name, pattern) not in self._unsafe_removals)
                removals[name] = list(filter(None, map(conversion.pattern, safe)))
            if name in additions:
                additions[name] = list(filter(None, map(conversion.row, additions[name])))
        return replace(batch, removals=removals, additions=additions)

    def _follow_renames(self, change: Change) -> None:
        """A table whose queue has only been renamed keeps its definition, and so reports no failed row again."""
        successors, bookmarks = change.renamed_definitions(), self._bookmarks

        def renamed(digest: str) -> str:
            return next((new + digest[len(old) :] for old, new in successors.items() if digest.startswith(old)), digest)

        self._catalog = {name: replace(entry, digest=renamed(entry.digest)) for name, entry in self._catalog.items()}
        bookmarks.reported = {name: renamed(digest) for name, digest in bookmarks.reported.items()}
        bookmarks.feeds = {change.renaming.queue(queue): feed for queue, feed in bookmarks.feeds.items()}

    def _batches(self) -> Iterator[ChangeRows]:
        return (command for command in self._snapshot.unprocessed() if isinstance(command, ChangeRows))

    def _release(self, name: str) -> Iterator[tuple[Row, bytes]]:
        """Takes a relation out of the catalog, and gives its rows. They stay for a queue that was told of them."""
        if (entry := self._catalog.get(name)) is None or entry.kind is not TableKind.CLIENT:
            return iter(())
        del self._catalog[name]
        known = (table for feed in self._bookmarks.feeds.values() for table in (feed.told, feed.target))
        if not any(table and table.id == entry.id for table in known):
            self._copied.discard(entry.id)
        return self._snapshot.rows(entry.id)

    def _remove(self, name: str) -> None:
        reason = "clients cannot change it any more" if name in self._declared else "the relation is removed"
        waiting = sum(len(batch.additions.get(name, ())) for batch in self._batches())
        self.losses += losses_of("row{}", {name: waiting + sum(1 for _ in self._release(name))}, reason)

    def _convert(self, name: str) -> None:
        conversion = self._conversions[name]
        patterns = Counter(pattern for batch in self._batches() for pattern in batch.removals.get(name, ()))
        removals = _RemovalCheck(conversion, patterns)
        stored = self._release(name)
        self._bookmarks.last_number += 1
        entry = TableEntry(
            f"{name}/{self._bookmarks.last_number}",
            TableKind.CLIENT,
            self._declared[name].columns,
            "",
            TableStatus.READY,
        )
        self._catalog[name] = entry
        waiting = ((row, None) for batch in self._batches() for row in batch.additions.get(name, ()))
        for row, position in chain(stored, waiting):
            if (converted := conversion.counted_row(row)) is not None:
                removals.check(row, converted)
                if position:
                    self._scratch.execute(_MERGE, (row_key(entry.id, converted), msgpack.decode(position)))
        self._unsafe_removals.update((name, pattern) for pattern in removals.unsafe)
        unsafe = {name: sum(patterns[pattern] for pattern in removals.unsafe)}
        reason = "with the new columns, it would remove other rows too"
        self.losses += [*conversion.losses(), *losses_of("unprocessed removal{}", unsafe, reason, may_drain=True)]

    def _void_views(self) -> None:
        """Keeps readers from the views whose rows may stem from changed relations, and has the home fill them anew."""
        is_void = dict.fromkeys((*self._removed, *self._conversions), True)
        while above := [
            name
            for name, table in self._declared.items()
            if name not in is_void and any(each in is_void for each in table.inputs)
        ]:
            is_void |= dict.fromkeys(above, True)
        for name, entry in self._catalog.items():
            if entry.kind is TableKind.VIEW and (name in is_void or name not in self._declared):
                self._catalog[name] = replace(entry, digest="", status=TableStatus.FILLING, error="")

    def _keep_only_client_rows(self, change: Change) -> None:
        """Nothing that was derived from lost rows can be trusted, and the catalog may be among them."""
        numbers: defaultdict[str, list[int]] = defaultdict(list)
        for name, _, number in (table_id.partition("/") for table_id in self._copied):
            if name in change.old.client_relations and number.isdecimal():
                numbers[name].append(int(number))
        known, self._catalog = self._catalog, {}
        for name, found in numbers.items():
            table_id = known[name].id if name in known else f"{name}/{max(found)}"
            columns = change.old.client_relations[name]
            self._catalog[name] = TableEntry(table_id, TableKind.CLIENT, columns, "", TableStatus.READY)
        self._copied = {entry.id for entry in self._catalog.values()}
        self._bookmarks = Bookmarks(max((int(table_id.partition("/")[2]) for table_id in self._copied), default=0))


class _RemovalCheck:
    """Finds the waiting removals that, once they are converted, would match a row that they do not match now."""

    def __init__(self, conversion: RowConversion, patterns: Iterable[Pattern]) -> None:
        self.unsafe: set[Pattern] = set()
        self._safe: defaultdict[tuple[int, ...], defaultdict[Pattern, list[Pattern]]]
        self._safe = defaultdict(lambda: defaultdict(list))
        """The old patterns, by the columns and the cells of their converted forms."""
        for pattern in patterns:
            if converted := conversion.pattern(pattern):
                columns = tuple(place for place, cell in enumerate(converted) if cell is not None)
                self._safe[columns][tuple(converted[place] for place in columns)].append(pattern)

    def check(self, row: Row, converted: Row) -> None:
        for columns, by_cells in self._safe.items():
            if patterns := by_cells.get(tuple(converted[place] for place in columns)):
                self.unsafe.update(pattern for pattern in patterns if not _matches(pattern, row))
                patterns[:] = (pattern for pattern in patterns if pattern not in self.unsafe)


def _matches(pattern: Pattern, row: Row) -> bool:
    return all(wanted in (None, cell) for wanted, cell in zip(pattern, row, strict=True))
