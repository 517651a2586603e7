"""Names, literals and types: the parts of the tree that hold no other expression."""

import math
from collections.abc import Iterable
from decimal import Decimal

from dqlang import ast
from dqlang.syntax.layout import quoted, words
from dqlang.xdm.numbers import integer_text

_IN_BRACES = str.maketrans({"&": "&amp;", "{": "&#123;", "}": "&#125;"})


def name(of: ast.Name | ast.NameTest) -> str:
    local = of.local or "*"
    if of.uri is None:
        return f"*:{of.local}" if of.local else "*"
    if of.prefix is None:
        return f"Q{{{of.uri.translate(_IN_BRACES)}}}{local}"
    return f"{of.prefix}:{local}" if of.prefix else local


def literal(value: str | int | Decimal | float) -> str:
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, int):
        return integer_text(value)
    if isinstance(value, Decimal):
        return text if "." in (text := format(value, "f")) else f"{text}."
    if math.isinf(value):
        return "1e999"
    return text if "e" in (text := repr(value)) else f"{text}e0"


def annotations(found: Iterable[ast.Annotation]) -> str:
    return words(*map(_annotation, found))


def variable(bound: ast.Variable) -> str:
    return words(f"${name(bound.name)}", declared(bound.type))


def declared(of: ast.SequenceType | None) -> str:
    return f"as {sequence_type(of)}" if of else ""


def sequence_type(of: ast.SequenceType) -> str:
    if of.item is None:
        return "empty-sequence()"
    ends_in_a_type = isinstance(of.item, ast.FunctionTest) and of.item.returns
    return f"({item_type(of.item)}){of.occurrence}" if ends_in_a_type else item_type(of.item) + of.occurrence


def item_type(of: ast.ItemType) -> str:
    match of:
        case ast.AtomicType():
            return name(of.name)
        case ast.KindTest():
            return f"{of.kind}({_kind_arguments(of)})"
        case ast.MapTest():
            return f"map({item_type(of.key)}, {sequence_type(of.value)})" if of.key and of.value else "map(*)"
        case ast.ArrayTest():
            return f"array({sequence_type(of.member) if of.member else '*'})"
        case ast.FunctionTest():
            parameters = "*" if of.parameters is None else ", ".join(map(sequence_type, of.parameters))
            return words(annotations(of.annotations), f"function({parameters})", declared(of.returns))
    return "item()"


def _kind_arguments(test: ast.KindTest) -> str:
    if test.element:
        return item_type(test.element)
    if test.type_name:
        return f"{name(test.name) if test.name else '*'}, {name(test.type_name)}{'?' * test.nillable}"
    return name(test.name) if test.name else ""


def _annotation(annotation: ast.Annotation) -> str:
    values = ", ".join(literal(value.value) for value in annotation.values if isinstance(value, ast.Literal))
    return f"%{name(annotation.name)}" + (f"({values})" if values else "")
