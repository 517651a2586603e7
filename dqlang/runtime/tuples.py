"""The clauses of a FLWOR expression that see more than one tuple. A row starts with its keys."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from dqlang.runtime.sequences import extend
from dqlang.xdm.collations import Collation
from dqlang.xdm.comparison import equality_keys
from dqlang.xdm.items import Item
from dqlang.xdm.sorting import sorted_by

Row = Sequence[Any]


class Ordering(NamedTuple):
    """The modifiers of one key of `order by`."""

    collation: Collation
    descending: bool
    empty_greatest: bool


def numbered_or_empty(items: Sequence[Item]) -> Iterable[tuple[int, Item | None]]:
    """For `allowing empty`."""
    return enumerate(items, 1) if items else [(0, None)]


def ordered(rows: Sequence[Row], orderings: Sequence[Ordering]) -> Iterator[Row]:
    indexes = list(range(len(rows)))
    for column, (collation, descending, empty_greatest) in reversed(list(enumerate(orderings))):
        values = [row[column] for row in rows]
        indexes = sorted_by(values, indexes, collation, descending=descending, empty_greatest=empty_greatest)
    return map(rows.__getitem__, indexes)


def grouped(rows: Sequence[Row], collations: Sequence[Collation]) -> Iterable[Row]:
    """Behind its keys a row has sequences, which are joined, and a last column that holds nothing."""
    count = len(collations)
    columns = [equality_keys([row[column] for row in rows], collation) for column, collation in enumerate(collations)]
    groups: dict[Hashable, Row] = {}
    for key, row in zip(zip(*columns, strict=True), rows, strict=True):
        if key not in groups:
            groups[key] = [*row[:count], *([] for _ in row[count:])]
        for items, more in zip(groups[key][count:], row[count:-1], strict=False):
            extend(items, more)
    return groups.values()


def windows(
    size: int,
    sliding: bool,
    only_end: bool,
    starts: Callable[[int], bool],
    ends: Callable[[int, int], bool] | None = None,
) -> Iterator[tuple[int, int]]:
    """The first and the last index of each window."""
    first = next(filter(starts, range(size)), None)
    while first is not None:
        if ends is None:
            following = next(filter(starts, range(first + 1, size)), None)
            yield first, (following or size) - 1
        else:
            last = next((index for index in range(first, size) if ends(first, index)), None)
            if last is not None or not only_end:
                yield first, size - 1 if last is None else last
            resume = first if sliding else size if last is None else last
            following = next(filter(starts, range(resume + 1, size)), None)
        first = following
