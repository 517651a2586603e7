"""What the table store reads, keeps and builds stays bounded. The tests count, and take no times."""

import gc
import threading
import tracemalloc
from contextlib import closing
from itertools import combinations, islice

import pytest

from dqlang.tables.schema import TableKind
from topology.formats.rows import RowKind
from topology.formats.tables import CATALOG, TableEntry, TableStatus
from workers.store import ranges
from workers.store.database import Database
from workers.store.ranges import RangeReader, SnapshotClosed
from workers.tables import index_set
from workers.tables.demand import MAX_ON_DEMAND
from workers.tables.snapshot import TableFailed, TableNotReady
from workers.tables.store import TableStore

ROWS = 4000


class Stored:
    """A store with a table of one large bucket, and a count of the rows that ranges have given."""

    def __init__(self, database, cache_bytes=100_000):
        self.database, self.store, self.read = database, database.store(None), 0
        self.tables = TableStore(self.store, cache_bytes)
        self.table = self.tables.table("T/1")

    def fill(self):
        self.tables.table(CATALOG).insert(("T",), TableEntry("T/1", TableKind.VIEW, (), "", TableStatus.READY))
        for n in range(ROWS):
            self.table.insert(row(n), 1)
        self.commit()

    def commit(self):
        self.tables.save()
        self.database.commit([self.store])

    def build(self):
        chunks = 1
        while not self.tables.build_indexes(1000):
            self.commit()
            chunks += 1
        self.commit()
        return chunks

    def index_rows(self):
        return sum(1 for _ in self.store.scan(RowKind.TABLE_INDEX))


def row(n):
    return ("all", f"{ROWS - n:05}", f"{n:05}", f"{n % 100}", "x")


@pytest.fixture
def stored(tmp_path, monkeypatch):
    def counting(method):
        def read(*arguments):
            page = method(*arguments)
            stored.read += len(page.rows)
            return page

        return read

    for owner, name in ((ranges, "_read"), (RangeReader, "last_page")):
        monkeypatch.setattr(owner, name, counting(getattr(owner, name)))
    with closing(Database(tmp_path)) as database:
        stored = Stored(database)
        yield stored


def test_the_ends_of_a_large_bucket_are_read_without_its_middle(stored):
    order = stored.table.ordered((0,), 2)
    stored.fill()
    for n in range(100):
        assert next(order.rows(("all",))) == row(n) and next(order.rows(("all",), reverse=True)) == row(ROWS - 1 - n)
        stored.table.delete(row(n))
        stored.table.delete(row(ROWS - 1 - n))
        stored.commit()
    stored.table.insert(("all", "", "02000 and a half", "", ""), 1)
    assert [cells[2] for cells in islice(order.rows(("all",), "02000"), 2)] == ["02000 and a half", "02001"]
    assert stored.read < 500


def test_the_caches_of_a_process_share_one_bound(stored):
    stored.fill()
    gc.collect()
    stores = [TableStore(stored.store, 300_000) for _ in range(4)]
    tracemalloc.start()
    try:
        for table in (store.table("T/1") for store in stores):
            whole, single = table.index((0,)), table.index((0, 1))
            for cells in islice(whole.rows(("all",)), 400):
                assert table.get(cells) == 1 and list(single.rows(cells[:2])) == [cells]
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 400_000
    finally:
        tracemalloc.stop()


def test_an_index_on_a_prefix_has_no_rows_and_others_share_theirs(stored):
    table = stored.table
    for columns in ((), (0,), (1, 0), (3,), (3, 2)):
        table.index(columns)
    table.ordered((0,), 1)
    table.ordered((3,), 4)
    stored.fill()
    assert stored.index_rows() == 2 * ROWS


def test_an_index_is_built_in_chunks_and_goes_when_no_code_asks_for_it(stored):
    stored.fill()
    stored.table.index((3,))
    assert stored.tables.has_unbuilt_indexes and stored.build() >= ROWS // 1000
    for asks, rows in ((True, ROWS), (False, 0)):
        reopened = Stored(stored.database)
        if asks:
            reopened.table.index((3,))
        reopened.tables.retire_unused_indexes()
        assert not reopened.tables.has_unbuilt_indexes and reopened.tables.has_index_work != asks
        reopened.build()
        assert reopened.index_rows() == rows


def test_a_reader_gets_the_index_that_it_lacks_and_no_step_waits_for_it(stored):
    stored.fill()
    asked = threading.Event()
    stored.tables.demand.on_request = asked.set
    where = {2: "00007"}
    assert list(stored.tables.snapshot().rows("T", {0: "all", 1: row(7)[1], 3: "7"})) == [row(7)]
    assert not stored.tables.has_index_work
    assert stored.tables.snapshot().indexed("T", where) == {}
    assert asked.is_set() and stored.tables.has_index_work and not stored.tables.has_unbuilt_indexes
    stored.build()
    stored.read = 0
    with stored.tables.snapshot() as snapshot:
        assert snapshot.indexed("T", where) == where and list(snapshot.rows("T", where)) == [row(7)]
    assert stored.read < 10


def test_indexes_on_demand_are_capped_and_an_idle_one_makes_room(stored, monkeypatch):
    rows = 100
    for n in range(rows):
        stored.table.insert(row(n), 1)
    stored.commit()
    *first, last = [*combinations(range(1, 5), 3), *combinations(range(1, 5), 2)][-MAX_ON_DEMAND - 1 :]
    assert not any(map(stored.table.prepare_matching, reversed(first)))
    assert stored.table.prepare_matching(last)
    monkeypatch.setattr(index_set, "IDLE_SECONDS", 0)
    assert not stored.table.prepare_matching(last)
    stored.build()
    assert stored.index_rows() == MAX_ON_DEMAND * rows


def test_a_snapshot_refuses_tables_that_are_not_ready_or_have_failed(stored):
    for name, status in (("New", TableStatus.FILLING), ("Bad", TableStatus.FAILED)):
        stored.tables.table(CATALOG).insert((name,), TableEntry(name, TableKind.VIEW, (), "", status, "too large"))
    stored.commit()
    snapshot = stored.tables.snapshot()
    assert list(snapshot.catalog()) == ["Bad", "New"]
    for name, error in (("New", TableNotReady), ("Unknown", TableNotReady), ("Bad", TableFailed)):
        with pytest.raises(error, match=name):
            snapshot.rows(name)


def test_snapshots_close_by_themselves_and_with_their_database(stored):
    stored.fill()
    first = stored.tables.snapshot()
    second = first.share()
    first.close()
    with pytest.raises(SnapshotClosed):
        first.count("T")
    rows = second.rows("T")
    next(rows)
    stored.database.close()
    with pytest.raises(SnapshotClosed):
        list(rows)
    Database(stored.database.folder).close()


def test_a_snapshot_reads_its_own_rows_behind_many_tombstones(stored):
    stored.fill()
    for n in range(1, ROWS):
        stored.table.delete(row(n))
    stored.commit()
    snapshot = stored.tables.snapshot()
    assert list(snapshot.rows("T")) == [row(0)]
    stored.table.delete(row(0))
    stored.commit()
    assert list(snapshot.rows("T")) == [row(0)] and list(stored.tables.snapshot().rows("T")) == []


def test_reads_that_are_slowed_by_tombstones_have_them_compacted_away(stored, monkeypatch):
    stored.fill()
    for n in range(ROWS):
        stored.table.delete(row(n))
    stored.commit()
    monkeypatch.setattr(ranges, "_USUAL_PAGE_SECONDS", -1)  # Each read over tombstones counts as slow.
    assert list(stored.tables.snapshot().rows("T")) == list(stored.table.scan()) == []
    for thread in threading.enumerate():
        if thread.name == "compaction":
            thread.join()
    rocksdb = stored.database._rows
    assert rocksdb.property_int_value("rocksdb.num-deletes-active-mem-table") == 0
    assert [file["num_deletions"] for file in rocksdb.live_files()] == [0]
