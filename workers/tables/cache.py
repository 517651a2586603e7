"""The bound on the memory in which tables keep rows that they have read."""

import threading
from collections.abc import Callable
from itertools import islice
from typing import Any, Generic, TypeVar
from weakref import WeakSet

from dqlang.tables.schema import Row
from topology.units import MEBIBYTE

CACHE_BYTES = 128 * MEBIBYTE
"""The size of the caches of all table stores in a process."""

_EVICTED_SHARE = 16
_CELL_BYTES = 64
_Entry = TypeVar("_Entry")

_caches: WeakSet["TableCache"] = WeakSet()
_caches_lock = threading.Lock()


def row_bytes(row: Row) -> int:
    """Estimates the memory that a row takes."""
    return "".join(row).__sizeof__() + _CELL_BYTES * len(row)


class TableCache:
    """A table cache holds the segments of one store. The caches that are in use have equal shares of the memory.

    It holds nothing that cannot be read again, so another thread may empty it when its share shrinks.
    """

    def __init__(self, process_bytes: int) -> None:
        self.process_bytes = process_bytes
        self.segments: list[CacheSegment[Any]] = []
        self.used = 0
        self.limit = 0

    def make_room(self) -> None:
        """Evicts a fixed part of the largest segment, so the pause does not depend on the size of the tables."""
        with _caches_lock:
            _caches.add(self)
            for cache in _caches:
                cache.limit = cache.process_bytes // len(_caches)
                if cache is not self and cache.used > cache.limit:
                    for segment in cache.segments:
                        segment.clear()
            self.used = sum(segment.used for segment in self.segments)
            while self.used > self.limit:
                max(self.segments, key=lambda segment: segment.used).evict_oldest()


class CacheSegment(Generic[_Entry]):
    """A cache segment holds the cached entries of one table or index, oldest first."""

    def __init__(self, cache: TableCache, weigh: Callable[[_Entry], int]) -> None:
        self._cache = cache
        self._weigh = weigh
        self.entries: dict[Row, _Entry] = {}
        self.used = 0
        cache.segments.append(self)

    def add(self, key: Row, entry: _Entry) -> None:
        """Caches an entry for a key that has none."""
        self.entries[key] = entry
        self.charge(self._weigh(entry))

    def discard(self, key: Row) -> None:
        if (entry := self.entries.pop(key, None)) is not None:
            self.charge(-self._weigh(entry))

    def charge(self, size: int) -> None:
        """Accounts for the growth of an entry."""
        cache = self._cache
        self.used += size
        cache.used += size
        if cache.used > cache.limit:
            cache.make_room()

    def evict_oldest(self) -> None:
        entries, weigh = self.entries, self._weigh
        if len(entries) <= 1:
            self.clear()
            return
        freed = sum(weigh(entries.pop(key)) for key in list(islice(entries, len(entries) // _EVICTED_SHARE + 1)))
        self.used -= freed
        self._cache.used -= freed

    def clear(self) -> None:
        self.entries.clear()
        self._cache.used -= self.used
        self.used = 0

    def close(self) -> None:
        with _caches_lock:
            self.clear()
            self._cache.segments.remove(self)
