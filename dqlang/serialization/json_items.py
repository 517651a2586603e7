"""Converts a map or an array into the body of a JSON message."""

import math
from collections.abc import Sequence
from decimal import Decimal

from dqlang.errors import XQueryError
from dqlang.limits import MAX_CHARACTERS, check_characters, check_items
from dqlang.serialization.json_reading import is_tree, tree_value
from dqlang.serialization.json_trees import JsonValue, RepeatedKey, TreeTooLarge, tree_markup
from dqlang.xdm.atomic import lexical
from dqlang.xdm.items import Array, Function, Item, Map, string_value
from dqlang.xdm.nodes import Document, Element, children
from dqlang.xdm.numbers import shortest_decimal


def json_body(item: Map | Array) -> bytes:
    try:
        return tree_markup(_Conversion().item(item), MAX_CHARACTERS).encode()
    except RepeatedKey:
        raise XQueryError("SERE0022", 'two keys of a map have the same text, as 1 and "1" do') from None
    except TreeTooLarge as error:
        check_characters(error.size)
        raise


class _Conversion:
    """A conversion counts what it has made, since sharing lets a few maps hold any number of values."""

    def __init__(self) -> None:
        self._values = 0
        self._characters = 0

    def item(self, item: Item) -> JsonValue:
        if isinstance(item, Map):
            return tuple([(lexical(key), self._sequence(value)) for key, value in item.entries.values()])
        if isinstance(item, Array):
            return [self._sequence(member) for member in item.members]
        if isinstance(item, Function):
            raise XQueryError("SERE0021", "a function cannot be part of a message")
        if isinstance(item, bool):
            return item
        if isinstance(item, float):
            item = _plain(item)
        if (tree := _tree(item)) is not None:
            return self._embedded(tree)
        text = string_value(item)
        self._count(0, len(text))
        return text.encode() if isinstance(item, int | Decimal | float) else text

    def _sequence(self, items: Sequence[Item]) -> JsonValue:
        if len(items) > 1:
            raise XQueryError(
                "SERE0023", f"a member of a message has {len(items):,} items; write array {{ … }} for a list"
            )
        self._count(1, 0)
        return self.item(items[0]) if items else None

    def _embedded(self, tree: Element) -> JsonValue:
        self._count(sum(1 for _ in tree.iter()), len(string_value(tree)))
        return tree_value(tree)

    def _count(self, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        check_items(self._values)
        check_characters(self._characters)


def _plain(number: float) -> float | Decimal:
    """XQuery writes a million as `1.0E6`, which a partner that expects an integer refuses."""
    if not math.isfinite(number):
        raise XQueryError("SERE0020", f"JSON has no number {lexical(number)}")
    return shortest_decimal(number) if 1e6 <= abs(number) < 1e21 else number


def _tree(item: Item) -> Element | None:
    """The element, if the item is a JSON message or a part of one."""
    if isinstance(item, Document):
        item = next((child for child in children(item) if type(child) is Element), item)
    return item if type(item) is Element and is_tree(item) else None
