"""Functions on sequences of any items (Functions and Operators 14.1 and 14.3).

A sequence may be lazy, like a range or a history: what needs only its length or a part of it does not iterate.
"""

from collections.abc import Sequence

from dqlang.errors import XQueryError
from dqlang.functions.registry import function
from dqlang.functions.strings import window
from dqlang.functions.traits import Demand, Passes
from dqlang.limits import check_items
from dqlang.xdm.atomic import Atomic
from dqlang.xdm.items import Item, atomize
from dqlang.xdm.persistent import part


@function(
    "fn:data",
    "item()*",
    returns="xs:anyAtomicType*",
    context="item",
    passes=Passes.VALUES,
    demand=Demand.TEXT,
    identity=True,
)
def data(items: Sequence[Item]) -> Sequence[Atomic]:
    return atomize(items)


@function("fn:count", "item()*", returns="xs:integer", aggregate=True, demand=Demand.COUNT)
def count(items: Sequence[Item]) -> int:
    return len(items)


@function("fn:empty", "item()*", returns="xs:boolean", demand=Demand.COUNT)
def empty(items: Sequence[Item]) -> bool:
    return not items


@function("fn:exists", "item()*", returns="xs:boolean", demand=Demand.COUNT)
def exists(items: Sequence[Item]) -> bool:
    return bool(items)


@function("fn:head", "item()*", returns="item()?", passes=Passes.ITEMS)
def head(items: Sequence[Item]) -> Item | None:
    return items[0] if items else None


@function("fn:tail", "item()*", returns="item()*", passes=Passes.ITEMS)
def tail(items: Sequence[Item]) -> Sequence[Item]:
    return part(items, slice(1, None))


@function("fn:insert-before", "item()*", "xs:integer", "item()*", returns="item()*")
def insert_before(items: Sequence[Item], position: int, inserted: Sequence[Item]) -> Sequence[Item]:
    check_items(len(items) + len(inserted))
    index = max(position - 1, 0)
    return [*items[:index], *inserted, *items[index:]]


@function("fn:remove", "item()*", "xs:integer", returns="item()*", passes=Passes.ITEMS)
def remove(items: Sequence[Item], position: int) -> Sequence[Item]:
    if not 1 <= position <= len(items):
        return items
    check_items(len(items) - 1)
    return [*items[: position - 1], *items[position:]]


@function("fn:reverse", "item()*", returns="item()*", passes=Passes.ITEMS)
def reverse(items: Sequence[Item]) -> Sequence[Item]:
    return items[::-1]


@function("fn:subsequence", "item()*", "xs:double", returns="item()*", passes=Passes.ITEMS)
@function("fn:subsequence", "item()*", "xs:double", "xs:double", returns="item()*", passes=Passes.ITEMS)
def subsequence(items: Sequence[Item], start: float, length: float | None = None) -> Sequence[Item]:
    return part(items, window(start, length))


@function("fn:unordered", "item()*", returns="item()*", passes=Passes.ITEMS)
def unordered(items: Sequence[Item]) -> Sequence[Item]:
    return items


@function("fn:zero-or-one", "item()*", returns="item()?", passes=Passes.ITEMS, identity=True)
def zero_or_one(items: Sequence[Item]) -> Item | None:
    if len(items) > 1:
        raise XQueryError("FORG0003", f"zero-or-one was given {len(items)} items")
    return head(items)


@function("fn:one-or-more", "item()*", returns="item()+", passes=Passes.ITEMS, identity=True)
def one_or_more(items: Sequence[Item]) -> Sequence[Item]:
    if not items:
        raise XQueryError("FORG0004", "one-or-more was given the empty sequence")
    return items


@function("fn:exactly-one", "item()*", returns="item()", passes=Passes.ITEMS, identity=True)
def exactly_one(items: Sequence[Item]) -> Item:
    if len(items) != 1:
        raise XQueryError("FORG0005", f"exactly-one was given {len(items)} items")
    return items[0]
