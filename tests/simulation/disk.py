"""A data folder in memory, which can be copied and lost at no cost."""

from workers.store.database import Database


class Rows(dict):
    """The part of `rocksdict.Rdict` that a `Store` reads."""

    def iter(self):
        return Cursor(self)


class Cursor:
    """A cursor iterates over rows as RocksDB's does."""

    def __init__(self, rows):
        self._rows = rows
        self._ahead = []

    def seek(self, first):
        self._ahead = sorted((row for row in self._rows.items() if row[0] >= first), reverse=True)

    def valid(self):
        return bool(self._ahead)

    def key(self):
        return self._ahead[-1][0]

    def value(self):
        return self._ahead[-1][1]

    def next(self):
        self._ahead.pop()

    def status(self):
        """Memory has no read errors."""


class Disk(Database):
    """A disk is a database in memory, at whose writes faults can strike."""

    folder = "the simulated disk"

    def __init__(self, rows, step):
        self._rows = rows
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
        self._step("after the store is written")
