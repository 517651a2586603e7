"""Reads a table in the other states that a step defines, by means of its new state and the step's changes."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from dqlang.tables.schema import Row
from dqlang.views.access import Reader, TableAccess


class TableState(NamedTuple):
    """A table state is a set of rows that differs from the new one."""

    hides_added: bool
    shows_removed: bool


OLD = TableState(hides_added=True, shows_removed=True)
KEPT = TableState(hides_added=True, shows_removed=False)
"""The rows that are both old and new."""
EITHER = TableState(hides_added=False, shows_removed=True)
"""The rows that are old or new."""


def reader_of(access: TableAccess, changes: dict[Row, int], state: TableState) -> Reader:
    if access.is_value:
        return partial(_value, access, changes, state)
    buckets: dict[Row, _ChangedBucket] = {}
    hides_added, shows_removed = state
    for row, weight in changes.items():
        if (hides_added if weight > 0 else shows_removed) and access.has_come_or_gone(row, weight):
            key = access.key_of(row)
            bucket = buckets.get(key) or buckets.setdefault(key, _ChangedBucket())
            if weight > 0:
                bucket.hidden.add(row)
            else:
                bucket.shown.append(row)
    read = access.read
    return (lambda key: buckets[key].rows(read, key) if key in buckets else read(key)) if buckets else read


def was_empty(access: TableAccess, changes: dict[Row, int]) -> bool:
    if len(changes) != access.table.size:
        return False
    return all(weight > 0 and access.has_come_or_gone(row, weight) for row, weight in changes.items())


def _value(access: TableAccess, changes: dict[Row, int], state: TableState, row: Row) -> Any:
    weight = changes.get(row)
    if weight is None or not (state.hides_added if weight > 0 else state.shows_removed):
        return access.read(row)
    if access.is_weighted:
        return (access.read(row) or 0) - weight or None
    return None if weight > 0 else 1


class _ChangedBucket:
    """The rows of one key in another state. Many added rows are passed over once, and not in each look-up."""

    __slots__ = ("_head", "hidden", "shown")

    def __init__(self) -> None:
        self.hidden: set[Row] = set()
        self.shown: list[Row] = []
        self._head: dict[Row, None] | None = None
        """The first rows that are not hidden, up to as many as are."""

    def rows(self, read: Reader, key: Row) -> Iterable[Row]:
        if self._head is None:
            self._head = dict.fromkeys(islice(self._others(read, key, {}), len(self.hidden)))
        rest = () if len(self._head) < len(self.hidden) else self._others(read, key, self._head)
        return chain(self.shown, self._head, rest)

    def _others(self, read: Reader, key: Row, head: dict[Row, None]) -> Iterator[Row]:
        for row in read(key):
            if row not in self.hidden and row not in head:
                yield row
