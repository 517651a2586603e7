"""RocksDB, behind one overlay of uncommitted writes for each task."""

import heapq
from collections.abc import Generator, Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from rocksdict import AccessType, BlockBasedOptions, Cache, DBCompressionType, Options, Rdict, WriteBatch, WriteOptions

from dqlang.errors import Error
from topology.files.syncing import make_folder
from topology.formats.plan import Address
from topology.units import MEBIBYTE
from workers.store.purging import Purger
from workers.store.ranges import RangeReader

_SUBFOLDER = "rocksdb"
_COPIED_BYTES = 4 * MEBIBYTE


class StorageError(Error):
    """The data folder cannot be opened or written."""


class Database:
    """A database is one data folder, which all tasks of a process share, and with it one cache and one write buffer."""

    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        """Opened `read_only`, it holds what is committed now, takes no lock and changes no file."""
        self.folder = folder
        self._links = TemporaryDirectory(prefix="demaq-") if read_only else None
        try:
            if self._links:
                self._rows = _open_read_only(folder / _SUBFOLDER, Path(self._links.name))
            else:
                make_folder(folder / _SUBFOLDER)
                # Unless the column family is named, a reopened database has no Bloom filter and a small cache.
                self._rows = Rdict(str(folder / _SUBFOLDER), options := _options(), {"default": options})
        except Exception as error:  # rocksdict raises nothing more particular
            if "/LOCK:" in str(error):
                raise StorageError(f"the data folder {folder} is in use; each process needs its own") from None
            raise StorageError(f"cannot open the data folder {folder}: {error}") from None
        self._ranges = RangeReader(self._rows, may_compact=not read_only)
        self.purger = Purger(self._rows, self._ranges, folder / _SUBFOLDER)
        self._synced = WriteOptions()
        self._synced.sync = True

    @staticmethod
    def exists_in(folder: Path) -> bool:
        return (folder / _SUBFOLDER).is_dir()

    def store(self, address: Address | None) -> "Store":
        """A task's rows, with no uncommitted writes. `None` gives the rows that belong to no task."""
        return Store(self._rows, self._ranges, b"\0" if address is None else f"{address}\0".encode())

    def tasks(self) -> list[Address]:
        """The tasks that have committed rows in a worker's database."""
        found, cursor = [], self._rows.iter()
        cursor.seek(b"\1")
        while (key := cursor.key()) is not None:
            name = key.partition(b"\0")[0]
            group, _, partition = name.decode().rpartition(".")
            found.append(Address(group, int(partition)))
            cursor.seek(name + b"\1")
        cursor.status()
        return found

    def commit(self, stores: Iterable["Store"], *, sync: bool = False) -> None:
        """Writes the overlays as one batch. It survives the process; with `sync`, the machine too."""
        batch = WriteBatch(raw_mode=True)
        put, delete = batch.put, batch.delete
        has_deleted = False
        for store in stores:
            prefix = store.prefix
            if store.is_wiped:
                batch.delete_range(prefix, prefix[:-1] + b"\1")
                has_deleted = True
            overlay = store.overlay
            for key in sorted(overlay):  # RocksDB inserts neighbours a quarter faster.
                if (value := overlay[key]) is None:
                    delete(prefix + key)
                    has_deleted = True
                else:
                    put(prefix + key, value)
            overlay.clear()
            store.is_wiped = False
        try:
            self._rows.write(batch, self._synced if sync else None)
        except Exception as error:
            raise StorageError(f"cannot write to the data folder {self.folder}: {error}") from None
        self._ranges.forget_snapshot()
        if has_deleted:
            self.purger.has_deleted = True

    def purge(self) -> None:
        """Rewrites the files, so that none holds a row that has been deleted."""
        try:
            self.purger.purge()
        except Exception as error:
            raise StorageError(f"deleted messages are still in the files of {self.folder}: {error}") from None

    def copy_to(self, other: "Database") -> None:
        """Writes all rows into another database, durably."""
        source, target = (Store(each._rows, each._ranges, b"") for each in (self, other))
        size = 0
        for key, value in source.scan(b""):
            target.overlay[key] = value
            if (size := size + len(key) + len(value)) > _COPIED_BYTES:
                other.commit([target])
                size = 0
        other.commit([target], sync=True)

    def close(self) -> None:
        self.purger.close()
        self._ranges.close()
        with suppress(Exception):  # It repeats the error of a failed write. All that was committed is in the log.
            self._rows.close()
        if self._links:
            self._links.cleanup()


class Store:
    """A store holds one task's rows. Writes stay in the overlay, where reads see them, until `Database.commit`."""

    def __init__(self, rows: Rdict, ranges: RangeReader, prefix: bytes) -> None:
        self._rows = rows
        self.ranges = ranges
        """Reads the committed rows of all stores, by their whole keys."""
        self.prefix = prefix
        self.overlay: dict[bytes, bytes | None] = {}
        """`None` deletes a row."""
        self.is_wiped = False

    def get(self, key: bytes) -> bytes | None:
        if key in self.overlay or self.is_wiped:
            return self.overlay.get(key)
        value: bytes | None = self._rows.get(self.prefix + key)
        return value

    def wipe(self) -> None:
        self.overlay.clear()
        self.is_wiped = True

    def scan(self, prefix: bytes, start: bytes = b"") -> Generator[tuple[bytes, bytes], None, None]:
        """The rows under `prefix` from `prefix + start` on, in order, with the prefix cut off.

        It sorts the overlay, so it is not for each message. Rows that it has passed may be changed meanwhile.
        """
        first = prefix + start
        rows = self.overlay.items()
        changed = {key[len(prefix) :]: value for key, value in rows if key.startswith(prefix) and key >= first}
        committed = self._committed(self.prefix + prefix, start)
        if not changed:
            return committed
        written = sorted((key, value) for key, value in changed.items() if value is not None)
        return heapq.merge(written, (row for row in committed if row[0] not in changed))

    def _committed(self, prefix: bytes, start: bytes) -> Generator[tuple[bytes, bytes], None, None]:
        if self.is_wiped:
            return
        cursor, length = self._rows.iter(), len(prefix)
        cursor.seek(prefix + start)
        while cursor.valid() and (key := cursor.key()).startswith(prefix):
            yield key[length:], cursor.value()
            cursor.next()
        cursor.status()


def _open_read_only(folder: Path, links: Path) -> Rdict:
    """rocksdict writes a file of its own into any folder that it opens, so it gets a folder of links to the others."""
    for file in folder.resolve().iterdir():
        if file.name != "rocksdict-config.json":
            (links / file.name).symlink_to(file)
    return Rdict(str(links), _options(), access_type=AccessType.read_only())


def _options() -> Options:
    tables = BlockBasedOptions()
    tables.set_block_cache(Cache(96 * MEBIBYTE))
    tables.set_bloom_filter(10, False)
    options = Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_block_based_table_factory(tables)
    options.set_write_buffer_size(32 * MEBIBYTE)
    options.set_memtable_prefix_bloom_ratio(0.02)  # A new slice is first looked for in vain.
    options.set_memtable_whole_key_filtering(True)
    options.set_compression_type(DBCompressionType.lz4())
    options.set_keep_log_file_num(2)
    options.set_max_manifest_file_size(1)  # Otherwise it keeps the first and the last key of every former file.
    return options
