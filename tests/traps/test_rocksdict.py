"""What rocksdict does unasked, and that the store is clear of it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from rocksdict import Options, Rdict, ReadOptions, WriteBatch

from topology.formats.plan import Address
from workers.store.database import Database, StorageError
from workers.store.ranges import SnapshotClosed


def test_the_store_holds_plain_bytes_though_the_library_encodes_by_default(tmp_path):
    with closing(Database(tmp_path)) as database:
        store = database.store(Address("group", 1))
        store.overlay[b"key"] = b"value"
        database.commit([store])
    with closing(Rdict(str(tmp_path / "rocksdb"), Options(raw_mode=True))) as rows:
        assert list(rows.items()) == [(b"group.1\0key", b"value")]
        batch = WriteBatch()
        batch.put(b"key", b"value")
        with pytest.raises(Exception, match="raw_mode"):
            rows.write(batch)


def test_a_scan_stops_at_its_prefix_without_the_librarys_bounds(tmp_path):
    with closing(Database(tmp_path)) as database:
        stores = [database.store(Address("group", number)) for number in (1, 10)]
        for store in stores:
            store.overlay.update({b"a1": b"", b"b1": b"", b"b2": b"", b"c1": b""})
        database.commit(stores)
        assert [key for key, _ in stores[0].scan(b"b")] == [b"1", b"2"]
        assert len(list(stores[0].scan(b""))) == 4


def test_the_librarys_lower_bound_is_broken(tmp_path):
    with closing(Rdict(str(tmp_path), Options(raw_mode=True))) as rows:
        rows[b"a"] = rows[b"b"] = b""
        bounded = ReadOptions()
        bounded.set_iterate_lower_bound(b"b")
        assert list(rows.keys(read_opt=bounded)) != [b"b"]


def test_an_open_scan_keeps_a_closed_folder_locked(tmp_path):
    database = Database(tmp_path)
    store = database.store(None)
    store.overlay.update({b"1": b"", b"2": b""})
    database.commit([store])
    scan = store.scan(b"")
    next(scan)
    database.close()
    with pytest.raises(StorageError, match="in use"):
        Database(tmp_path)
    del scan
    Database(tmp_path).close()


def test_a_snapshot_of_the_store_ignores_later_writes_though_the_librarys_iterates_over_them(tmp_path):
    with closing(Database(tmp_path)) as database:
        store = database.store(None)
        own, librarys = store.ranges.snapshot(), database._rows.snapshot()
        store.overlay[b"later"] = b""
        database.commit([store])
        assert list(librarys.keys()) == [b"\0later"]
        assert own.page(b"", b"\xff", 9).rows == {} and store.ranges.snapshot().get(b"\0later") == b""
        del librarys


def test_threads_share_a_snapshot_of_the_store(tmp_path):
    keys = [b"%03d" % number for number in range(300)]
    with closing(Database(tmp_path)) as database, ThreadPoolExecutor(4) as pool:
        store = database.store(None)
        store.overlay.update(zip(keys, keys, strict=True))
        database.commit([store])
        snapshot = store.ranges.snapshot()
        assert list(pool.map(lambda key: snapshot.get(b"\0" + key), keys)) == keys


def test_the_librarys_upper_bound_works_while_the_caller_keeps_its_bytes(tmp_path):
    with closing(Database(tmp_path)) as database:
        store = database.store(None)
        store.overlay.update(dict.fromkeys((b"a", b"b", b"c"), b""))
        database.commit([store])
        bounded, bound = ReadOptions(), b"\0c"
        bounded.set_iterate_upper_bound(bound)
        assert list(database._rows.keys(read_opt=bounded)) == [b"\0a", b"\0b"]
        assert store.ranges.last_page(b"\0b", bound, 9) == ({b"\0b": b""}, True)


def test_the_database_closes_its_snapshots_since_the_librarys_keep_the_folder_locked(tmp_path):
    database = Database(tmp_path)
    own, librarys = database.store(None).ranges.snapshot(), database._rows.snapshot()
    database.close()
    with pytest.raises(StorageError, match="in use"):
        Database(tmp_path)
    del librarys
    Database(tmp_path).close()
    with pytest.raises(SnapshotClosed):
        own.get(b"")
