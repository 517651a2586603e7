"""Finds a table's rows by the cells of some columns, and caches them by bucket."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from operator import attrgetter, itemgetter
from typing import Any

from dqlang.tables.schema import Row, cells_getter
from workers.tables.cache import CacheSegment, TableCache, row_bytes
from workers.tables.cursor import LiveOrdering
from workers.tables.ordering import FIRST_PAGE_ROWS, MAX_PAGE_ROWS, key_after, range_end

_SMALL_ROWS = 32
_BUCKET_BYTES = 256
_BUCKET_SHARE = 32
"""A bucket may take one such part of the cache."""


class _Bucket:
    """A bucket holds the rows with one key, in order. Of many rows it holds those at both ends, with a gap between."""

    __slots__ = ("back", "front", "gap", "size")

    def __init__(self, front: list[Row], gap: tuple[bytes, bytes] | None, size: int) -> None:
        self.front = front
        self.back: list[Row] = []
        self.gap = gap
        """The range of the keys that it has not read. Without one, `front` has all rows.

        A deleted row leaves the gap as it is, so no later read steps over its tombstone.
        """
        self.size = size


class TableIndex:
    """A table index finds the rows with given cells in some columns. It reads a bucket only as far as it is asked."""

    def __init__(
        self,
        columns: tuple[int, ...],
        ordering: LiveOrdering,
        cache: TableCache,
        search: Callable[[Mapping[int, str]], Iterator[Row]],
    ) -> None:
        """`search` finds rows for as long as the ordering is not built."""
        self.columns = columns
        self.by: int | None = None
        """The column by which the rows of a bucket must be sorted."""
        self._key_of = cells_getter(columns)
        self._search = search
        self._segment = CacheSegment[_Bucket](cache, attrgetter("size"))
        self._buckets = self._segment.entries
        self._small_segment = CacheSegment[tuple[int, tuple[Row, ...]]](cache, itemgetter(0))
        self._small = self._small_segment.entries
        """The size and the rows of each small bucket. They are tuples, which the garbage collector does not track."""
        self._bucket_limit = cache.process_bytes // _BUCKET_SHARE
        self.read_from(ordering)

    def read_from(self, ordering: LiveOrdering) -> None:
        self.ordering = ordering
        self._segment.clear()
        self._small_segment.clear()
        self._prefix_cells = cells_getter(tuple(map(self.columns.index, ordering.fixed(self.columns))))
        self._rank: Callable[[Row], Any] | None = None
        if not set(ordering.leading) <= set(self.columns):
            self._rank = itemgetter(*ordering.leading, slice(None))

    def close(self) -> None:
        self._segment.close()
        self._small_segment.close()

    def rows(self, key: Row) -> Iterable[Row]:
        if small := self._small.get(key):
            return small[1]
        if not self.ordering.is_built:
            found = self._search(dict(zip(self.columns, key, strict=True)))
            return found if self.by is None else sorted(found, key=itemgetter(self.by))
        bucket = self._find(key)
        return self._forwards(key, bucket) if isinstance(bucket, _Bucket) else bucket

    def rows_backwards(self, key: Row) -> Iterator[Row]:
        bucket = self._find(key) if self.ordering.is_built else list(self.rows(key))
        return self._backwards(key, bucket) if isinstance(bucket, _Bucket) else reversed(bucket)

    def rows_after(self, key: Row, cell: str) -> Iterator[Row]:
        """The rows whose cell in the column `by` is greater than this one."""
        assert self.by is not None
        if isinstance(rows := self.rows(key), list | tuple):
            return map(rows.__getitem__, range(bisect_right(rows, cell, key=itemgetter(self.by)), len(rows)))
        cells = self._prefix_cells(key)
        return self.ordering.stream(*(range_end(self.ordering.prefix(start)) for start in ((*cells, cell), cells)))

    def rows_with(self, key: Row, cell: str) -> Iterable[Row]:
        """The rows that have this cell in the column `by`."""
        assert self.by is not None
        by = itemgetter(self.by)
        if not self.ordering.is_built:
            return self._search(dict(zip((*self.columns, self.by), (*key, cell), strict=True)))
        bucket = self._find(key)
        if isinstance(bucket, _Bucket) and not bucket.back:
            self._narrow_gap(key, bucket, reverse=True)
        if not isinstance(bucket, _Bucket):
            rows = bucket
        elif bucket.gap is None or (bucket.front and cell < by(bucket.front[-1])):
            rows = bucket.front
        elif bucket.back and cell > by(bucket.back[0]):
            rows = bucket.back
        else:
            prefix = self.ordering.prefix((*self._prefix_cells(key), cell))
            return self.ordering.stream(prefix, range_end(prefix))
        first = bisect_left(rows, cell, key=by)
        return rows[first : bisect_right(rows, cell, first, key=by)]

    def note_insert(self, row: Row) -> None:
        key, rank = self._key_of(row), self._rank
        if small := self._small.get(key):
            size, few = small
            place, growth = bisect_left(few, rank(row) if rank else row, key=rank), row_bytes(row)
            few = (*few[:place], row, *few[place:])
            if len(few) <= _SMALL_ROWS and size + growth <= self._bucket_limit:
                self._small[key] = (size + growth, few)
                self._small_segment.charge(growth)
            else:
                self._small_segment.discard(key)
                self._segment.add(key, _Bucket(list(few), None, size + growth))
        elif (bucket := self._buckets.get(key)) and (rows := self._end(bucket, row)) is not None:
            insort(rows, row, key=rank)
            self._resize(key, bucket, row_bytes(row))
            if bucket.size > self._bucket_limit:
                self._widen_gap(key, bucket)

    def note_delete(self, row: Row) -> None:
        key, rank = self._key_of(row), self._rank
        if small := self._small.get(key):
            size, few = small
            place, shrinkage = bisect_left(few, rank(row) if rank else row, key=rank), row_bytes(row)
            self._small[key] = (size - shrinkage, few[:place] + few[place + 1 :])
            self._small_segment.charge(-shrinkage)
        elif (bucket := self._buckets.get(key)) and (rows := self._end(bucket, row)) is not None:
            del rows[bisect_left(rows, rank(row) if rank else row, key=rank)]
            self._resize(key, bucket, -row_bytes(row))

    def _end(self, bucket: _Bucket, row: Row) -> list[Row] | None:
        """The end of a bucket to which a row belongs, or `None` if that lies in the gap."""
        if bucket.gap is None:
            return bucket.front
        key = self.ordering.key(row)
        return bucket.front if key < bucket.gap[0] else bucket.back if key >= bucket.gap[1] else None

    def _find(self, key: Row) -> Sequence[Row] | _Bucket:
        """All rows with this key or, if they have not all been read, their bucket."""
        if small := self._small.get(key):
            return small[1]
        if bucket := self._buckets.get(key):
            return bucket if bucket.gap else bucket.front
        start = self.ordering.prefix(self._prefix_cells(key))
        rows, reached = self.ordering.page(start, end := range_end(start), FIRST_PAGE_ROWS)
        size = _BUCKET_BYTES + row_bytes(key) + sum(map(row_bytes, rows))
        if reached is None:
            self._small_segment.add(key, (size, tuple(rows)))
            return rows
        self._segment.add(key, bucket := _Bucket(rows, (key_after(reached), end), size))
        return bucket

    def _forwards(self, key: Row, bucket: _Bucket) -> Iterator[Row]:
        """Other iterators may read more of the bucket meanwhile, which only appends to its front."""
        front, place = bucket.front, 0
        while True:
            while place < len(front):
                yield front[place]
                place += 1
            if bucket.gap is None:
                return
            if place and bucket.size > self._bucket_limit // 2:
                yield from self.ordering.stream(bucket.gap[0], self._end_of(key))
                return
            self._narrow_gap(key, bucket, reverse=False)

    def _backwards(self, key: Row, bucket: _Bucket) -> Iterator[Row]:
        given = 0
        while True:
            while given < len(rows := bucket.back if bucket.gap else bucket.front):
                given += 1
                yield rows[-given]
            if bucket.gap is None:
                return
            if given and bucket.size > self._bucket_limit // 2:
                start = self.ordering.prefix(self._prefix_cells(key))
                yield from self.ordering.stream(start, bucket.gap[1], reverse=True)
                return
            self._narrow_gap(key, bucket, reverse=True)

    def _end_of(self, key: Row) -> bytes:
        return range_end(self.ordering.prefix(self._prefix_cells(key)))

    def _narrow_gap(self, key: Row, bucket: _Bucket, *, reverse: bool) -> None:
        assert bucket.gap
        start, end = bucket.gap
        limit = min(FIRST_PAGE_ROWS + 3 * len(bucket.back if reverse else bucket.front), MAX_PAGE_ROWS)
        rows, reached = self.ordering.page(start, end, limit, reverse=reverse)
        if reverse:
            bucket.back[:0] = reversed(rows)
        else:
            bucket.front += rows
        if reached is None:
            bucket.front += bucket.back
            bucket.back.clear()
            bucket.gap = None
        else:
            bucket.gap = (start, reached) if reverse else (key_after(reached), end)
        self._resize(key, bucket, sum(map(row_bytes, rows)))

    def _widen_gap(self, key: Row, bucket: _Bucket) -> None:
        """Keeps a quarter of the rows at each end."""
        front, back, key_of = bucket.front, bucket.back, self.ordering.key
        if bucket.gap is None:
            middle = len(front) // 2
            front, back = front[:middle], front[middle:]
            start = end = key_of(back[0])
        else:
            start, end = bucket.gap
        first, last = len(front) // 4, len(back) - len(back) // 4
        bucket.gap = (key_of(front[first]) if front else start, key_after(key_of(back[last - 1])) if back else end)
        bucket.front, bucket.back = front[:first], back[last:]
        self._resize(key, bucket, -sum(map(row_bytes, front[first:] + back[:last])))

    def _resize(self, key: Row, bucket: _Bucket, growth: int) -> None:
        bucket.size += growth
        if self._buckets.get(key) is bucket:
            self._segment.charge(growth)


class NarrowedIndex:
    """A narrowed index reads the sorted buckets of an index with one column less, so that it needs no cache."""

    def __init__(self, index: TableIndex, columns: tuple[int, ...]) -> None:
        assert index.by is not None
        self._index = index
        self._key_of = cells_getter(tuple(map(columns.index, index.columns)))
        self._place = columns.index(index.by)

    def rows(self, key: Row) -> Iterable[Row]:
        return self._index.rows_with(self._key_of(key), key[self._place])


class TableOrder:
    """A table order reads an index whose buckets are sorted by one column."""

    def __init__(self, index: TableIndex, by: int) -> None:
        self._index = index
        self._by = by

    def rows(self, key: Row, after: str | None = None, reverse: bool = False) -> Iterator[Row]:
        if not reverse:
            return iter(self._index.rows(key)) if after is None else self._index.rows_after(key, after)
        rows = self._index.rows_backwards(key)
        return rows if after is None else takewhile(lambda row: row[self._by] > after, rows)
