"""Reads ranges of committed rows in pages, from the present state of RocksDB or from a snapshot of it."""

import logging
import threading
import time
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakSet

from rocksdict import BottommostLevelCompaction, CompactOptions, Rdict, RdictIter, ReadOptions

from dqlang.errors import Error
from topology.units import MEBIBYTE

_PAGE_BYTES = MEBIBYTE
_FEW_TOMBSTONES = 100
_USUAL_PAGE_SECONDS = 100e-6
_USUAL_ROW_SECONDS = 3e-6
_LEAST_COMPACTION_SECONDS = 0.2

log = logging.getLogger(__name__)


class SnapshotClosed(Error):
    """A snapshot was read after it, or its database, had been closed."""

    def __init__(self) -> None:
        super().__init__("the snapshot is closed")


class Page(NamedTuple):
    """A page holds the first rows of a range, in the order of reading."""

    rows: dict[bytes, bytes]
    is_last: bool


class RangeReader:
    """A range reader reads one database. A range has the keys from `start` up to, but without, `end`.

    An iterator steps over each deleted row, until a compaction drops the row's tombstone. So the reader adds up the
    time that this takes, and has the range compacted in the background once that would have been cheaper.
    """

    def __init__(self, rows: Rdict, *, may_compact: bool) -> None:
        self._rows = rows
        self._may_compact = may_compact
        self._impatient = ReadOptions()
        self._impatient.set_max_skippable_internal_keys(_FEW_TOMBSTONES)
        self._lock = threading.Lock()
        self._is_closed = False
        self._snapshots: WeakSet[RangeSnapshot] = WeakSet()
        self._newest: RangeSnapshot | None = None
        self._lost_seconds = 0.0
        self._compaction_seconds = _LEAST_COMPACTION_SECONDS
        self._compaction: threading.Thread | None = None

    def page(self, start: bytes, end: bytes, limit: int) -> Page:
        if page := self.snapshot().page_without_tombstones(start, end, limit):
            return page
        return self.page_over_tombstones(start, end, limit)

    def last_page(self, start: bytes, end: bytes, limit: int) -> Page:
        """The range's last rows, backwards."""
        # rocksdict cannot set a lower bound. The first row takes its place, since tombstones may lie before it.
        first = next(iter(self.page(start, end, 1).rows), None)
        if first is None:
            return Page({}, is_last=True)
        rows: dict[bytes, bytes] = {}
        cursor, size = self._rows.iter(), 0
        cursor.seek_for_prev(end)
        while (key := cursor.key()) is not None and len(rows) < limit and size < _PAGE_BYTES:
            if key < end:
                rows[key] = cursor.value()
                size += len(key)
            if key <= first:
                return Page(rows, is_last=True)
            cursor.prev()
        cursor.status()
        return Page(rows, is_last=False)

    def page_over_tombstones(
        self, start: bytes, end: bytes, limit: int, as_of: tuple[int, RdictIter] | None = None
    ) -> Page:
        """`as_of` has the sequence number and an iterator of a snapshot, which is used if there are later commits."""
        # A bound keeps it from the tombstones behind the range. rocksdict does not copy `end`, which outlives it.
        options = ReadOptions()
        options.set_iterate_upper_bound(end)
        cursor = self._rows.iter(options)
        if as_of and as_of[0] != self._rows.latest_sequence_number():
            cursor = as_of[1]
        began = time.thread_time()
        page = _read(cursor, start, end, limit)
        lost = time.thread_time() - began - _USUAL_PAGE_SECONDS - len(page.rows) * _USUAL_ROW_SECONDS
        if lost > 0 and self._may_compact:
            self._note_slow_read(lost, start, cursor.key() or end)
        return page

    def snapshot(self) -> "RangeSnapshot":
        """A snapshot of all that is committed. Callers share it until the next commit."""
        with self._lock:
            if self._is_closed:
                raise SnapshotClosed
            rows, newest = self._rows, self._newest
            while newest is None or newest.sequence != rows.latest_sequence_number():
                sequence = rows.latest_sequence_number()
                newest = self._newest = RangeSnapshot(self, sequence, rows.iter(self._impatient), rows.iter())
                self._snapshots.add(newest)
            return newest

    def forget_snapshot(self) -> None:
        """Lets go of the shared snapshot after a commit, since it keeps old files and write buffers alive."""
        self._newest = None

    def close(self) -> None:
        """Closes all snapshots, each of which would keep the folder locked."""
        with self._lock:
            self._is_closed, snapshots = True, list(self._snapshots)
        for snapshot in snapshots:
            snapshot.close()
        if self._compaction and self._compaction.is_alive():
            with suppress(Exception):  # The database reports its errors when it is closed.
                self._rows.cancel_all_background(False)
            self._compaction.join()

    def _note_slow_read(self, seconds: float, start: bytes, reached: bytes) -> None:
        with self._lock:
            if self._is_closed or (self._compaction and self._compaction.is_alive()):
                return
            self._lost_seconds += seconds
            if self._lost_seconds > self._compaction_seconds:
                self._lost_seconds = 0
                self._compaction = threading.Thread(
                    target=self._compact, args=(start, reached), name="compaction", daemon=False
                )
                self._compaction.start()

    def _compact(self, start: bytes, end: bytes) -> None:
        began, options = time.monotonic(), CompactOptions()
        # By default, a file that overlaps no other is only moved, with its tombstones.
        options.set_bottommost_level_compaction(BottommostLevelCompaction.force_optimized())
        try:
            self._rows.compact_range(start, end, options)
        except Exception as error:  # rocksdict raises nothing more particular
            log.debug("a compaction has failed: %s", error)
        self._compaction_seconds = max(_LEAST_COMPACTION_SECONDS, time.monotonic() - began)


class RangeSnapshot:
    """A range snapshot shows a database as of one moment, to any number of threads, until nobody refers to it.

    It consists of iterators, since those that rocksdict's own snapshots give see later writes.
    """

    def __init__(self, reader: RangeReader, sequence: int, impatient: RdictIter, patient: RdictIter) -> None:
        """The `impatient` iterator gives up at a run of tombstones."""
        self._reader = reader
        self._cursors: tuple[RdictIter, RdictIter] | None = (impatient, patient)
        self._lock = threading.Lock()
        self.sequence = sequence
        self.memo: dict[object, Any] = {}
        """Holds what its readers have decoded from it."""

    def page(self, start: bytes, end: bytes, limit: int) -> Page:
        if page := self.page_without_tombstones(start, end, limit):
            return page
        with self._lock:
            if self._cursors is None:
                raise SnapshotClosed
            return self._reader.page_over_tombstones(start, end, limit, (self.sequence, self._cursors[1]))

    def page_without_tombstones(self, start: bytes, end: bytes, limit: int) -> Page | None:
        """Gives `None` if it meets many, or anything else that stops an iterator."""
        with self._lock:
            if self._cursors is None:
                raise SnapshotClosed
            try:
                return _read(self._cursors[0], start, end, limit)
            except Exception:  # rocksdict raises nothing more particular. The second attempt raises a real error.
                return None

    def get(self, key: bytes) -> bytes | None:
        return self.page(key, key + b"\0", 1).rows.get(key)

    def close(self) -> None:
        with self._lock:
            self._cursors = None


def _read(cursor: RdictIter, start: bytes, end: bytes, limit: int) -> Page:
    rows, size = {}, 0
    cursor.seek(start)
    while (key := cursor.key()) is not None and key < end:
        value = rows[key] = cursor.value()
        size += len(key) + len(value)
        if len(rows) >= limit or size >= _PAGE_BYTES:
            return Page(rows, False)
        cursor.next()
    if key is None:
        cursor.status()
    return Page(rows, True)
