"""Sequence types and kind tests."""

from dataclasses import replace

from dqlang import ast
from dqlang.syntax.namespaces import ELEMENT, NO_NAMESPACE
from dqlang.syntax.parser import Parser
from dqlang.syntax.scanner import TokenKind
from dqlang.xdm.casting import collapse_whitespace
from dqlang.xdm.characters import is_ncname

KINDS = frozenset(
    (
        *("attribute", "comment", "document-node", "element", "namespace-node", "node", "processing-instruction"),
        *("schema-attribute", "schema-element", "text"),
    )
)


def declared_type(p: Parser) -> ast.SequenceType | None:
    return sequence_type(p) if p.accept("as") else None


def variable(p: Parser) -> ast.Variable:
    start = p.offset()
    return ast.Variable(p.variable_name(), declared_type(p), position=p.span(start))


def sequence_type(p: Parser) -> ast.SequenceType:
    start = p.offset()
    if p.accept("empty-sequence", "("):
        p.expect(")")
        return ast.SequenceType(None, position=p.span(start))
    return ast.SequenceType(item_type(p), p.accept_any("?", "*", "+") or "", position=p.span(start))


def item_type(p: Parser) -> ast.ItemType:
    with p.deeper():
        start, word = p.offset(), p.peek().text
        if p.accept("("):
            inner = item_type(p)
            p.expect(")")
            return inner
        if word == "%" or p.sees("function", "("):
            return _function_test(p)
        if word in KINDS and p.sees(word, "("):
            return kind_test(p)
        if word not in ("item", "map", "array") or not p.accept(word, "("):
            return _atomic_type(p)
        found = ast.AnyItem() if word == "item" else _collection_test(p, word)
        p.expect(")")
        return replace(found, position=p.span(start))


def kind_test(p: Parser) -> ast.KindTest:
    start, kind = p.offset(), p.take().text
    name = type_name = element = None
    nillable = False
    p.expect("(")
    default = NO_NAMESPACE if kind.endswith("attribute") else ELEMENT
    if kind.startswith("schema-"):
        name = p.name(default)
    elif p.sees(")"):
        pass
    elif kind == "document-node" and p.peek().text in ("element", "schema-element"):
        element = kind_test(p)
    elif kind == "processing-instruction":
        name = _target(p)
    elif kind in ("element", "attribute"):
        name = None if p.accept("*") else p.name(default)
        if p.accept(","):
            type_name = p.name(ELEMENT, "a type")
            nillable = kind == "element" and p.accept("?")
    p.expect(")")
    return ast.KindTest(kind, name, type_name, nillable, element, position=p.span(start))


def _target(p: Parser) -> ast.Name:
    token = p.peek()
    target = collapse_whitespace(p.string()) if token.kind is TokenKind.STRING else p.ncname()
    if not is_ncname(target):
        raise p.error(f'"{target}" cannot be the target of a processing instruction', token.start, "XPTY0004")
    return ast.Name("", target, position=p.span(token.start))


def _atomic_type(p: Parser) -> ast.AtomicType:
    name = p.name(ELEMENT, "a type")
    return ast.AtomicType(name, position=name.position)


def _collection_test(p: Parser, word: str) -> ast.ItemType:
    if word == "array":
        return ast.ArrayTest(None if p.accept("*") else sequence_type(p))
    if p.accept("*"):
        return ast.MapTest()
    key = _atomic_type(p)
    p.expect(",")
    return ast.MapTest(key, sequence_type(p))


def _function_test(p: Parser) -> ast.FunctionTest:
    start, annotations = p.offset(), p.annotations()
    p.expect("function")
    if p.accept("(", "*", ")"):
        return ast.FunctionTest(annotations=annotations, position=p.span(start))
    parameters = p.listed(lambda: sequence_type(p))
    p.expect("as")
    return ast.FunctionTest(parameters, sequence_type(p), annotations, position=p.span(start))
