"""`qs:json`, which gives the tree of a JSON message as maps and arrays."""

from collections.abc import Sequence
from decimal import Decimal, DecimalException

from dqlang.context import Evaluation
from dqlang.functions.registry import function
from dqlang.functions.traits import Dependency
from dqlang.serialization.json_reading import only_element, tree_value
from dqlang.serialization.json_trees import JsonValue
from dqlang.xdm.characters import NOT_XML_CHARACTER
from dqlang.xdm.items import Array, Item, Map
from dqlang.xdm.nodes import Node
from dqlang.xdm.numbers import EXACT, too_large

_SHORT_NUMBER = 100
"""`int` is the fastest way to read so many digits, and refuses thousands."""


@function("qs:json", returns="item()?", depends=Dependency.BODY)
def trigger_json(evaluation: Evaluation) -> Item | None:
    if evaluation.json is None:
        evaluation.json = _items(tree_value(evaluation.root()))
    return next(iter(evaluation.json), None)


@function("qs:json", "node()?", returns="item()?", aggregate=True)
def node_json(node: Node | None) -> Item | None:
    return None if node is None else next(iter(_items(tree_value(only_element(node)))), None)


def _items(value: JsonValue) -> Sequence[Item]:
    if type(value) is str:
        return [_string(value)]
    if type(value) is bytes:
        return [_number(value.decode())]
    if type(value) is tuple:
        return [Map.of([(_string(key), _items(member)) for key, member in value])]
    if type(value) is list:
        return [Array([_items(member) for member in value])]
    return [] if value is None else [value is True]


def _string(text: str) -> str:
    """Replaces what `fn:parse-json` replaces. All other functions rely on strings that XML can hold."""
    return text if text.isprintable() else NOT_XML_CHARACTER.sub("\ufffd", text)


def _number(digits: str) -> int | Decimal:
    is_integer = digits.lstrip("-").isdigit()
    if is_integer and len(digits) <= _SHORT_NUMBER:
        return int(digits)
    try:
        number = EXACT.create_decimal(digits)
    except DecimalException:
        raise too_large() from None
    return int(number) if is_integer else number
