"""`qs:json`, which gives the tree of a JSON message as maps and arrays."""

import re
from collections.abc import Sequence
from decimal import Decimal, DecimalException

from dqlang.context import Evaluation
from dqlang.functions.registry import function
from dqlang.functions.traits import Dependency
from dqlang.serialization.json_reading import SURROGATE, only_element, tree_value
from dqlang.serialization.json_trees import JsonValue
from dqlang.xdm.items import Array, Item, Map
from dqlang.xdm.nodes import Node
from dqlang.xdm.numbers import EXACT, too_large

_is_integer = re.compile(rb"-?[0-9]+").fullmatch


@function("qs:json", returns="item()?", depends=Dependency.BODY)
def trigger_json(evaluation: Evaluation) -> Item | None:
    if evaluation.json is None:
        evaluation.json = _items(tree_value(evaluation.root()))
    return next(iter(evaluation.json), None)


@function("qs:json", "node()?", returns="item()?")
def node_json(node: Node | None) -> Item | None:
    return None if node is None else next(iter(_items(tree_value(only_element(node)))), None)


def _items(value: JsonValue) -> Sequence[Item]:
    if isinstance(value, str):
        return [_string(value)]
    if isinstance(value, bytes):
        return [_number(value)]
    if isinstance(value, tuple):
        return [Map.of([(_string(key), _items(member)) for key, member in value])]
    if isinstance(value, list):
        return [Array([_items(member) for member in value])]
    return [] if value is None else [value]


def _string(text: str) -> str:
    """Half of a surrogate pair is no character, and could be neither stored nor sent."""
    return text if text.isascii() else SURROGATE.sub("\ufffd", text)


def _number(digits: bytes) -> int | Decimal:
    try:
        number = EXACT.create_decimal(digits.decode())
    except DecimalException:
        raise too_large() from None
    return int(number) if _is_integer(digits) else number
