"""Reads ranges of a table or an index as its writer sees them: the committed rows, merged with the uncommitted ones."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from itertools import islice
from typing import Any

from dqlang.tables.schema import Row
from topology.formats.rows import StoredIndex
from workers.store.database import Store
from workers.store.ranges import Page
from workers.tables.ordering import FIRST_PAGE_ROWS, MAX_PAGE_ROWS, KeyOrdering, key_after

_NO_ROWS = Page({}, is_last=True)
_RECENT_KEYS = 1024
_RECENT_SHARE = 32


class LiveOrdering(KeyOrdering):
    """A live ordering reads its keys from RocksDB and from the table's uncommitted writes.

    Writes cost it nothing. It sorts their keys when it is next read.
    """

    def __init__(self, table_id: str, index: StoredIndex | None, store: Store, writes: dict[Row, Any]) -> None:
        """`writes` has the value of each row that was written since the last commit, or `None`. It only grows."""
        super().__init__(table_id, index)
        self._store = store
        self._writes = writes
        self._older: list[bytes] = []
        self._recent: list[bytes] = []
        """The sorted keys of the writes are in two lists, so that a new one goes into a short list."""

    def forget_writes(self) -> None:
        self._older, self._recent = [], []

    def page(self, start: bytes, end: bytes, limit: int, *, reverse: bool = False) -> tuple[list[Row], bytes | None]:
        """The rows at one end of a range, and the key up to which that is all, or `None` if the range has no more."""
        store, writes, prefix = self._store, self._writes, self._store.prefix
        read = store.ranges.last_page if reverse else store.ranges.page
        committed, is_last = _NO_ROWS if store.is_wiped else read(prefix + start, prefix + end, limit)
        reached = None if is_last else next(reversed(committed))[len(prefix) :]
        if writes and (written := self._written(start, end, limit, reverse)):
            keys = sorted({*(key[len(prefix) :] for key in committed), *written}, reverse=reverse)
            if reached is not None:
                del keys[keys.index(reached) + 1 :]
            if len(keys) >= limit:
                del keys[limit:]
                reached = keys[-1]
            return [row for row in self.rows(keys) if writes.get(row, row) is not None], reached
        return self.rows(committed, prefix), reached

    def stream(self, start: bytes, end: bytes, *, reverse: bool = False) -> Iterator[Row]:
        limit = FIRST_PAGE_ROWS
        while True:
            rows, reached = self.page(start, end, limit, reverse=reverse)
            yield from rows
            if reached is None:
                return
            start, end = (start, reached) if reverse else (key_after(reached), end)
            limit = min(4 * limit, MAX_PAGE_ROWS)

    def _written(self, start: bytes, end: bytes, limit: int, reverse: bool) -> list[bytes]:
        """Holds at least the first `limit` keys of the range that were written."""
        if unseen := len(self._writes) - len(self._older) - len(self._recent):
            self._sort_in(list(map(self.key, islice(reversed(self._writes), unseen))))
        found = []
        for keys in (self._older, self._recent):
            first = bisect_left(keys, start)
            if first < len(keys) and keys[first] < end:
                last = bisect_left(keys, end, first)
                found += keys[max(first, last - limit) : last] if reverse else keys[first : min(last, first + limit)]
        return found

    def _sort_in(self, keys: list[bytes]) -> None:
        older, recent = self._older, self._recent
        if len(recent) + len(keys) > _RECENT_KEYS + len(older) // _RECENT_SHARE:
            older += recent + keys
            older.sort()
            recent.clear()
        else:
            for key in keys:
                insort(recent, key)
