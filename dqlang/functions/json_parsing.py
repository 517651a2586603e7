"""fn:parse-json and fn:json-to-xml (Functions and Operators 3.1, 17.5)."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NoReturn, TypeAlias

from dqlang.context import StaticContext
from dqlang.errors import XQueryError
from dqlang.functions.registry import NAMESPACES, function
from dqlang.serialization.json import escape_character
from dqlang.xdm import markup, trees
from dqlang.xdm.atomic import excerpt
from dqlang.xdm.characters import NOT_XML_CHARACTER
from dqlang.xdm.items import Array, Function, Item, Map, string_value
from dqlang.xdm.nodes import Document
from dqlang.xdm.options import flag, option

MAX_DEPTH = 400
"""How deep arrays and objects may nest."""

_SPECIAL = re.compile(f"[\\\\\x00-\x1f\x7f-\x9f]|{NOT_XML_CHARACTER.pattern}")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])', re.DOTALL)


@dataclass(slots=True)
class _Number:
    """A JSON number, as it was written."""

    text: str


@dataclass(slots=True)
class _Object:
    pairs: "list[tuple[str, _Value]]"


_Value: TypeAlias = "str | bool | _Number | _Object | list[_Value] | None"


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is no JSON value")


_decoder = json.JSONDecoder(
    object_pairs_hook=_Object, parse_float=_Number, parse_int=_Number, parse_constant=_refuse_constant
)


def _decode(text: str) -> _Value:
    if text.count("[") + text.count("{") > MAX_DEPTH:
        steps = (len(opening) - len(closing) for opening, closing in _STRING_OR_BRACKET.findall(text))
        if max(itertools.accumulate(steps)) > MAX_DEPTH:
            raise XQueryError("DQLM0002", f"the JSON text nests deeper than {MAX_DEPTH}")
    try:
        value: _Value = _decoder.decode(text.removeprefix("\ufeff"))
    except ValueError as error:
        raise XQueryError("FOJS0001", f"the text is not JSON: {error}") from None
    return value


class _Options:
    """The options that both functions take. `policies` are the values of `duplicates`, the default first."""

    def __init__(self, options: Map | None, *policies: str) -> None:
        flag(options, "liberal")  # It allows extensions, and there are none.
        self.escape = flag(options, "escape")
        self.fallback = next(iter(option(options, "fallback", "function(xs:string) as xs:string") or ()), None)
        self.duplicates = string_value((option(options, "duplicates", "xs:string") or policies)[0])
        if self.duplicates not in policies:
            raise XQueryError("FOJS0005", f"the option duplicates must be one of {', '.join(policies)}")
        if self.escape and self.fallback is not None:
            raise XQueryError("FOJS0005", "the options escape and fallback exclude each other")

    def string(self, text: str) -> str:
        if self.escape:
            return _SPECIAL.sub(lambda match: escape_character(match[0]), text)
        return NOT_XML_CHARACTER.sub(self._replacement, text)

    def _replacement(self, match: re.Match[str]) -> str:
        if not isinstance(self.fallback, Function):
            return "\ufffd"
        return string_value(self.fallback.call([escape_character(match[0])])[0])

    def pairs(self, value: _Object) -> Iterator[tuple[str, _Value]]:
        seen = set()
        for raw_key, member in value.pairs:
            key = self.string(raw_key)
            if key in seen and self.duplicates == "reject":
                raise XQueryError("FOJS0003", f'an object has the key "{excerpt(key)}" twice')
            if key not in seen or self.duplicates != "use-first":
                yield key, member
            seen.add(key)


@function("fn:parse-json", "xs:string?", returns="item()?")
@function("fn:parse-json", "xs:string?", "map(*)", returns="item()?")
def parse_json(text: str | None, options: Map | None = None) -> Item | None:
    settings = _Options(options, "use-first", "use-last", "reject")
    return None if text is None else next(iter(_items(_decode(text), settings)), None)


def _items(value: _Value, options: _Options) -> Sequence[Item]:
    if isinstance(value, _Object):
        return [Map.of([(key, _items(member, options)) for key, member in options.pairs(value)])]
    if isinstance(value, list):
        return [Array([_items(member, options) for member in value])]
    if isinstance(value, _Number):
        return [float(value.text)]
    if isinstance(value, str):
        return [options.string(value)]
    return [] if value is None else [value]


@function("fn:json-to-xml", "xs:string?", returns="document-node()?", static=True)
@function("fn:json-to-xml", "xs:string?", "map(*)", returns="document-node()?", static=True)
def json_to_xml(static: StaticContext, text: str | None, options: Map | None = None) -> Document | None:
    settings = _Options(options, "retain", "use-first", "reject")
    if flag(options, "validate"):
        raise XQueryError("FOJS0004", "the result cannot be validated: nodes stay untyped")
    if text is None:
        return None
    xml = _element(_decode(text), markup.declaration("", NAMESPACES["fn"]), settings)
    return Document(markup.parse_markup(xml, trees.DOCUMENT, static.base_uri))


def _element(value: _Value, attributes: str, options: _Options) -> str:
    if isinstance(value, _Object):
        name = "map"
        content = "".join([_element(member, _key(key, options), options) for key, member in options.pairs(value)])
    elif isinstance(value, list):
        name, content = "array", "".join([_element(member, "", options) for member in value])
    elif isinstance(value, _Number):
        name, content = "number", value.text
    elif isinstance(value, str):
        name, content = "string", markup.escape_text(options.string(value))
        attributes += ' escaped="true"' if options.escape and "\\" in content else ""
    else:
        name, content = ("null", "") if value is None else ("boolean", string_value(value))
    return f"<{name}{attributes}>{content}</{name}>"


def _key(key: str, options: _Options) -> str:
    escaped = ' escaped-key="true"' if options.escape and "\\" in key else ""
    return f' key="{markup.escape_attribute(key)}"{escaped}'
