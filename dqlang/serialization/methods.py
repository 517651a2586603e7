"""Sequence normalization, the choice of an output method, and the text, JSON and adaptive methods."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

from dqlang.ast import PREDECLARED_NAMESPACES
from dqlang.errors import XQueryError
from dqlang.serialization import json
from dqlang.serialization.characters import encodable, expand, require_encodable
from dqlang.serialization.html import HtmlWriter, XhtmlWriter
from dqlang.serialization.parameters import Parameters
from dqlang.serialization.xml import XmlWriter
from dqlang.xdm import markup, nodes
from dqlang.xdm.atomic import Atomic, QName, lexical, type_of
from dqlang.xdm.construction import flattened
from dqlang.xdm.items import Array, Function, Item, Map, is_atomic, type_name
from dqlang.xdm.nodes import Attribute, Document, Element, Namespace, Text

_WRITERS = {"xml": XmlWriter, "xhtml": XhtmlWriter, "html": HtmlWriter}
_PREFIXES = {PREDECLARED_NAMESPACES[prefix]: prefix for prefix in ("xs", "fn", "math", "map", "array", "qs")}


def serialize(items: Sequence[Item], parameters: Parameters) -> str:
    if parameters.method == "json":
        return _json(items, parameters, 0)
    if parameters.method == "adaptive":
        separator = "\n" if parameters.item_separator is None else parameters.item_separator
        numbered = enumerate(items)
        return markup.joined(f"{separator if index else ''}{_adaptive(item, parameters)}" for index, item in numbered)
    top = _normalized(items, parameters.item_separator)
    if parameters.method == "text":
        texts = (
            part if isinstance(part, str) else nodes.element_text(part) for part in top if type(part) in (str, Element)
        )
        return require_encodable(expand(markup.joined(texts), parameters, str), parameters)
    return markup.joined(_WRITERS[parameters.method](parameters).write(top))


def _separated(items: Sequence[Item], separator: str) -> Iterator[Item]:
    between = Text(None, "text", separator)
    for index, item in enumerate(items):
        if index:
            yield between
        yield item


def _normalized(items: Sequence[Item], separator: str | None) -> list[str | Element]:
    """The children of the document that stands for the sequence (Serialization 3.1, 2)."""
    flat = list(flattened(items))
    parts = _parts(flat if separator is None else list(_separated(flat, separator)))
    top: list[str | Element] = []
    for is_text, run in itertools.groupby(parts, lambda part: isinstance(part, str)):
        if not is_text:
            top += run
        elif text := markup.joined(map(str, run)):
            top.append(text)
    return top


def _parts(items: Sequence[Item]) -> Iterator[str | Element]:
    for index, item in enumerate(items):
        if is_atomic(item):
            yield f" {lexical(item)}" if index and is_atomic(items[index - 1]) else lexical(item)
        elif isinstance(item, Document):
            yield from _parts(list(nodes.children(item)))
        elif isinstance(item, Text | Element):
            yield item.value if isinstance(item, Text) else item
        else:
            raise XQueryError("SENR0001", f"an item of type {type_name(item)} cannot be serialized on its own")


def _json(items: Sequence[Item], parameters: Parameters, depth: int) -> str:
    """Serialization 3.1, 9."""
    if len(items) > 1:
        raise XQueryError("SERE0023", "a sequence of several items has no form in JSON")
    if not items:
        return "null"
    item = items[0]
    if isinstance(item, Array):
        members = (_json(member, parameters, depth + 1) for member in item.members)
        return json.enclose("[]", members, depth, parameters.indent)
    if isinstance(item, Map):
        return json.enclose("{}", _json_entries(item, parameters, depth + 1), depth, parameters.indent)
    if isinstance(item, Function):
        raise XQueryError("SERE0021", "a function has no form in JSON")
    if not is_atomic(item):
        node_parameters = Parameters(method=parameters.json_node_output_method, encoding=parameters.encoding)
        return _json_string(serialize(items, node_parameters), parameters)
    if isinstance(item, float) and not math.isfinite(item):
        raise XQueryError("SERE0020", f"{lexical(item)} has no form in JSON")
    return lexical(item) if isinstance(item, int | float | Decimal) else _json_string(lexical(item), parameters)


def _json_entries(entries: Map, parameters: Parameters, depth: int) -> Iterator[str]:
    seen = set()
    for key, value in entries.entries.values():
        name = lexical(key)
        if name in seen and not parameters.allow_duplicate_names:
            raise XQueryError("SERE0022", f'two keys of a map are both "{name}" in JSON')
        seen.add(name)
        yield json.entry(_json_string(name, parameters), _json(value, parameters, depth), parameters.indent)


def _json_string(text: str, parameters: Parameters) -> str:
    def escape(run: str) -> str:
        run = json.escape(run)
        if encodable(run, parameters):
            return run
        return "".join(each if encodable(each, parameters) else json.escape_character(each) for each in run)

    return f'"{expand(text, parameters, escape)}"'


def _adaptive(item: Item, parameters: Parameters) -> str:
    """Serialization 3.1, 10."""
    if is_atomic(item):
        return expand(_literal(item), parameters, str)
    if isinstance(item, Array):
        return f"[{','.join(_adaptive_sequence(member, parameters) for member in item.members)}]"
    if isinstance(item, Map):
        pairs = item.entries.values()
        entries = (f"{_literal(key)}:{_adaptive_sequence(value, parameters)}" for key, value in pairs)
        return f"map{{{','.join(entries)}}}"
    if isinstance(item, Function):
        return f"{_function_name(item.name)}#{item.arity}"
    if isinstance(item, Attribute):
        return f'{item.name}="{markup.escape_attribute(item.value)}"'
    if isinstance(item, Namespace):
        return markup.declaration(item.key, item.value).lstrip()
    return serialize([item], replace(parameters, method="xml"))


def _adaptive_sequence(items: Sequence[Item], parameters: Parameters) -> str:
    text = ",".join(_adaptive(item, parameters) for item in items)
    return text if len(items) == 1 else f"({text})"


def _function_name(name: QName | None) -> str:
    if name is None:
        return "(anonymous-function)"
    return f"{_PREFIXES[name.uri]}:{name.local}" if name.uri in _PREFIXES else _literal(name)


def _literal(value: Atomic) -> str:
    if isinstance(value, bool):
        return f"{lexical(value)}()"
    if isinstance(value, str):
        return '"' + value.replace('"', '""') + '"'
    if isinstance(value, int | Decimal):
        return lexical(value)
    if isinstance(value, QName):
        return f"Q{{{value.uri}}}{value.local}"
    if type(value) is float:
        return _double_literal(value)
    return f'{type_of(value).primitive}("{lexical(value)}")'


def _double_literal(value: float) -> str:
    if not math.isfinite(value):
        return lexical(value)
    mantissa, exponent = f"{Decimal(repr(value)).normalize():e}".split("e")
    return f"{mantissa if '.' in mantissa else mantissa + '.0'}e{int(exponent)}"
