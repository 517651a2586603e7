"""Keeps the result of a path for several consumers, and indexes it."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from dqlang.xdm.atomic import Atomic, Untyped
from dqlang.xdm.items import Item

_PLAIN_TEXTS = (str, Untyped)
"""Values of these classes are equal just if Python says so."""


class _FailingItems:
    def __init__(self, items: list[Item], error: XQueryError) -> None:
        self._items = items
        self._error = error

    def __iter__(self) -> Iterator[Item]:
        yield from self._items
        raise self._error


def gathered(fill: Callable[..., None], ev: Evaluation, *arguments: object) -> Iterable[Item]:
    """Returns the items that a function appends to a list. An error comes only to a consumer that reads up to it."""
    items: list[Item] = []
    depth = ev.depth
    try:
        fill(ev, *arguments, items)
    except XQueryError as error:
        ev.depth = depth
        return _FailingItems(items, error)
    return items


def by_key(entries: Iterable[tuple[Item, Sequence[Atomic]]]) -> dict[Atomic, list[Item]] | None:
    """Indexes nodes by their keys. There is no index if a key is no plain text, or cannot be computed."""
    if not isinstance(entries, list):
        return None
    index: dict[Atomic, list[Item]] = {}
    for node, keys in entries:
        if not all(type(key) in _PLAIN_TEXTS for key in keys):
            return None
        for key in set(keys):
            index.setdefault(key, []).append(node)
    return index


def with_key(index: dict[Atomic, list[Item]], probes: Sequence[Atomic], nodes: Iterable[Item]) -> Iterable[Item]:
    """The nodes that may have one of the probes as a key. Where the index cannot tell, these are all."""
    if len(probes) == 1 and type(probes[0]) in _PLAIN_TEXTS:
        return index.get(probes[0], ())
    return nodes if probes else ()
