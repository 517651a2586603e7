"""The serialization parameters (Serialization 3.1, 3), read from a map, an element or output declarations."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from dqlang.errors import XQueryError
from dqlang.xdm import nodes
from dqlang.xdm.atomic import QName
from dqlang.xdm.casting import collapse_whitespace, parse_decimal
from dqlang.xdm.items import Item, Map, string_value
from dqlang.xdm.names import element_name
from dqlang.xdm.nodes import Element
from dqlang.xdm.options import option
from dqlang.xdm.sequence_types import check, parse_type

OUTPUT = "http://www.w3.org/2010/xslt-xquery-serialization"


@dataclass(frozen=True, slots=True)
class Parameters:
    """The serialization parameters, with the defaults of fn:serialize. Names are held as lxml spells them."""

    allow_duplicate_names: bool = False
    byte_order_mark: bool = False
    cdata_section_elements: frozenset[str] = frozenset()
    doctype_public: str | None = None
    doctype_system: str | None = None
    encoding: str = "UTF-8"
    escape_uri_attributes: bool = True
    html_version: float | None = None
    include_content_type: bool = True
    indent: bool = False
    item_separator: str | None = None
    json_node_output_method: str = "xml"
    media_type: str | None = None
    method: str = "xml"
    normalization_form: Literal["none", "NFC", "NFD", "NFKC", "NFKD"] = "none"
    omit_xml_declaration: bool = True
    standalone: bool | None = None
    suppress_indentation: frozenset[str] = frozenset()
    undeclare_prefixes: bool = False
    use_character_maps: Mapping[str, str] = field(default_factory=dict)
    version: str | None = None


_BOOLEAN, _STRING, _NAMES, _METHOD = "xs:boolean?", "xs:string?", "xs:QName*", "xs:anyAtomicType?"
_DECIMAL, _CHARACTER_MAP = "xs:decimal?", "map(*)?"

TYPES = {
    "allow-duplicate-names": _BOOLEAN,
    "byte-order-mark": _BOOLEAN,
    "cdata-section-elements": _NAMES,
    "doctype-public": _STRING,
    "doctype-system": _STRING,
    "encoding": _STRING,
    "escape-uri-attributes": _BOOLEAN,
    "html-version": _DECIMAL,
    "include-content-type": _BOOLEAN,
    "indent": _BOOLEAN,
    "item-separator": _STRING,
    "json-node-output-method": _METHOD,
    "media-type": _STRING,
    "method": _METHOD,
    "normalization-form": _STRING,
    "omit-xml-declaration": _BOOLEAN,
    "standalone": _BOOLEAN,
    "suppress-indentation": _NAMES,
    "undeclare-prefixes": _BOOLEAN,
    "use-character-maps": _CHARACTER_MAP,
    "version": _STRING,
}
"""Each parameter, with its type in a map."""

_BOOLEANS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
_PATTERNS = {
    "method": "xml|xhtml|html|text|json|adaptive",
    "json-node-output-method": "xml|xhtml|html|text",
    "doctype-public": r"[-a-zA-Z0-9 \r\n'()+,./:=?;!*#@$_%]*",
    "doctype-system": "[^']*|[^\"]*",
    "encoding": "[A-Za-z][A-Za-z0-9._-]*",
}


def _invalid(name: str, value: object) -> XQueryError:
    return XQueryError("SEPM0016", f'"{value}" is not a valid value for the serialization parameter {name}')


def _with(parameters: Parameters, name: str, items: Sequence[Item]) -> Parameters:
    """Sets a parameter to items of its type. No items leave it as it is."""
    if not items:
        return parameters
    first, kind = items[0], TYPES[name]
    value: Any
    if kind == _NAMES:
        value = frozenset(item.clark for item in items if isinstance(item, QName))
    elif isinstance(first, Map):
        value = _character_map(first)
    elif kind == _DECIMAL:
        value = float(string_value(first))
    else:
        value = first if kind == _BOOLEAN else _checked_string(name, first)
    return replace(parameters, **{name.replace("-", "_"): value})


def _checked_string(name: str, item: Item) -> str:
    if not isinstance(item, str | QName):
        raise XQueryError("XPTY0004", f"the option {name} must be a string or a QName")
    text = item.clark if isinstance(item, QName) else str(item)
    if name in _PATTERNS and not re.fullmatch(_PATTERNS[name], text):
        raise _invalid(name, text)
    if name == "normalization-form" and text not in ("none", "NFC", "NFD", "NFKC", "NFKD"):
        raise XQueryError("SESU0011", f"the normalization form {text} is not supported")
    if name == "encoding":
        try:
            "<".encode(text, "xmlcharrefreplace")
        except (LookupError, UnicodeError):
            raise XQueryError("SESU0007", f"the encoding {text} is not supported") from None
    return text


def _character_map(characters: Map) -> dict[str, str]:
    role = "the option use-character-maps"
    check([characters], parse_type("map(xs:string, xs:string)"), role)
    mapped = {string_value(key): string_value(value[0]) for key, value in characters.entries.values()}
    for character in mapped:
        if len(character) != 1:
            raise _invalid("use-character-maps", character)
    return mapped


def with_text(parameters: Parameters, name: str, text: str, namespaces: Mapping[str, str]) -> Parameters:
    """Sets a parameter from its lexical form, as in an output declaration. A wrong value is SEPM0016."""
    kind, token = TYPES[name], collapse_whitespace(text)
    items: list[Item]
    try:
        if kind == _BOOLEAN:
            items = [] if (name, token) == ("standalone", "omit") else [_BOOLEANS[token]]
        elif kind == _NAMES:
            items = [element_name([word], namespaces) for word in token.split()]
        elif kind == _DECIMAL:
            items = [parse_decimal(token)]
        else:
            items = [text if name in ("item-separator", "doctype-system") else token.removeprefix("Q{}")]
    except (KeyError, XQueryError):
        raise _invalid(name, text) from None
    return _with(parameters, name, items)


def from_item(item: Item | None) -> Parameters:
    """Reads the parameters from the second argument of fn:serialize."""
    parameters = Parameters()
    if isinstance(item, Map):
        for name, kind in TYPES.items():
            parameters = _with(parameters, name, option(item, name, kind) or ())
        return parameters
    if item is None:
        return parameters
    if type(item) is Element and item.tag == f"{{{OUTPUT}}}serialization-parameters":
        return _from_element(item)
    raise XQueryError("XPTY0004", "serialization parameters must be a map or an output:serialization-parameters")


def _malformed(reason: str) -> XQueryError:
    return XQueryError("SEPM0017", f"the serialization parameters are not valid: {reason}")


def _values(element: Element, *names: str) -> list[str]:
    """The values of these attributes, which must be all that the element has, apart from foreign ones."""
    if {key for key in element.attrib if nodes.split_tag(key)[0] in ("", OUTPUT)} != set(names):
        wanted = f"just the attributes {', '.join(names)}" if names else "no attribute"
        raise _malformed(f"{nodes.node_name(element)} must have {wanted}")
    return [element.attrib[name] for name in names]


def _from_element(settings: Element) -> Parameters:
    _values(settings)
    parameters, seen = Parameters(), set()
    for child in settings.iterchildren("*"):
        uri, name = nodes.split_tag(child.tag)
        if child.tag in seen:
            raise XQueryError("SEPM0019", f"the serialization parameter {name} is given twice")
        seen.add(child.tag)
        if not uri or (uri == OUTPUT and name not in TYPES):
            raise _malformed(f"there is no parameter {nodes.node_name(child)}")
        if uri == OUTPUT:
            parameters = _with_element(parameters, name, child)
    return parameters


def _with_element(parameters: Parameters, name: str, element: Element) -> Parameters:
    if TYPES[name] == _CHARACTER_MAP:
        return replace(parameters, use_character_maps=_character_map_of_element(element))
    try:
        return with_text(parameters, name, _values(element, "value")[0], nodes.in_scope_namespaces(element))
    except XQueryError as error:
        raise (_malformed(error.description) if error.code == "SEPM0016" else error) from None


def _character_map_of_element(element: Element) -> dict[str, str]:
    _values(element)
    mapped: dict[str, str] = {}
    for child in element.iterchildren("{}*", f"{{{OUTPUT}}}*"):
        character, replacement = _values(child, "character", "map-string")
        if child.tag != f"{{{OUTPUT}}}character-map" or len(character) != 1:
            raise _malformed("use-character-maps must hold character-map elements, each for one character")
        if character in mapped:
            raise XQueryError("SEPM0018", f'the character "{character}" is mapped twice')
        mapped[character] = replacement
    return mapped
