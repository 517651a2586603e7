"""Functions on functions, and functions that apply one to a sequence (Functions and Operators 16).

A function that is passed in has been coerced to the declared type: it has that arity and gives that result.
"""

import functools
from collections.abc import Callable, Iterable, Sequence

from dqlang.context import Evaluation, Focus, StaticContext
from dqlang.errors import XQueryError
from dqlang.functions.registry import function
from dqlang.functions.traits import Dependency, FocusUse, Passes
from dqlang.limits import check_items
from dqlang.xdm.atomic import Atomic, QName
from dqlang.xdm.collations import Collation
from dqlang.xdm.comparison import less, order_key, same_value
from dqlang.xdm.items import Array, Function, FunctionItem, Item, atomize
from dqlang.xdm.sorting import sorted_by

_LEFT_STEP = "function(item()*, item()) as item()*"
_RIGHT_STEP = "function(item(), item()*) as item()*"
_PAIR_ACTION = "function(item(), item()) as item()*"
_SORT_KEY = "function(item()) as xs:anyAtomicType*"


@function(
    "fn:function-lookup",
    "xs:QName",
    "xs:integer",
    returns="function(*)?",
    static=True,
    focus=FocusUse.ALL,
    depends=Dependency.FUNCTION_LOOKUP,
)
def function_lookup(
    evaluation: Evaluation, static: StaticContext, focus: Focus | None, name: QName, arity: int
) -> Function | None:
    return static.find_function(evaluation, static, focus, name, arity) if static.find_function else None


@function("fn:function-name", "function(*)", returns="xs:QName?")
def function_name(item: FunctionItem) -> QName | None:
    return item.name


@function("fn:function-arity", "function(*)", returns="xs:integer")
def function_arity(item: FunctionItem) -> int:
    return item.arity


@function("fn:apply", "function(*)", "array(*)", returns="item()*")
def apply(action: FunctionItem, arguments: Array) -> Sequence[Item]:
    if action.arity != len(arguments.members):
        raise XQueryError("FOAP0001", f"a function of arity {action.arity} got {len(arguments.members)} arguments")
    call: Callable[..., Sequence[Item]] = action.call
    return call(*arguments.members)


def joined(sequences: Iterable[Sequence[Item]]) -> list[Item]:
    """The items of sequences that are computed one by one."""
    items: list[Item] = []
    for sequence in sequences:
        check_items(len(items) + len(sequence))
        items += sequence
    return items


@function("fn:for-each", "item()*", "function(item()) as item()*", returns="item()*")
def for_each(items: Sequence[Item], action: Function) -> list[Item]:
    return joined(action.call([item]) for item in items)


@function("fn:filter", "item()*", "function(item()) as xs:boolean", returns="item()*", passes=Passes.ITEMS)
def filter_items(items: Sequence[Item], test: Function) -> list[Item]:
    return joined([item] if test.call([item])[0] else [] for item in items)


@function("fn:fold-left", "item()*", "item()*", _LEFT_STEP, returns="item()*")
def fold_left(items: Sequence[Item], result: Sequence[Item], step: Function) -> Sequence[Item]:
    for item in items:
        result = step.call(result, [item])
    return result


@function("fn:fold-right", "item()*", "item()*", _RIGHT_STEP, returns="item()*")
def fold_right(items: Sequence[Item], result: Sequence[Item], step: Function) -> Sequence[Item]:
    for item in items[::-1]:
        result = step.call([item], result)
    return result


@function("fn:for-each-pair", "item()*", "item()*", _PAIR_ACTION, returns="item()*")
def for_each_pair(left: Sequence[Item], right: Sequence[Item], action: Function) -> list[Item]:
    return joined((action.call([first], [second]) for first, second in zip(left, right, strict=False)))


@function("fn:sort", "item()*", returns="item()*", static=True, passes=Passes.ITEMS)
@function("fn:sort", "item()*", "xs:string?", returns="item()*", static=True, passes=Passes.ITEMS)
@function("fn:sort", "item()*", "xs:string?", _SORT_KEY, returns="item()*", static=True, passes=Passes.ITEMS)
def sort(
    static: StaticContext,
    items: Sequence[Item],
    uri: str | None = None,
    key: Function | None = None,
) -> list[Item]:
    check_items(len(items))
    items = list(items)
    return [items[index] for index in sorted_indexes(([item] for item in items), static.collation(uri), key)]


def sorted_indexes(values: Iterable[Sequence[Item]], collation: Collation, key: Function | None) -> list[int]:
    """The stable order of values, each of whose keys is a sequence."""
    keys = []
    size = 0
    for value in values:
        result = key.call(value) if key else value
        check_items(size := size + len(result))
        keys.append(atomize(result))
    indexes = range(len(keys))
    if all(len(key) <= 1 for key in keys) and order_key([key[0] for key in keys if key], collation):
        return sorted_by([key[0] if key else None for key in keys], indexes, collation)

    def compare(left: int, right: int) -> int:
        return _compare_keys(keys[left], keys[right], collation)

    return sorted(indexes, key=functools.cmp_to_key(compare))


def _compare_keys(left: Sequence[Atomic], right: Sequence[Atomic], collation: Collation) -> int:
    """Compares two sort keys. The first values that differ decide, and NaN is the least."""
    for first, second in zip(left, right, strict=False):
        if not same_value(first, second, collation):
            return -1 if less(first, second, collation) or first != first else 1
    return len(left) - len(right)
