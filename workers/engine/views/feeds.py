"""Sends the changes of tables to their `changes of` queues."""

import re
from collections.abc import Callable, Iterable, Mapping
from itertools import islice

from msgspec.structs import replace

from dqlang.tables.cells import EMPTY, column_converter
from dqlang.tables.schema import Column, ColumnType, Row, TableKind
from dqlang.views.interface import Changes
from dqlang.xdm.markup import escape_attribute
from topology.formats.tables import Feed, TableDefinition, TableStatus
from workers.engine.views.catalog import TableCatalog
from workers.engine.views.consequences import Consequences
from workers.tables.store import TableStore

_Writer = Callable[[str, Row], bytes]

_is_special = re.compile(r'[&<>"\x00-\x1f]').search


class Feeds:
    """Feeds tell each `changes of` queue of every row that its table gains or loses, once.

    A queue starts when its table is first ready. When the table has been filled anew, the queue gets the difference
    between the old rows and the new ones in chunks, while steps go on. So it does when its table has gone, and it
    follows one of another name.
    """

    def __init__(self, queues: Mapping[str, str], store: TableStore, catalog: TableCatalog) -> None:
        """`queues` has the table of each queue."""
        self._tables = queues
        self._store = store
        self._catalog = catalog
        self._feeds = catalog.bookmarks.feeds = {
            queue: replace(feed, table=queues[queue])
            for queue, feed in catalog.bookmarks.feeds.items()
            if queue in queues and (queues[queue] == feed.table or not catalog.is_declared(feed.table))
        }
        self._writers: dict[tuple[Column, ...], _Writer] = {}
        self.tables = frozenset(queues.values())

    @property
    def awaits_first_fill(self) -> bool:
        """Whether a new queue's table is being filled. A step that ran meanwhile would never reach the queue."""
        new = (table for queue, table in self._tables.items() if queue not in self._feeds)
        return any(self._catalog.status(table) is TableStatus.FILLING for table in new)

    @property
    def is_behind(self) -> bool:
        return any(feed.target for feed in self._feeds.values())

    def used_ids(self) -> set[str]:
        return {table.id for feed in self._feeds.values() for table in (feed.told, feed.target) if table}

    def follow_catalog(self) -> None:
        """Starts the new queues whose tables are ready, and aims the others at their tables' new definitions."""
        for queue, name in self._tables.items():
            entry = self._catalog.entries[name]
            if entry.status is TableStatus.READY:
                current = TableDefinition(entry.id, entry.columns)
                feed = self._feeds.setdefault(queue, Feed(name, current))
                if feed.told.id == current.id:
                    feed.told = current
                elif feed.target is None:
                    feed.target = current

    def send(self, changes: Changes, consequences: Consequences) -> None:
        """Sends the net changes of a step, which the tables hold already."""
        for queue, feed in self._feeds.items():
            if not (rows := changes.get(feed.table)):
                continue
            entry = self._catalog.entries[feed.table]
            if entry.kind is TableKind.HISTORY:
                rows = self._first_and_last_copies(entry.id, rows)
            if feed.target and feed.target.id == entry.id:
                rows = {row: weight for row, weight in rows.items() if self._has_passed(feed, row)}
            elif feed.told.id != entry.id:
                continue
            write = self._writer(entry.columns)
            removed = [write("removed", row) for row in sorted(rows) if rows[row] < 0]
            consequences.enqueue(queue, removed + [write("added", row) for row in sorted(rows) if rows[row] > 0])

    def catch_up(self, max_rows: int, consequences: Consequences) -> None:
        """Compares so many more rows of the old and the new definitions."""
        for queue, feed in self._feeds.items():
            while feed.target and max_rows > 0:
                scanned, other = (feed.target, feed.told) if feed.is_adding else (feed.told, feed.target)
                rows = [row for row, _ in islice(self._store.table(scanned.id).scan(feed.cursor), max_rows)]
                write, element = self._writer(scanned.columns), "added" if feed.is_adding else "removed"
                differing = (row for row in rows if not self._holds(other, scanned.columns, row))
                consequences.enqueue(queue, (write(element, row) for row in differing))
                if len(rows) == max_rows:
                    feed.cursor = rows[-1]
                elif feed.is_adding:
                    feed.told, feed.target, feed.is_adding, feed.cursor = feed.target, None, False, None
                else:
                    feed.is_adding, feed.cursor = True, None
                max_rows -= len(rows)

    def _has_passed(self, feed: Feed, row: Row) -> bool:
        """Whether the queue knows the row as the target has it. If not, `catch_up` will still compare it."""
        assert feed.target, "the feed is catching up"
        is_passed = feed.cursor is not None and row <= feed.cursor
        if self._holds(feed.told, feed.target.columns, row):
            return is_passed or feed.is_adding
        return is_passed and feed.is_adding

    def _holds(self, table: TableDefinition, columns: Iterable[Column], row: Row) -> bool:
        is_alike = [column[:2] for column in table.columns] == [column[:2] for column in columns]
        return is_alike and self._store.table(table.id).get(row) is not None

    def _first_and_last_copies(self, id: str, rows: dict[Row, int]) -> dict[Row, int]:
        """A history relation counts equal rows, but shows each once."""
        count_of = self._store.table(id).get
        return {row: weight for row, weight in rows.items() if count_of(row) in (None, weight)}

    def _writer(self, columns: tuple[Column, ...]) -> _Writer:
        if columns not in self._writers:
            self._writers[columns] = _writer(columns)
        return self._writers[columns]


def _writer(columns: tuple[Column, ...]) -> _Writer:
    parts = [(column.name, column_converter(column).to_text) for column in columns]
    template = "<%s" + "".join(f' {column.name}="%s"' for column in columns) + "/>"
    spelled = [(place, parts[place][1]) for place, column in enumerate(columns) if column.type is not ColumnType.STRING]

    def write(element: str, row: Row) -> bytes:
        texts = list(row)
        if EMPTY not in row:  # The usual case: each string is its own cell, and nothing needs escaping.
            for place, to_text in spelled:
                texts[place] = to_text(texts[place])
            if not _is_special("".join(texts)):
                return (template % (element, *texts)).encode()
        attributes = [
            f' {name}="{escape_attribute(to_text(cell))}"'
            for (name, to_text), cell in zip(parts, row, strict=True)
            if cell != EMPTY
        ]
        return f"<{element}{''.join(attributes)}/>".encode()

    return write
