"""The constructors of maps and arrays, and `?`."""

from collections.abc import Iterable, Sequence

from dqlang.errors import XQueryError
from dqlang.limits import check_items
from dqlang.xdm.atomic import Atomic, excerpt, same_key
from dqlang.xdm.casting import integer_operand
from dqlang.xdm.items import Array, Item, Map, type_name


def new_map(pairs: Sequence[tuple[Atomic, Sequence[Item]]]) -> Map:
    result = Map.of(pairs)
    if len(result.entries) < len(pairs):
        repeated = next(pair[0] for pair in pairs if result.entries[same_key(pair[0])] is not pair)
        raise XQueryError("XQDY0137", f'the map has the key "{excerpt(repeated)}" twice')
    return result


def array_of_items(items: Sequence[Item]) -> Array:
    check_items(len(items))
    return Array([[item] for item in items])


def look_up(collections: Sequence[Item], keys: Sequence[Atomic] | None) -> Sequence[Item]:
    """No `keys` stands for `*`."""
    if keys is not None and len(keys) == len(collections) == 1:
        return next(iter(_values(collections[0], keys)))
    found: list[Item] = []
    for collection in collections:
        for value in _values(collection, keys):
            check_items(len(found) + len(value))
            found += value
    return found


def _values(collection: Item, keys: Sequence[Atomic] | None) -> Iterable[Sequence[Item]]:
    if keys is not None:
        check_items(len(keys))
    if isinstance(collection, Map):
        return (value for _, value in collection.entries.values()) if keys is None else map(collection.get, keys)
    if isinstance(collection, Array):
        return collection.members if keys is None else map(collection.get, map(integer_operand, keys))
    raise XQueryError("XPTY0004", f"`?` needs a map or an array, not a value of type {type_name(collection)}")
