"""A table whose rows are in RocksDB, behind its uncommitted writes and a cache."""

from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from operator import itemgetter
from typing import Any

from msgspec import msgpack

from dqlang.tables.schema import Row
from topology.formats.rows import RowChange, RowKind, TableHead
from workers.store.database import Store
from workers.tables.cache import CacheSegment, TableCache, row_bytes
from workers.tables.demand import IndexDemand
from workers.tables.index import NarrowedIndex, TableIndex, TableOrder
from workers.tables.index_set import IndexSet
from workers.tables.ordering import key_after, range_end

_ENTRY_BYTES = 200
_UNWRITTEN = object()
_encode, _decode = msgpack.Encoder().encode, msgpack.Decoder().decode


class StoredTable:
    """A stored table is a `HostTable` in a store. A write reads nothing, and reaches the overlay when it is saved."""

    def __init__(
        self,
        table_id: str,
        head: TableHead,
        store: Store,
        cache: TableCache,
        demand: IndexDemand,
        changed: dict[str, "StoredTable"],
    ) -> None:
        """It enters itself in `changed` when it has something to save."""
        self.id = table_id
        self.size = head.size
        self._head = head
        self._head_key = RowKind.TABLE_HEAD + table_id.encode()
        self._store = store
        self._changed = changed
        self._writes: dict[Row, Any] = {}
        """The value of each row that was written since the last commit, or `None` if it was deleted."""
        self._unsaved: dict[Row, bool] = {}
        """For each row that was written since the last save: whether the table held it then."""
        self._segment = CacheSegment[tuple[bytes, int]](cache, itemgetter(1))
        self._cached = self._segment.entries
        """The stored value of a row, and the entry's size. The garbage collector would track a decoded value."""
        self.index_set = IndexSet(table_id, head, store, self._writes, cache, demand)
        self._indexes = self.index_set.indexes
        self._own = self.index_set.orderings[0]
        self._dropped_to: Row | None = None

    @property
    def exists(self) -> bool:
        return bool(self.size or self._head.indexes or self._head.retired)

    def get(self, row: Row) -> Any:
        value = self._writes.get(row, _UNWRITTEN)
        if value is not _UNWRITTEN:
            return value
        if entry := self._cached.get(row):
            return _decode(entry[0])
        if not self._head.size or (stored := self._store.get(self._own.key(row))) is None:
            return None
        self._segment.add(row, (stored, _ENTRY_BYTES + row_bytes(row) + len(stored)))
        return _decode(stored)

    def insert(self, row: Row, value: Any) -> None:
        if not self._unsaved:
            self._begin()
        self._unsaved.setdefault(row, False)
        self._writes[row] = value
        self.size += 1
        for index in self._indexes:
            index.note_insert(row)

    def update(self, row: Row, value: Any) -> None:
        if not self._unsaved:
            self._begin()
        self._unsaved.setdefault(row, True)
        self._writes[row] = value

    def delete(self, row: Row) -> None:
        if not self._unsaved:
            self._begin()
        self._unsaved.setdefault(row, True)
        self._writes[row] = None
        self.size -= 1
        for index in self._indexes:
            index.note_delete(row)

    def count(self, row: Row, weight: int) -> int:
        writes = self._writes
        if row in writes:
            known = writes[row]
        elif entry := self._cached.get(row):
            known = _decode(entry[0])
        else:  # What it reads is about to change, and so is not worth caching.
            stored = self._store.get(self._own.key(row)) if self._head.size else None
            known = stored and _decode(stored)
        if known is None:
            self.insert(row, weight)
            return 1
        if known + weight:
            self.update(row, known + weight)
            return 0
        self.delete(row)
        return -1

    def scan(self, after: Row | None = None) -> Iterator[tuple[Row, Any]]:
        return ((row, self._uncached(row)) for row in self._rows(after))

    def index(self, columns: tuple[int, ...]) -> TableIndex | NarrowedIndex:
        self._changed[self.id] = self
        for index in self._indexes:
            if index.by is not None and index.columns and {*index.columns, index.by} == set(columns):
                return NarrowedIndex(index, columns)
        return self.index_set.index(columns, None)

    def ordered(self, columns: tuple[int, ...], by: int) -> TableOrder:
        self._changed[self.id] = self
        return TableOrder(self.index_set.index(columns, by), by)

    def matching(self, where: Mapping[int, str]) -> Iterator[Row]:
        """The rows with these cells, in any order, for columns that no compiled code names. Passed rows may change.

        It reads the best index that is built, and asks for a better one if it passes over many rows.
        """
        return self.index_set.matching(where)

    def prepare_matching(self, columns: Collection[int]) -> bool:
        """Asks for an index on demand. Tells whether `matching` is as fast for these columns as it will get."""
        self._changed[self.id] = self
        return self.index_set.want(columns, in_row_order=False)

    def restore(self, row: Row, stored: bytes | None) -> None:
        is_held = self._uncached(row) is not None
        if stored is not None:
            (self.update if is_held else self.insert)(row, _decode(stored))
        elif is_held:
            self.delete(row)

    def drop(self, max_rows: int) -> bool:
        """Deletes a chunk of the indexes or, after those, of the rows. Tells whether nothing is left."""
        self._changed[self.id] = self
        self.index_set.retire_all()
        while max_rows > 0 and self.index_set.has_work:
            max_rows -= self.work_on_indexes(max_rows)
        rows = list(islice(self._rows(self._dropped_to), max(max_rows, 0)))
        for row in rows:
            self.delete(row)
        if max_rows > 0:
            self._dropped_to = rows[-1] if rows and self.size else None
        return not self.exists

    def work_on_indexes(self, max_rows: int) -> int:
        self.forget_committed_writes()
        rows = self.index_set.work(max_rows)
        self._save_head()
        return rows

    def save(self, changes: list[RowChange]) -> None:
        """Moves the net changes into the overlay, and appends them to `changes`."""
        overlay, writes, cached, unsaved = self._store.overlay, self._writes, self._cached, self._unsaved
        come, gone = [], []
        for key, (row, was_held) in zip(self._own.keys(unsaved), unsaved.items(), strict=True):
            stored = None if (value := writes[row]) is None else _encode(value)
            if not was_held:
                if stored is None:
                    continue
                come.append(row)
            elif stored is None:
                gone.append(row)
                if row in cached:
                    self._segment.discard(row)
            elif stored == (entry[0] if (entry := cached.get(row)) else self._store.get(key)):
                continue
            elif entry:
                growth = len(stored) - len(entry[0])
                cached[row] = (stored, entry[1] + growth)
                self._segment.charge(growth)
            overlay[key] = stored
            changes.append((key[1:], stored))
        for ordering in self.index_set.orderings[1:]:
            overlay.update(dict.fromkeys(ordering.keys(come), b""))
            overlay.update(dict.fromkeys(ordering.keys(gone)))
        self._unsaved.clear()
        self._head.size = self.size
        self._save_head()

    def forget_committed_writes(self) -> bool:
        """Forgets the writes if RocksDB has them all, and tells whether it has."""
        if self._unsaved or self._head_key in self._store.overlay:
            return False
        self._writes.clear()
        for ordering in self.index_set.orderings:
            ordering.forget_writes()
        return True

    def _begin(self) -> None:
        self.forget_committed_writes()
        self._changed[self.id] = self

    def _save_head(self) -> None:
        """Each write to the overlay includes the head, so the overlay holds it until the next commit."""
        head = self._head
        self._store.overlay[self._head_key] = _encode(head) if head.size or head.indexes or head.retired else None

    def _rows(self, after: Row | None) -> Iterator[Row]:
        first = self._own.key(())
        return self._own.stream(first if after is None else key_after(self._own.key(after)), range_end(first))

    def _uncached(self, row: Row) -> Any:
        value = self._writes.get(row, _UNWRITTEN)
        if value is not _UNWRITTEN:
            return value
        stored = self._store.get(self._own.key(row))
        return None if stored is None else _decode(stored)
