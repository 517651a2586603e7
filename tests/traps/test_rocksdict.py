"""What rocksdict does unasked, and that the store is clear of it."""

from contextlib import closing

import pytest
from rocksdict import Options, Rdict, ReadOptions, WriteBatch

from topology.formats.plan import Address
from workers.store.database import Database, StorageError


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
