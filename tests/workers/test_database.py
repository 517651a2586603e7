"""A database keeps its rows and its tuning when it is reopened, and a scan sees the overlay."""

from contextlib import closing

from workers.store.database import Database


def test_a_reopened_database_has_its_bloom_filter(tmp_path):
    for _ in range(2):
        Database(tmp_path).close()
    assert "filter_policy: bloomfilter" in (tmp_path / "rocksdb" / "LOG").read_text()


def test_a_scan_merges_the_overlay_into_what_is_committed(tmp_path):
    with closing(Database(tmp_path)) as database:
        store = database.store(None)
        store.overlay.update({b"k1": b"a", b"k2": b"b", b"k4": b"d", b"l": b"other"})
        database.commit([store])
    with closing(Database(tmp_path)) as database:
        store = database.store(None)
        assert list(store.scan(b"k", b"2")) == [(b"2", b"b"), (b"4", b"d")]
        store.overlay.update({b"k2": None, b"k3": b"c", b"k4": b"new"})
        assert list(store.scan(b"k")) == [(b"1", b"a"), (b"3", b"c"), (b"4", b"new")]
