"""Operators, by precedence climbing."""

import re
from functools import partial

from dqlang import ast
from dqlang.errors import Span
from dqlang.syntax import paths, types
from dqlang.syntax.namespaces import ELEMENT, FUNCTION, NO_NAMESPACE
from dqlang.syntax.parser import Parser

_LEVELS = (
    "or",
    "and",
    "= != < <= > >= eq ne lt le gt ge is << >>",
    "||",
    "to",
    "+ -",
    "* div idiv mod",
    "union |",
    "intersect except",
    "instance",
    "treat",
    "castable",
    "cast",
    "=>",
)
PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS, 1) for operator in operators.split()}
_ON_TYPES = ("instance", "treat", "castable", "cast")
_UNCHAINED = {PRECEDENCE[operator] for operator in ("=", "to", *_ON_TYPES)}
_PRAGMA_REST = re.compile(r"(?:[ \t\n]+(.*?))?#\)", re.DOTALL)


def operation(p: Parser, lowest: int = 1) -> ast.Expr:
    """An expression whose outermost operators have at least this precedence."""
    start, left, highest = p.offset(), _unary(p), len(_LEVELS)
    while lowest <= (level := _precedence_ahead(p)) <= highest:
        anchor, operator = p.offset(), p.take().text
        if operator in _ON_TYPES:
            left = _on_type(p, operator, left, start, anchor)
        elif operator == "=>":
            left = _arrow(p, left, start)
        elif operator in ("or", "and", "||"):
            operands = (left, *p.separated(partial(operation, p, level + 1), operator))
            left = _flat(operator, operands, p.span(start, anchor))
        else:
            left = _binary(operator, left, operation(p, level + 1), p.span(start, anchor))
        highest = level - (level in _UNCHAINED)
    return left


def _precedence_ahead(p: Parser) -> int:
    operator = p.peek().text
    if p.in_definitions and operator.isalpha() and operator not in _ON_TYPES and p.sees(operator, "as"):
        return 0
    return PRECEDENCE.get(operator, 0)


def _flat(operator: str, operands: tuple[ast.Expr, ...], span: Span) -> ast.Expr:
    if operator == "||":
        return ast.Concatenation(operands, position=span)
    return ast.Logical(operator, operands, position=span)


def _binary(operator: str, left: ast.Expr, right: ast.Expr, span: Span) -> ast.Expr:
    if operator == "to":
        return ast.RangeExpr(left, right, position=span)
    if PRECEDENCE[operator] == PRECEDENCE["="]:
        return ast.Comparison(operator, left, right, position=span)
    if PRECEDENCE[operator] >= PRECEDENCE["union"]:
        return ast.SetOperation("union" if operator == "|" else operator, left, right, position=span)
    return ast.Arithmetic(operator, left, right, position=span)


def _on_type(p: Parser, operator: str, operand: ast.Expr, start: int, anchor: int) -> ast.Expr:
    p.expect("of" if operator == "instance" else "as")
    if operator in ("instance", "treat"):
        test = ast.InstanceOf if operator == "instance" else ast.Treat
        return test(operand, types.sequence_type(p), position=p.span(start, anchor))
    cast = ast.Cast if operator == "cast" else ast.Castable
    return cast(operand, p.name(ELEMENT, "a type"), p.accept("?"), position=p.span(start, anchor))


def _arrow(p: Parser, first: ast.Expr, start: int) -> ast.Expr:
    anchor = p.offset()
    if p.peek().text in ("$", "("):
        function = paths.variable_reference(p) if p.sees("$") else p.between("(", ")")
        return ast.DynamicCall(function, (first, *paths.arguments(p)), position=p.span(start, anchor))
    return ast.FunctionCall(
        p.name(FUNCTION, "a function"), (first, *paths.arguments(p)), position=p.span(start, anchor)
    )


def _unary(p: Parser) -> ast.Expr:
    start = p.offset()
    if sign := p.accept_any("-", "+"):
        with p.deeper():
            return ast.Unary(sign, _unary(p), position=p.span(start))
    if p.sees("(#"):
        return _extension(p, start)
    if p.sees("validate") and p.peek(1).text in ("{", "lax", "strict", "type"):
        raise p.error("`validate` is not supported; give the queue a `schema`", code="XQST0075")
    left = paths.path(p)
    while p.accept("!"):
        anchor = p.offset()
        left = ast.SimpleMap(left, paths.path(p), position=p.span(start, anchor))
    return left


def _extension(p: Parser, start: int) -> ast.Extension:
    pragmas = []
    while p.sees("(#"):
        opening = p.take().start
        if p.text[p.at : p.peek().start].strip():
            raise p.error("a pragma holds no comment before its name", p.at)
        anchor, name = p.offset(), p.name(NO_NAMESPACE)
        rest = p.match(_PRAGMA_REST)
        if not rest:
            raise p.error("expected a space or `#)` behind the pragma's name", p.at)
        pragmas.append(ast.Pragma(name, rest[1] or "", position=p.span(opening, anchor)))
    return ast.Extension(tuple(pragmas), None if p.accept("{", "}") else p.enclosed(), position=p.span(start))
