"""Functions on maps (Functions and Operators 17.1)."""

from collections.abc import Callable, Hashable, Iterator, Sequence

from dqlang.errors import XQueryError
from dqlang.functions.higher_order import joined
from dqlang.functions.registry import function
from dqlang.limits import check_items
from dqlang.xdm.atomic import Atomic, excerpt, same_key
from dqlang.xdm.items import Array, Function, Item, Map, atomize_one, type_name
from dqlang.xdm.persistent import SMALL, concatenated, updated

_Entry = tuple[Atomic, Sequence[Item]]
_Policy = Callable[[_Entry, _Entry], _Entry]


def _reject(first: _Entry, _second: _Entry) -> _Entry:
    raise XQueryError("FOJS0003", f"the key {excerpt(first[0])!r} is in more than one of the maps")


_DUPLICATES: dict[str, _Policy] = {
    "use-first": lambda first, _: first,
    "use-any": lambda first, _: first,
    "use-last": lambda _, second: second,
    "combine": lambda first, second: (first[0], concatenated(first[1], second[1])),
    "reject": _reject,
}


def _duplicates_policy(options: Map | None) -> _Policy:
    if options is None or "duplicates" not in options.entries:
        return _DUPLICATES["use-first"]
    name = atomize_one(options.get("duplicates"), "the option duplicates")
    if not isinstance(name, str):
        raise XQueryError("XPTY0004", f"the option duplicates must be a string, not {type_name(name)}")
    if name not in _DUPLICATES:
        raise XQueryError("FOJS0005", f"the option duplicates must be one of {', '.join(_DUPLICATES)}")
    return _DUPLICATES[name]


@function("map:merge", "map(*)*", returns="map(*)")
@function("map:merge", "map(*)*", "map(*)", returns="map(*)")
def merge(maps: Sequence[Map], options: Map | None = None) -> Map:
    """The largest map is shared and not copied, which makes it cheap to merge a few entries into it."""
    policy = _duplicates_policy(options)
    sizes = [len(source.entries) for source in maps]
    if max(sizes, default=0) <= SMALL:
        return Map(_merged(maps, policy))
    largest = sizes.index(max(sizes))
    base = maps[largest].entries
    changes = _merged(maps[:largest], policy)
    changes.update({key: policy(entry, base[key]) for key, entry in changes.items() if key in base})
    for key, entry in _merged(maps[largest + 1 :], policy).items():
        earlier = changes.get(key) or base.get(key)
        changes[key] = policy(earlier, entry) if earlier else entry
    return Map(updated(base, changes))


def _merged(maps: Sequence[Map], policy: _Policy) -> dict[Hashable, _Entry]:
    entries: dict[Hashable, _Entry] = {}
    for source in maps:
        for key, entry in source.entries.items():
            entries[key] = policy(entries[key], entry) if key in entries else entry
        check_items(len(entries))
    return entries


@function("map:size", "map(*)", returns="xs:integer")
def size(source: Map) -> int:
    return len(source.entries)


@function("map:keys", "map(*)", returns="xs:anyAtomicType*")
def keys(source: Map) -> list[Atomic]:
    return [key for key, _ in source.entries.values()]


@function("map:contains", "map(*)", "xs:anyAtomicType", returns="xs:boolean")
def contains(source: Map, key: Atomic) -> bool:
    return same_key(key) in source.entries


@function("map:get", "map(*)", "xs:anyAtomicType", returns="item()*")
def get(source: Map, key: Atomic) -> Sequence[Item]:
    return source.get(key)


@function("map:find", "item()*", "xs:anyAtomicType", returns="array(*)")
def find(items: Sequence[Item], key: Atomic) -> Array:
    wanted = same_key(key)
    found: list[Sequence[Item]] = []
    pending: list[Iterator[Item]] = [iter(items)]
    while pending:
        item = next(pending[-1], None)
        if item is None:
            pending.pop()
        elif isinstance(item, Array):
            pending += map(iter, item.members[::-1])
        elif isinstance(item, Map):
            if entry := item.entries.get(wanted):
                found.append(entry[1])
                check_items(len(found))
            pending += [iter(value) for _, value in item.entries.values()][::-1]
    return Array(found)


@function("map:put", "map(*)", "xs:anyAtomicType", "item()*", returns="map(*)")
def put(source: Map, key: Atomic, value: Sequence[Item]) -> Map:
    return Map(updated(source.entries, {same_key(key): (key, value)}))


@function("map:entry", "xs:anyAtomicType", "item()*", returns="map(*)")
def entry(key: Atomic, value: Sequence[Item]) -> Map:
    return Map({same_key(key): (key, value)})


@function("map:remove", "map(*)", "xs:anyAtomicType*", returns="map(*)")
def remove(source: Map, removed: Sequence[Atomic]) -> Map:
    check_items(len(removed))
    return Map(updated(source.entries, {key: None for key in map(same_key, removed) if key in source.entries}))


@function("map:for-each", "map(*)", "function(xs:anyAtomicType, item()*) as item()*", returns="item()*")
def for_each(source: Map, action: Function) -> list[Item]:
    return joined((action.call([key], value) for key, value in source.entries.values()))
