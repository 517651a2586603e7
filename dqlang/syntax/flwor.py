"""FLWOR and quantified expressions."""

from dqlang import ast
from dqlang.syntax import types
from dqlang.syntax.parser import Parser

_KEYWORDS = ("return", "for", "let", "where", "order", "group", "count", "stable")


def flwor(p: Parser, start: int) -> ast.Flwor:
    clauses: list[ast.Clause] = []
    while not p.accept("return"):
        clauses += _clauses(p, p.offset())
    return ast.Flwor(tuple(clauses), p.single(), position=p.span(start))


def quantified(p: Parser, start: int) -> ast.Quantified:
    def binding() -> ast.ForClause:
        at, variable = p.offset(), types.variable(p)
        p.expect("in")
        return ast.ForClause(variable, p.single(), position=p.span(at))

    quantifier, bindings = p.take().text, p.separated(binding)
    p.expect("satisfies")
    return ast.Quantified(quantifier, bindings, p.single(), position=p.span(start))


def _clauses(p: Parser, start: int) -> tuple[ast.Clause, ...]:
    match p.accept_any(*_KEYWORDS):
        case "for" if p.peek().text in ("tumbling", "sliding"):
            return (_window(p, start),)
        case "for":
            return p.separated(lambda: _for(p))
        case "let":
            return p.separated(lambda: let_binding(p))
        case "where":
            return (ast.WhereClause(p.single(), position=p.span(start)),)
        case "count":
            return (ast.CountClause(p.variable_name(), position=p.span(start)),)
        case "group":
            p.expect("by")
            return (ast.GroupByClause(p.separated(lambda: _grouping_key(p)), position=p.span(start)),)
        case "order" | "stable" as word:
            p.expect(*(("by",) if word == "order" else ("order", "by")))
            return (ast.OrderByClause(p.separated(lambda: _order_key(p)), word == "stable", position=p.span(start)),)
    raise p.expected("`return` or another clause", *_KEYWORDS)


def _for(p: Parser) -> ast.ForClause:
    start = p.offset()
    variable, allowing_empty, at = types.variable(p), p.accept("allowing", "empty"), _named(p, "at")
    p.expect("in")
    return ast.ForClause(variable, p.single(), at, allowing_empty, position=p.span(start))


def let_binding(p: Parser) -> ast.LetClause:
    start, variable = p.offset(), types.variable(p)
    p.expect(":=")
    return ast.LetClause(variable, p.single(), position=p.span(start))


def _window(p: Parser, start: int) -> ast.WindowClause:
    sliding = p.take().text == "sliding"
    p.expect("window")
    variable = types.variable(p)
    p.expect("in")
    source, opening = p.single(), _window_condition(p, "start")
    only_end = p.accept("only")
    end = _window_condition(p, "end") if sliding or only_end or p.sees("end") else None
    return ast.WindowClause(sliding, variable, source, opening, end, only_end, position=p.span(start))


def _window_condition(p: Parser, keyword: str) -> ast.WindowCondition:
    start = p.offset()
    p.expect(keyword)
    item = p.variable_name() if p.sees("$") else None
    at, previous, following = _named(p, "at"), _named(p, "previous"), _named(p, "next")
    p.expect("when")
    return ast.WindowCondition(p.single(), item, at, previous, following, position=p.span(start))


def _named(p: Parser, keyword: str) -> ast.Name | None:
    return p.variable_name() if p.accept(keyword) else None


def _grouping_key(p: Parser) -> ast.GroupingKey:
    start, variable, value = p.offset(), types.variable(p), None
    if variable.type or p.sees(":="):
        p.expect(":=")
        value = p.single()
    return ast.GroupingKey(variable, value, _collation(p), position=p.span(start))


def _order_key(p: Parser) -> ast.OrderKey:
    start, value = p.offset(), p.single()
    descending = p.accept_any("ascending", "descending") == "descending"
    empty = p.choice("greatest", "least") if p.accept("empty") else None
    return ast.OrderKey(value, descending, empty, _collation(p), position=p.span(start))


def _collation(p: Parser) -> str | None:
    return p.uri() if p.accept("collation") else None
