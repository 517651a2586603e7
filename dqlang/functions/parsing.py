"""Parsing and serializing (Functions and Operators 3.1, 14.7)."""

import re
from collections.abc import Sequence

from lxml import etree

from dqlang.context import StaticContext
from dqlang.errors import XQueryError
from dqlang.functions.registry import function
from dqlang.serialization import methods, parameters
from dqlang.xdm import documents, trees
from dqlang.xdm.items import Item
from dqlang.xdm.nodes import Document

_TEXT_DECLARATION = re.compile(
    r"""\A\ufeff?(<\?xml(\s+version\s*=\s*(["'])1\.[0-9]+\3)?\s+encoding\s*=\s*(["'])[A-Za-z][\w.-]*\4\s*\?>)?"""
)


def _parse(text: str, shape: trees.Shape, static: StaticContext) -> Document:
    try:
        root = documents.parse_unknown(documents.as_bytes(text))
    except etree.XMLSyntaxError as error:
        raise XQueryError("FODC0006", f"the text is not well-formed XML: {error.msg}") from None
    trees.label(root, shape, static.base_uri)
    return Document(root, shape == trees.FRAGMENT)


@function("fn:parse-xml", "xs:string?", returns="document-node(element(*))?", static=True)
def parse_xml(static: StaticContext, text: str | None) -> Document | None:
    return None if text is None else _parse(text, trees.DOCUMENT, static)


@function("fn:parse-xml-fragment", "xs:string?", returns="document-node()?", static=True)
def parse_xml_fragment(static: StaticContext, text: str | None) -> Document | None:
    if text is None:
        return None
    return _parse(f"<{trees.HOLDER}>{_TEXT_DECLARATION.sub('', text)}</{trees.HOLDER}>", trees.FRAGMENT, static)


@function("fn:serialize", "item()*", returns="xs:string")
@function("fn:serialize", "item()*", "item()?", returns="xs:string")
def serialize(items: Sequence[Item], options: Item | None = None) -> str:
    return methods.serialize(items, parameters.from_item(options))
