"""Decides which indexes a table stores, and builds and deletes them in chunks."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from itertools import islice
from typing import Any

from msgspec import msgpack

from dqlang.tables.schema import Row
from topology.formats.rows import StoredIndex, TableHead
from workers.store.database import Store
from workers.tables.cache import TableCache
from workers.tables.cursor import LiveOrdering
from workers.tables.demand import IDLE_SECONDS, MAX_ON_DEMAND, IndexDemand
from workers.tables.index import TableIndex
from workers.tables.ordering import SMALL_ROWS, index_name, key_after, matcher, narrowest, range_end

_CHUNK_BYTES_PER_ROW = 1024
"""A chunk ends early if its rows are larger than this on average."""


class IndexSet:
    """An index set holds a table's orderings, and the indexes that read them. One ordering may serve several."""

    def __init__(
        self,
        table_id: str,
        head: TableHead,
        store: Store,
        writes: dict[Row, Any],
        cache: TableCache,
        demand: IndexDemand,
    ) -> None:
        self._id = table_id
        self._head = head
        self._store = store
        self._writes = writes
        self._cache = cache
        self._demand = demand
        self.orderings = [LiveOrdering(table_id, index, store, writes) for index in (None, *head.indexes)]
        """The first is that of the table's own rows."""
        self.indexes: list[TableIndex] = []

    @property
    def is_awaited(self) -> bool:
        """Whether compiled code has asked for an index that is not built."""
        return not all(index.ordering.is_built for index in self.indexes)

    @property
    def has_work(self) -> bool:
        return bool(self._head.retired) or not all(ordering.is_built for ordering in self.orderings)

    def index(self, columns: tuple[int, ...], by: int | None) -> TableIndex:
        same = [index for index in self.indexes if index.columns == columns]
        if found := next((index for index in same if by in (None, index.by)), None):
            return found
        ordering = self._serving(columns, by) or self._add((*sorted(set(columns)), *(() if by is None else (by,))))
        if ordering.index:
            ordering.index.is_on_demand = False
        if not (index := next((index for index in same if index.by is None), None)):
            self.indexes.append(index := TableIndex(columns, ordering, self._cache, self.matching))
        index.by = by
        if index.ordering is not ordering:
            self._move(index, ordering)
        for other in self.indexes if ordering.is_built else ():
            if len(ordering.leading) > len(other.ordering.leading) > 0 and ordering.serves(other.columns, other.by):
                self._move(other, ordering)
        return index

    def want(self, columns: Collection[int], *, in_row_order: bool) -> bool:
        """Adds an index on demand, unless there is no need or no room. Tells whether nothing is left to build."""
        fitting = [each for each in self.orderings if not in_row_order or set(each.leading) <= set(columns)]
        if serving := [each for each in fitting if each.serves(columns)]:
            return any(each.is_built for each in serving)
        if self._head.size <= SMALL_ROWS:
            return True
        on_demand = [each for each in self.orderings if each.index and each.index.is_on_demand]
        if len(on_demand) >= MAX_ON_DEMAND:
            idlest = max(on_demand, key=lambda each: self._demand.idle_seconds(self._id, each.leading))
            if self._demand.idle_seconds(self._id, idlest.leading) < IDLE_SECONDS:
                return True
            self._retire(idlest)
        self._demand.note_use(self._id, self._add(tuple(sorted(columns)), is_on_demand=True).leading)
        return False

    def matching(self, where: Mapping[int, str]) -> Iterator[Row]:
        ordering, matches, passed = narrowest(self.orderings, where), matcher(where), 0
        self._demand.note_use(self._id, ordering.leading)
        prefix = ordering.prefix(where[column] for column in ordering.fixed(where))
        for row in ordering.stream(prefix, range_end(prefix)):
            if matches(row):
                yield row
            elif (passed := passed + 1) == SMALL_ROWS:
                self._demand.request(self._id, where)

    def retire_unused(self) -> None:
        for ordering in self.orderings[1:]:
            if ordering.index and not ordering.index.is_on_demand and not self._is_read(ordering):
                self._retire(ordering)

    def retire_all(self) -> None:
        for index in self.indexes:
            index.close()
        self.indexes.clear()
        for ordering in self.orderings[1:]:
            self._retire(ordering)

    def work(self, max_rows: int) -> int:
        """Builds or deletes a chunk of one index, the most urgent first. Gives the number of rows, at least 1."""
        unbuilt = [ordering for ordering in self.orderings if not ordering.is_built]
        if unbuilt:
            return self._build(max(unbuilt, key=self._is_read), max_rows)
        return self._delete(next(iter(self._head.retired)), max_rows)

    def _serving(self, columns: tuple[int, ...], by: int | None) -> LiveOrdering | None:
        """Prefers the longest index, which is the likeliest to serve other code too."""
        serving = (ordering for ordering in self.orderings if ordering.serves(columns, by))
        return max(serving, key=lambda each: (each.index is None, each.is_built, len(each.leading)), default=None)

    def _is_read(self, ordering: LiveOrdering) -> bool:
        return any(index.ordering is ordering for index in self.indexes)

    def _move(self, index: TableIndex, ordering: LiveOrdering) -> None:
        left = index.ordering
        index.read_from(ordering)
        if left.index and not self._is_read(left) and not self._head.size:
            self._retire(left)

    def _add(self, leading: tuple[int, ...], *, is_on_demand: bool = False) -> LiveOrdering:
        head = self._head
        number = 1 + max((*head.retired, *(index.number for index in head.indexes)), default=0)
        index = StoredIndex(number, leading, is_on_demand, self.orderings[0].key(()) if head.size else None)
        head.indexes.append(index)
        self.orderings.append(ordering := LiveOrdering(self._id, index, self._store, self._writes))
        return ordering

    def _retire(self, ordering: LiveOrdering) -> None:
        assert ordering.index
        self.orderings.remove(ordering)
        self._head.indexes.remove(ordering.index)
        if self._head.size:
            self._head.retired[ordering.index.number] = ordering.prefix(())

    def _build(self, ordering: LiveOrdering, max_rows: int) -> int:
        """Indexes rows as they were last saved. Each later save keeps the index right, wherever the build stands."""
        index, own = ordering.index, self.orderings[0]
        assert index and index.unbuilt_from is not None
        chunk, index.unbuilt_from = self._chunk(own.key(()), index.unbuilt_from, max_rows)
        for row, value in zip(own.rows(chunk), chunk.values(), strict=True):
            self._store.overlay[ordering.key(row)] = b""
            self._writes.setdefault(row, msgpack.decode(value))  # Reads find it there until the commit.
        return len(chunk) or 1

    def _delete(self, number: int, max_rows: int) -> int:
        retired = self._head.retired
        chunk, rest = self._chunk(index_name(self._id, number).encode(), retired.pop(number), max_rows)
        self._store.overlay.update(dict.fromkeys(chunk))
        if rest is not None:
            retired[number] = rest
        return len(chunk) or 1

    def _chunk(self, name: bytes, start: bytes, max_rows: int) -> tuple[dict[bytes, bytes], bytes | None]:
        """The saved rows of an ordering from `start` on, and the key at which the next chunk starts."""
        prefix, chunk, size = name + b"\0", {}, 0
        with closing(self._store.scan(prefix, start[len(prefix) :])) as rows:
            for rest, value in islice(rows, max_rows):
                chunk[prefix + rest] = value
                size += len(rest)
                if len(chunk) == max_rows or size > max_rows * _CHUNK_BYTES_PER_ROW:
                    return chunk, key_after(prefix + rest)
        return chunk, None
