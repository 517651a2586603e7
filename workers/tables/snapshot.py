"""Reads the relations and views of a store as they were committed at one moment."""

import copy
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple, Self

from msgspec import msgpack

from dqlang.errors import Error
from dqlang.tables.schema import Row
from topology.formats.rows import RowKind, TableHead, decode_table_head
from topology.formats.tables import CATALOG, VERSION, TableEntry, TableStatus, Version
from workers.store.database import Store
from workers.store.ranges import RangeSnapshot, SnapshotClosed
from workers.tables.demand import IndexDemand
from workers.tables.ordering import (
    FIRST_PAGE_ROWS,
    MAX_PAGE_ROWS,
    SMALL_ROWS,
    KeyOrdering,
    key_after,
    matcher,
    narrowest,
    range_end,
)

_CATALOG = KeyOrdering(CATALOG)
_VERSION_KEY = KeyOrdering(VERSION).key(("",))
_ALL_ROWS: Mapping[int, str] = MappingProxyType({})
_decode_entry = msgpack.Decoder(TableEntry).decode
_decode_version = msgpack.Decoder(Version).decode


class TableNotReady(Error):
    """A relation or a view is still being filled."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is not ready: it is being filled")
        self.name = name


class TableFailed(Error):
    """A view has failed, or one that it reads has."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"{name} has failed, and `demaq retry` recomputes it: {reason}")
        self.name = name


class _Table(NamedTuple):
    entry: TableEntry
    is_ready: bool
    size: int
    orderings: list[KeyOrdering]
    serving: dict[tuple[int, ...], KeyOrdering]
    """By the columns of earlier look-ups, the ordering in which their rows are one range."""


class TableSnapshot:
    """A table snapshot shows all relations and views at one version. Any number of threads may read it.

    The methods that take a name raise `TableNotReady` or `TableFailed`. While it is open, RocksDB keeps the files and
    write buffers of that moment.
    """

    def __init__(self, store: Store, demand: IndexDemand | None = None) -> None:
        """`demand` takes the requests for indexes."""
        self._prefix = store.prefix
        self._demand = demand
        self._open: RangeSnapshot | None = store.ranges.snapshot()
        memo = self._open.memo
        if self._prefix not in memo:
            stored = self._open.get(self._prefix + _VERSION_KEY)
            memo[self._prefix] = (_decode_version(stored) if stored else Version(), {})
        self.version: Version = memo[self._prefix][0]
        self._tables: dict[str, _Table] = memo[self._prefix][1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._open = None

    def share(self) -> Self:
        """Another handle of the same snapshot. Each is closed by itself."""
        return copy.copy(self)

    def catalog(self) -> dict[str, TableEntry]:
        """The entries of all relations and views, also of those that cannot be read."""
        first = _CATALOG.key(())
        return {name: self._table(name).entry for (name,) in self._stream(_CATALOG, first, range_end(first))}

    def entry(self, name: str) -> TableEntry:
        return self._readable(name).entry

    def count(self, name: str) -> int:
        return self._readable(name).size

    def contains(self, name: str, row: Row) -> bool:
        return self._ranges.get(self._prefix + self._readable(name).orderings[0].key(row)) is not None

    def rows(self, name: str, where: Mapping[int, str] = _ALL_ROWS, after: Row | None = None) -> Iterator[Row]:
        """The rows with these cells in these columns, sorted and lazily.

        With `after`, it gives those that are greater as tuples, so `after` may be cut short.
        """
        table = self._readable(name)
        ordering, few = self._choose(table, where)
        if few is not None:
            return iter(sorted(row for row in filter(matcher(where), few) if after is None or row > after))
        fixed = ordering.fixed(where)
        start = prefix = ordering.prefix([where[column] for column in fixed])
        if after is not None:
            start = max(start, key_after(ordering.prefix((*(where[column] for column in ordering.leading), *after))))
        rows = self._stream(ordering, start, range_end(prefix))
        return rows if len(set(fixed)) == len(where) else filter(matcher(where), rows)

    def indexed(self, name: str, where: Mapping[int, str]) -> dict[int, str]:
        """The part of `where` for which `rows` passes over few rows or none. It asks for an index for the rest."""
        if tuple(where) in (table := self._readable(name)).serving:
            return dict(where)
        ordering, few = self._choose(table, where)
        return dict(where) if few is not None else {column: where[column] for column in ordering.fixed(where)}

    @property
    def _ranges(self) -> RangeSnapshot:
        if (ranges := self._open) is None:
            raise SnapshotClosed
        return ranges

    def _choose(self, table: _Table, where: Mapping[int, str]) -> tuple[KeyOrdering, list[Row] | None]:
        """The best ordering that gives the rows in order. If that has other rows too: all candidates, if few."""
        ordering = known = table.serving.get(tuple(where))
        if ordering is None:
            if max(where, default=-1) < len(where):
                return table.orderings[0], None
            usable = (each for each in table.orderings if all(map(where.__contains__, each.leading)))
            ordering = narrowest(usable, where)
        if self._demand and ordering.index:
            self._demand.note_use(table.entry.id, ordering.leading)
        if known or ordering.serves(where):
            table.serving[tuple(where)] = ordering
            return ordering, None
        unsorted = narrowest(table.orderings, where)
        prefix = self._prefix + unsorted.prefix(where[column] for column in unsorted.fixed(where))
        keys, is_last = self._ranges.page(prefix, range_end(prefix), SMALL_ROWS + 1)
        if is_last:
            return ordering, unsorted.rows(keys, self._prefix)
        if self._demand:
            self._demand.request(table.entry.id, where)
        return ordering, None

    def _stream(self, ordering: KeyOrdering, start: bytes, end: bytes) -> Iterator[Row]:
        start, end, limit = self._prefix + start, self._prefix + end, FIRST_PAGE_ROWS
        while True:
            keys, is_last = self._ranges.page(start, end, limit)
            yield from ordering.rows(keys, self._prefix)
            if is_last:
                return
            start, limit = key_after(next(reversed(keys))), min(4 * limit, MAX_PAGE_ROWS)

    def _readable(self, name: str) -> _Table:
        table = (self._open and self._tables.get(name)) or self._table(name)
        if table.is_ready:
            return table
        if table.entry.status is TableStatus.FAILED:
            raise TableFailed(name, table.entry.error)
        raise TableNotReady(name)

    def _table(self, name: str) -> _Table:
        ranges = self._ranges
        if table := self._tables.get(name):
            return table
        if (stored := ranges.get(self._prefix + _CATALOG.key((name,)))) is None:
            raise TableNotReady(name)
        entry = _decode_entry(stored)
        stored = ranges.get(self._prefix + RowKind.TABLE_HEAD + entry.id.encode())
        head = decode_table_head(stored) if stored else TableHead()
        orderings = [KeyOrdering(entry.id, index) for index in (None, *head.indexes)]
        table = self._tables[name] = _Table(entry, entry.status is TableStatus.READY, head.size, orderings, {})
        return table
