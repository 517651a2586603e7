"""Nodes that stand in for those of stored messages, where the history pass has proved that no consumer can tell."""

from collections.abc import Sequence

from dqlang.limits import check_items
from dqlang.xdm.atomic import QName
from dqlang.xdm.markup import parse_markup
from dqlang.xdm.nodes import Attribute, Element, Node, Text

_ANY_NAME = QName("", "attribute")


def placeholders(count: int) -> list[Text]:
    """Returns nodes that are only counted."""
    check_items(count)
    return [Text(None, "text", "")] * count


def copies(kind: type, column: Sequence[str]) -> Sequence[Node]:
    """Returns the nodes for a column of a projection, which holds markup for elements and text for other nodes."""
    if kind is Element:
        return [parse_markup(markup) for markup in column]
    return [Text(None, "text", text) if kind is Text else Attribute.parentless(_ANY_NAME, text) for text in column]
