"""fn:xml-to-json (Functions and Operators 3.1, 17.5.4)."""

import json
import math
import re
from collections.abc import Iterator
from decimal import Decimal

from dqlang.context import StaticContext
from dqlang.errors import XQueryError
from dqlang.functions.registry import NAMESPACES, function
from dqlang.serialization.json import enclose, entry, escape
from dqlang.serialization.json_reading import members_of, not_a_tree, only_element
from dqlang.xdm import nodes
from dqlang.xdm.atomic import excerpt, lexical
from dqlang.xdm.casting import NumberParser, to_boolean
from dqlang.xdm.items import Map
from dqlang.xdm.markup import WHITESPACE
from dqlang.xdm.nodes import Element, Node
from dqlang.xdm.options import flag

_FN = NAMESPACES["fn"]
_ATTRIBUTES = ("key", "escaped-key", "escaped")
_ESCAPE = re.compile(r'(\\["\\/bfnrt]|\\u[0-9A-Fa-f]{4})')


@function("fn:xml-to-json", "node()?", returns="xs:string?", static=True, parses_numbers=True)
@function("fn:xml-to-json", "node()?", "map(*)", returns="xs:string?", static=True, parses_numbers=True)
def xml_to_json(static: StaticContext, node: Node | None, options: Map | None = None) -> str | None:
    indent = flag(options, "indent")
    if node is None:
        return None
    try:
        return _value(only_element(node), 0, indent, static.parse_number)
    except XQueryError as error:
        raise (not_a_tree(error.description) if error.code == "FORG0001" else error) from None


def _value(element: Element, depth: int, indent: bool, parse: NumberParser) -> str:
    uri, kind = nodes.split_tag(element.tag)
    if uri != _FN:
        raise not_a_tree(f"the element {kind} is not in the namespace {_FN}")
    for key in element.attrib:
        if nodes.split_tag(key)[0] in ("", _FN) and key not in _ATTRIBUTES:
            raise not_a_tree(f"the attribute {key} is unknown")
    if kind == "array":
        return enclose(
            "[]", [_value(member, depth + 1, indent, parse) for member in members_of(element)], depth, indent
        )
    if kind == "map":
        entries = [
            entry(key, _value(member, depth + 1, indent, parse), indent) for key, member in _keyed_members(element)
        ]
        return enclose("{}", entries, depth, indent)
    return _scalar(element, kind, parse)


def _scalar(element: Element, kind: str, parse: NumberParser) -> str:
    if element.find("*") is not None:
        raise not_a_tree(f"an element {kind} cannot have child elements")
    text = nodes.element_text(element)
    if kind == "string":
        return _string(text, to_boolean(element.get("escaped", "false")))
    if kind == "boolean":
        return lexical(to_boolean(text))
    if kind == "number" and (isinstance(number := parse(text), Decimal) or math.isfinite(number)):
        return lexical(number)
    if kind == "null" and not text.strip(WHITESPACE):
        return "null"
    raise not_a_tree(f'an element {kind} with the content "{excerpt(text)}" is no JSON value')


def _keyed_members(element: Element) -> Iterator[tuple[str, Element]]:
    seen = set()
    for member in members_of(element):
        key = member.get("key")
        if key is None:
            raise not_a_tree("a member of a map has no key")
        quoted = _string(key, to_boolean(member.get("escaped-key", "false")))
        unescaped = json.loads(quoted)
        if unescaped in seen:
            raise not_a_tree(f"a map has the key {excerpt(quoted)} twice")
        seen.add(unescaped)
        yield quoted, member


def _string(text: str, is_escaped: bool) -> str:
    if not is_escaped:
        return f'"{escape(text)}"'
    parts = _ESCAPE.split(text)
    if any("\\" in plain for plain in parts[::2]):
        raise XQueryError("FOJS0007", f'"{excerpt(text)}" has an escape that JSON does not know')
    parts[::2] = map(escape, parts[::2])
    return f'"{"".join(parts)}"'
