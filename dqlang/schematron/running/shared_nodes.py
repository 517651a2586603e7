"""Keeps the result of a path for several consumers, and indexes it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from decimal import Decimal

from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from dqlang.runtime.failures import postponed
from dqlang.xdm.atomic import Atomic, Untyped
from dqlang.xdm.items import Item

_FAMILIES = frozenset[type]((str, Untyped)), frozenset[type]((int, Decimal))
"""Values of one family are equal just if Python says so."""


class _FailingItems:
    def __init__(self, items: list[Item], error: XQueryError) -> None:
        self._items = items
        self._error = error

    def __iter__(self) -> Iterator[Item]:
        yield from self._items
        raise copy(self._error)  # Each consumer may add to its error, and the items may outlast the document.


def gathered(fill: Callable[..., None], ev: Evaluation, *arguments: object) -> Iterable[Item]:
    """Returns the items that a function appends to a list. An error comes only to a consumer that reads up to it."""
    items: list[Item] = []
    depth = ev.depth
    try:
        fill(ev, *arguments, items)
    except XQueryError as error:
        return _FailingItems(items, postponed(ev, error, depth).with_traceback(None))
    return items


class KeyIndex:
    """A key index finds nodes by their keys, which are all plain texts or all exact numbers."""

    def __init__(self, nodes: Mapping[Atomic, Sequence[Item]], classes: frozenset[type]) -> None:
        self._nodes = nodes
        self._classes = classes

    @classmethod
    def of(cls, entries: Iterable[tuple[Item, Sequence[Atomic]]]) -> "KeyIndex | None":
        """There is no index if there are no keys, or other ones, or if one cannot be computed."""
        if not isinstance(entries, list):
            return None
        nodes: defaultdict[Atomic, list[Item]] = defaultdict(list)
        for node, keys in entries:
            for key in keys if len(keys) < 2 else set(keys):
                nodes[key].append(node)
        found = {type(key) for _, keys in entries for key in keys}
        return next((cls(nodes, family) for family in _FAMILIES if found and found <= family), None)

    def nodes_with(self, probes: Sequence[Atomic]) -> Sequence[Item] | None:
        """The nodes that have one of the probes as a key. `None` says that only a comparison with each can tell."""
        if len(probes) == 1 and type(probes[0]) in self._classes:
            return self._nodes.get(probes[0], ())
        return None if probes else ()
