"""An element, a document, a map or an array as the bytes of a message."""

from lxml import etree

from dqlang.errors import XQueryError
from dqlang.serialization.json_items import json_body
from dqlang.xdm.items import Array, Item, Map
from dqlang.xdm.markup import WHITESPACE, copyable, node_markup
from dqlang.xdm.nodes import Document, Element, Text, children


def message_body(item: Item) -> bytes:
    """UTF-8 without an XML declaration. An element takes all its in-scope namespaces along."""
    if type(item) is Element:
        return etree.tostring(copyable(item), encoding="utf-8", with_tail=False)
    if isinstance(item, Map | Array):
        return json_body(item)
    if not isinstance(item, Document):
        raise XQueryError("XPTY0004", "a message must be an element, a document, a map or an array")
    top = [node for node in children(item) if not (isinstance(node, Text) and not node.value.strip(WHITESPACE))]
    kept = [node for node in top if isinstance(node, Element)]
    if len(kept) < len(top) or sum(type(node) is Element for node in kept) != 1:
        raise XQueryError("XPTY0004", "a document that becomes a message must have one element and no text beside it")
    return "".join(map(node_markup, kept)).encode()
