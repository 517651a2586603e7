"""A data folder in memory, which can be copied and lost at no cost."""

from bisect import bisect_left, bisect_right

from workers.store.database import Database
from workers.store.ranges import RangeReader


class Rows(dict):
    """The part of `rocksdict.Rdict` that a `Store` reads."""

    commits = 0

    def iter(self, options=None):
        return Cursor(self)

    def latest_sequence_number(self):
        return self.commits


class Cursor:
    """A cursor iterates over rows as RocksDB's does, which shows them as they were when it was made."""

    def __init__(self, rows):
        self._rows = dict(rows)
        self._keys = sorted(rows)
        self._place = -1

    def seek(self, first):
        self._place = bisect_left(self._keys, first)

    def seek_for_prev(self, last):
        self._place = bisect_right(self._keys, last) - 1

    def valid(self):
        return 0 <= self._place < len(self._keys)

    def key(self):
        return self._keys[self._place] if self.valid() else None

    def value(self):
        return self._rows[self.key()]

    def next(self):
        self._place += 1

    def prev(self):
        self._place -= 1

    def status(self):
        """Memory has no read errors."""


class Disk(Database):
    """A disk is a database in memory, at whose writes faults can strike."""

    folder = "the simulated disk"

    def __init__(self, rows, step):
        self._rows = rows
        self._ranges = RangeReader(rows, may_compact=False)
        self._step = step

    def commit(self, stores, *, sync=False):
        self._step("before the store is written")
        for store in stores:
            if store.is_wiped:
                for key in [key for key in self._rows if key.startswith(store.prefix)]:
                    del self._rows[key]
            for key, value in store.overlay.items():
                if value is None:
                    self._rows.pop(store.prefix + key, None)
                else:
                    self._rows[store.prefix + key] = value
            store.overlay.clear()
            store.is_wiped = False
        self._rows.commits += 1
        self._step("after the store is written")
