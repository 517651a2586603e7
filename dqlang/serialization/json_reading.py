"""Reads the tree of `fn:json-to-xml` back into JSON values, by the rules of `fn:xml-to-json`."""

import json
import re
from json.encoder import encode_basestring

from dqlang.errors import XQueryError
from dqlang.serialization.json import escape_character
from dqlang.serialization.json_trees import NAMESPACE, JsonValue
from dqlang.xdm import nodes
from dqlang.xdm.atomic import excerpt
from dqlang.xdm.markup import WHITESPACE
from dqlang.xdm.nodes import Document, Element, Node, Text

_KINDS = {f"{{{NAMESPACE}}}{kind}": kind for kind in ("map", "array", "string", "number", "boolean", "null")}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_NUMBER = re.compile(r"(?:\+|(-))?(?=\.?[0-9])0*([0-9]*)(?:(\.[0-9]+)|\.)?([eE][-+]?[0-9]+)?")
_ESCAPES = re.compile(r'(?:\\["\\/bfnrt]|\\u[0-9A-Fa-f]{4})+|\\')
_SURROGATE = re.compile("[\ud800-\udfff]")
_LITERALS = {True: "true", False: "false", None: "null"}


def not_a_tree(reason: str) -> XQueryError:
    return XQueryError("FOJS0006", f"this is not the XML form of JSON: {reason}")


def only_element(node: Node) -> Element:
    """The element itself, or the one that a document holds."""
    top = list(nodes.children(node)) if isinstance(node, Document) else [node]
    elements = [each for each in top if type(each) is Element]
    if len(elements) != 1 or any(isinstance(each, Text) and each.value.strip(WHITESPACE) for each in top):
        raise not_a_tree("it must be one element")
    return elements[0]


def is_tree(element: Element) -> bool:
    """Whether the element has the name of a JSON value."""
    return element.tag in _KINDS


def tree_value(element: Element) -> JsonValue:
    """A number keeps its digits, but for those spellings of XML that JSON lacks, such as `+1` and `.5`."""
    kind = _KINDS.get(str(element.tag))
    if kind is None:
        name = nodes.split_tag(element.tag)[1]
        raise not_a_tree(f"<{name}> is no map, array, string, number, boolean or null in the namespace {NAMESPACE}")
    if kind == "array":
        return [tree_value(member) for member in members_of(element)]
    if kind == "map":
        members: dict[str, JsonValue] = {}
        for member in members_of(element):
            if (key := member.get("key")) is None:
                raise not_a_tree("a member of a map has no key")
            if (key := _unescaped(key, member.get("escaped-key"))) in members:
                raise not_a_tree(f'a map has the key "{excerpt(key)}" twice')
            members[key] = tree_value(member)
        return tuple(members.items())
    return _scalar(element, kind)


def json_text(value: JsonValue) -> str:
    """Compact JSON that can be encoded in UTF-8."""
    return _SURROGATE.sub(lambda match: escape_character(match[0]), _text(value))


def _text(value: JsonValue) -> str:
    if isinstance(value, str):
        return encode_basestring(value)
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, tuple):
        return "{" + ",".join([f"{encode_basestring(key)}:{_text(member)}" for key, member in value]) + "}"
    if isinstance(value, list):
        return "[" + ",".join([_text(member) for member in value]) + "]"
    return _LITERALS[value]


def _scalar(element: Element, kind: str) -> JsonValue:
    if len(element) and element.find("*") is not None:
        raise not_a_tree(f"an element {kind} cannot have child elements")
    text = nodes.element_text(element)
    if kind == "string":
        return _unescaped(text, element.get("escaped"))
    text = text.strip(WHITESPACE)
    if kind == "number" and (number := _NUMBER.fullmatch(text)):
        sign, whole, fraction, exponent = number.groups("")
        return f"{sign}{whole or 0}{fraction}{exponent}".encode()
    if kind == "boolean" and text in _BOOLEANS:
        return _BOOLEANS[text]
    if kind == "null" and not text:
        return None
    raise not_a_tree(f'an element {kind} with the content "{excerpt(text)}" is no JSON value')


def members_of(parent: Element) -> list[Element]:
    children = list(parent)
    if "".join(filter(None, [parent.text, *[child.tail for child in children]])).strip(WHITESPACE):
        raise not_a_tree("there is text between the members of an array or a map")
    return [child for child in children if type(child) is Element]


def _unescaped(text: str, flag: str | None) -> str:
    if flag is None:
        return text
    if (is_escaped := _BOOLEANS.get(flag.strip(WHITESPACE))) is None:
        raise not_a_tree(f'"{excerpt(flag)}" is neither true nor false')
    try:
        return _ESCAPES.sub(lambda match: json.loads(f'"{match[0]}"'), text) if is_escaped else text
    except ValueError:
        raise XQueryError("FOJS0007", f'"{excerpt(text)}" has an escape that JSON does not know') from None
