"""Removes the bytes of deleted rows from RocksDB's files.

A deleted row stays in the write-ahead log until a flush, and in a table file until a compaction happens to reach it.
Its key may also stand in the MANIFEST, as the bound of a former file, and in the LOG, as the bound of a compaction.
"""

import logging
import os
import shutil
import threading
import time
from pathlib import Path

from rocksdict import BottommostLevelCompaction, CompactOptions, Rdict

from topology.units import MEBIBYTE
from workers.store.ranges import RangeReader

_MARK = "purged"
"""The file whose time of change says when the last complete purge began."""
_WRITTEN_ONCE = "IDENTITY"
_UNUSED_KEY = b"\xff"
_PIECE_BYTES = 2048 * MEBIBYTE
"""RocksDB compacts a large database in pieces that are smaller than this, and frees each one's files at once."""
_RESERVE_BYTES = 64 * MEBIBYTE
"""The room for what others write during a purge."""

_log = logging.getLogger("demaq.worker")


class Purger:
    """A purger rewrites a database, so that no file holds a row that was deleted before. Others may write meanwhile.

    An open iterator keeps the files that it reads, until it is dropped.
    """

    def __init__(self, rows: Rdict, ranges: RangeReader, folder: Path) -> None:
        """`folder` is RocksDB's own."""
        self.has_deleted = True
        """Whether a row may have been deleted since the last purge began. A writer sets it after its write."""
        self.completed = 0
        """The number of purges since the database was opened."""
        self._rows = rows
        self._ranges = ranges
        self._folder = folder
        self._mark = folder / _MARK
        times = (file.stat().st_mtime for file in (self._mark, folder / _WRITTEN_ONCE) if file.exists())
        self._began_at = next(times, 0.0)
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()
        self._is_closed = False

    def start_if_due(self, erase_seconds: int) -> None:
        """Purges in the background, at most twice in `erase_seconds`. It is cheap enough to call in any loop."""
        if self.has_deleted and abs(time.time() - self._began_at) > erase_seconds / 2 and not self._lock.locked():
            self._began_at = time.time()
            self._thread = thread = threading.Thread(target=self._purge_or_warn, name="purge", daemon=False)
            thread.start()

    def purge(self) -> None:
        """Returns when the bytes are gone. rocksdict releases the GIL meanwhile, and raises a plain `Exception`."""
        with self._lock:
            if self._is_closed:
                return
            self._began_at, self.has_deleted = time.time(), False
            try:
                self._rewrite()
            except BaseException:
                self.has_deleted = True
                raise
            self._mark.touch()
            os.utime(self._mark, (self._began_at, self._began_at))
            self.completed += 1

    def close(self) -> None:
        """Waits for a purge that has begun, or a process that never runs for long would never complete one."""
        if self._thread and self._thread.is_alive():
            self._thread.join()
        with self._lock:
            self._is_closed = True

    def _purge_or_warn(self) -> None:
        try:
            self.purge()
        except Exception as error:
            _log.error("deleted messages are still in the files of %s: %s", self._folder, error)

    def _rewrite(self) -> None:
        self._flush()
        self._require_room()
        old_files = self._table_files()
        options = CompactOptions()
        options.set_bottommost_level_compaction(BottommostLevelCompaction.force())
        self._rows.compact_range(None, None, options)
        if old_files & self._table_files():  # A compaction reports no error.
            raise OSError("RocksDB has not rewritten its files; the disk may be full")
        self._flush()  # Each change of the files starts a MANIFEST, which still lists those from before the change.
        self._ranges.forget_snapshot()
        os.truncate(self._folder / "LOG", 0)
        for log in self._folder.glob("LOG.old.*"):
            log.unlink(missing_ok=True)

    def _require_room(self) -> None:
        """A purge that filled the disk would stop the application, and do so again after each restart."""
        needed = min(_PIECE_BYTES, sum(file["size"] for file in self._rows.live_files())) + _RESERVE_BYTES
        if shutil.disk_usage(self._folder).free < needed:
            raise OSError(f"rewriting them needs {needed // MEBIBYTE:,} MiB of free space")

    def _flush(self) -> None:
        self._rows.delete(_UNUSED_KEY)  # An empty write buffer is not flushed.
        self._rows.flush()

    def _table_files(self) -> set[str]:
        return {file["name"] for file in self._rows.live_files()}
