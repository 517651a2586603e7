"""The tables of the home task, or of a replica."""

from topology.formats.rows import RowChange, RowKind, TableHead, decode_table_head, split_row_key
from topology.formats.tables import VERSION
from workers.store.database import Store
from workers.tables.cache import CACHE_BYTES, TableCache
from workers.tables.demand import IndexDemand
from workers.tables.snapshot import TableSnapshot
from workers.tables.table import StoredTable


class TableStore:
    """A table store holds tables by their ids. One thread at a time uses it, except that any may call `snapshot`.

    It must be the only writer of the tables in its store, and must be replaced if the store is wiped or its overlay
    is discarded.
    """

    def __init__(self, store: Store, cache_bytes: int = CACHE_BYTES) -> None:
        self._store = store
        self._cache = TableCache(cache_bytes)
        self.demand = IndexDemand()
        self._changed: dict[str, StoredTable] = {}
        self._uncommitted: set[StoredTable] = set()
        self._tables: dict[str, StoredTable] = {}
        self._indexing: list[StoredTable] = []
        """Has each table that may have work on its indexes, unless it is in `_changed`."""
        for table_id, head in store.scan(RowKind.TABLE_HEAD):
            self._indexing.append(self._open(table_id.decode(), decode_table_head(head)))

    def table(self, table_id: str) -> StoredTable:
        """The table with this id, which is empty if it is new."""
        return self._tables.get(table_id) or self._open(table_id, TableHead())

    def ids(self) -> list[str]:
        """The ids of the tables that have rows or indexes."""
        return sorted(table_id for table_id, table in self._tables.items() if table.exists)

    def snapshot(self) -> TableSnapshot:
        """A snapshot of what is committed. Its look-ups ask this store for the indexes that they lack."""
        return TableSnapshot(self._store, self.demand)

    def save(self) -> list[RowChange]:
        """Moves all changes into the overlay. Gives the net changes of rows since the last save, the version last."""
        self._uncommitted = {table for table in self._uncommitted if not table.forget_committed_writes()}
        changes: list[RowChange] = []
        for table in sorted(self._changed.values(), key=lambda table: table.id == VERSION):
            table.save(changes)
        self._uncommitted.update(self._changed.values())
        self._indexing = self._tables_with_index_work()
        self._changed.clear()
        return changes

    def restore(self, key: bytes, value: bytes | None) -> None:
        """Applies a change that another store has saved. It reaches the overlay with the next `save`."""
        table_id, row = split_row_key(key)
        self.table(table_id).restore(row, value)

    def drop(self, table_id: str, max_rows: int) -> bool:
        """Deletes a chunk of a table and its indexes, and tells whether nothing is left. `save` gives the deletions."""
        return self.table(table_id).drop(max_rows)

    def retire_unused_indexes(self) -> None:
        """Has `build_indexes` delete the indexes that earlier code asked for. All present code must have asked."""
        for table in self._tables.values():
            table.index_set.retire_unused()
        self._changed.update(self._tables)

    @property
    def has_unbuilt_indexes(self) -> bool:
        """Whether code has asked for an index that is not built. Such an index is right, but scans its table."""
        return any(table.index_set.is_awaited for table in self._tables_with_index_work())

    @property
    def has_index_work(self) -> bool:
        """Whether `build_indexes` has anything to do, which includes the work that no step needs to wait for."""
        return bool(self.demand.wanted or self._tables_with_index_work())

    def build_indexes(self, max_rows: int) -> bool:
        """Builds and deletes indexes in the overlay, first those that code waits for. Tells whether all is done."""
        while self.demand.wanted:
            table_id, columns = self.demand.wanted.popitem()[0]
            table = self._changed[table_id] = self.table(table_id)
            table.index_set.want(columns, in_row_order=True)
        while max_rows > 0 and (tables := self._tables_with_index_work()):
            table = max(tables, key=lambda table: table.index_set.is_awaited)
            max_rows -= table.work_on_indexes(max_rows)
            self._uncommitted.add(table)
        return not self.has_index_work

    def _tables_with_index_work(self) -> list[StoredTable]:
        candidates = dict.fromkeys((*self._indexing, *self._changed.values()))
        return [table for table in candidates if table.index_set.has_work]

    def _open(self, table_id: str, head: TableHead) -> StoredTable:
        table = StoredTable(table_id, head, self._store, self._cache, self.demand, self._changed)
        self._tables[table_id] = table
        return table
