"""Functions on arrays (Functions and Operators 17.3)."""

from collections.abc import Iterator, Sequence

from dqlang.context import StaticContext
from dqlang.errors import XQueryError
from dqlang.functions.higher_order import joined, sorted_indexes
from dqlang.functions.registry import function
from dqlang.limits import check_items
from dqlang.xdm.atomic import excerpt
from dqlang.xdm.items import Array, Function, Item
from dqlang.xdm.persistent import concatenated, part

_BINARY = "function(item()*, item()*) as item()*"
_SORT_KEY = "function(item()*) as xs:anyAtomicType*"


def _index(array: Array, position: int, *, or_end: bool = False) -> int:
    """Python's index for the position of a member, or with `or_end` also for the one behind the last."""
    if not 1 <= position <= len(array.members) + or_end:
        raise XQueryError("FOAY0001", f"position {excerpt(position)} is outside an array of size {len(array.members)}")
    return position - 1


@function("array:size", "array(*)", returns="xs:integer")
def size(array: Array) -> int:
    return len(array.members)


@function("array:get", "array(*)", "xs:integer", returns="item()*")
def get(array: Array, position: int) -> Sequence[Item]:
    return array.get(position)


@function("array:put", "array(*)", "xs:integer", "item()*", returns="array(*)")
def put(array: Array, position: int, member: Sequence[Item]) -> Array:
    members = list(array.members)
    members[_index(array, position)] = member
    return Array(members)


@function("array:append", "array(*)", "item()*", returns="array(*)")
def append(array: Array, member: Sequence[Item]) -> Array:
    return Array(concatenated(array.members, [member]))


@function("array:subarray", "array(*)", "xs:integer", returns="array(*)")
@function("array:subarray", "array(*)", "xs:integer", "xs:integer", returns="array(*)")
def subarray(array: Array, start: int, length: int | None = None) -> Array:
    first = _index(array, start, or_end=True)
    if length is not None and length < 0:
        raise XQueryError("FOAY0002", f"the length of a subarray cannot be {excerpt(length)}")
    end = None if length is None else _index(array, start + length, or_end=True)
    return Array(part(array.members, slice(first, end)))


@function("array:remove", "array(*)", "xs:integer*", returns="array(*)")
def remove(array: Array, positions: Sequence[int]) -> Array:
    removed = {_index(array, position) for position in positions}
    return Array([member for index, member in enumerate(array.members) if index not in removed])


@function("array:insert-before", "array(*)", "xs:integer", "item()*", returns="array(*)")
def insert_before(array: Array, position: int, member: Sequence[Item]) -> Array:
    check_items(len(array.members) + 1)
    members = list(array.members)
    members.insert(_index(array, position, or_end=True), member)
    return Array(members)


@function("array:head", "array(*)", returns="item()*")
def head(array: Array) -> Sequence[Item]:
    return array.get(1)


@function("array:tail", "array(*)", returns="array(*)")
def tail(array: Array) -> Array:
    return Array(part(array.members, slice(_index(array, 1) + 1, None)))


@function("array:reverse", "array(*)", returns="array(*)")
def reverse(array: Array) -> Array:
    return Array(array.members[::-1])


@function("array:join", "array(*)*", returns="array(*)")
def join(arrays: Sequence[Array]) -> Array:
    if not arrays:
        return Array([])
    check_items(sum(len(array.members) for array in arrays))
    return Array(concatenated(arrays[0].members, [member for array in arrays[1:] for member in array.members]))


@function("array:for-each", "array(*)", "function(item()*) as item()*", returns="array(*)")
def for_each(array: Array, action: Function) -> Array:
    return Array(list(map(action.call, array.members)))


@function("array:filter", "array(*)", "function(item()*) as xs:boolean", returns="array(*)")
def filter_members(array: Array, test: Function) -> Array:
    return Array([member for member in array.members if test.call(member)[0]])


@function("array:fold-left", "array(*)", "item()*", _BINARY, returns="item()*")
def fold_left(array: Array, result: Sequence[Item], step: Function) -> Sequence[Item]:
    for member in array.members:
        result = step.call(result, member)
    return result


@function("array:fold-right", "array(*)", "item()*", _BINARY, returns="item()*")
def fold_right(array: Array, result: Sequence[Item], step: Function) -> Sequence[Item]:
    for member in array.members[::-1]:
        result = step.call(member, result)
    return result


@function("array:for-each-pair", "array(*)", "array(*)", _BINARY, returns="array(*)")
def for_each_pair(left: Array, right: Array, action: Function) -> Array:
    return Array(list(map(action.call, left.members, right.members)))


@function("array:sort", "array(*)", returns="array(*)", static=True)
@function("array:sort", "array(*)", "xs:string?", returns="array(*)", static=True)
@function("array:sort", "array(*)", "xs:string?", _SORT_KEY, returns="array(*)", static=True)
def sort(static: StaticContext, array: Array, uri: str | None = None, key: Function | None = None) -> Array:
    members = array.members
    return Array([members[index] for index in sorted_indexes(members, static.collation(uri), key)])


@function("array:flatten", "item()*", returns="item()*")
def flatten(items: Sequence[Item]) -> list[Item]:
    return joined(_leaves(items))


def _leaves(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    pending = [iter(items)]
    while pending:
        item = next(pending[-1], None)
        if item is None:
            pending.pop()
        elif isinstance(item, Array):
            pending += map(iter, item.members[::-1])
        else:
            yield [item]
