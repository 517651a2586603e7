"""Paths, steps, and the primary expressions that they are made of."""

import re

from dqlang import ast
from dqlang.errors import suggestion
from dqlang.syntax import constructors, types
from dqlang.syntax.namespaces import ELEMENT, FUNCTION, NO_NAMESPACE
from dqlang.syntax.parser import Parser
from dqlang.syntax.scanner import TokenKind

AXES = (
    *("child", "descendant", "attribute", "self", "descendant-or-self", "following-sibling", "following"),
    *("parent", "ancestor", "preceding-sibling", "preceding", "ancestor-or-self"),
)
RESERVED_FUNCTION_NAMES = types.KINDS | {
    "array",
    "empty-sequence",
    "function",
    "if",
    "item",
    "map",
    "switch",
    "typeswitch",
}

_STEP_SYMBOLS = ("*", "@", ".", "..", "$", "(", "<", "%", "[", "?", "``[")
_BEFORE_A_TARGET = re.compile(r"\s+into\s+(?!(?:into|union|intersect|except)\b)[\w{]")


def path(p: Parser) -> ast.Expr:
    start = p.offset()
    if p.sees("/") and not _starts_step(p):
        p.take()
        return ast.Root(position=p.span(start))
    left = ast.Root(position=p.position(start)) if p.peek().text in ("/", "//") else _step(p)
    while p.peek().text in ("/", "//"):
        slash, anchor = p.take(), p.offset()
        if slash.text == "//":
            span = p.span(slash.start, anchor, anchor)
            below = ast.Step("descendant-or-self", ast.KindTest("node", position=span), position=span)
            left = ast.Path(left, below, position=p.span(start, anchor, anchor))
        left = ast.Path(left, _step(p), position=p.span(start, anchor))
    return left


def arguments(p: Parser) -> tuple[ast.Expr, ...]:
    def argument() -> ast.Expr:
        if p.sees("?", ",") or p.sees("?", ")"):
            return ast.Placeholder(position=p.span(p.take().start))
        return p.single()

    return p.listed(argument)


def variable_reference(p: Parser) -> ast.VariableRef:
    start = p.offset()
    return ast.VariableRef(p.variable_name(), position=p.span(start))


def function_name(p: Parser) -> ast.Name:
    if p.peek().text in RESERVED_FUNCTION_NAMES:
        word = p.peek().text
        hint = "; put the whole expression in parentheses" if word in ("if", "switch", "typeswitch") else ""
        raise p.error(f"`{word}` cannot stand here, nor name a function{hint}")
    return p.name(FUNCTION, "a function's name")


def _starts_step(p: Parser) -> bool:
    """Whether a step follows the slash that comes next. In `enqueue message / into q`, none does."""
    token = p.peek(1)
    if _BEFORE_A_TARGET.match(p.text, p.peek().end):
        return False
    return token.text in _STEP_SYMBOLS if token.kind is TokenKind.SYMBOL else token.kind is not TokenKind.END


def _step(p: Parser) -> ast.Expr:
    start = p.offset()
    if primary := _primary(p, start):
        return _postfixes(p, primary, start)
    axis, test = ("parent", ast.KindTest("node", position=p.span(start))) if p.accept("..") else _axis_and_test(p)
    predicates = []
    while p.sees("["):
        predicates.append(p.operand("[", "]"))
    return ast.Step(axis, test, tuple(predicates), position=p.span(start))


def _axis_and_test(p: Parser) -> tuple[str, ast.NameTest | ast.KindTest]:
    first, axis = p.peek(), None
    if p.accept("@"):
        axis = "attribute"
    elif first.kind is TokenKind.NAME and p.accept(first.text, "::"):
        if (axis := first.text) not in AXES:
            raise p.error(f"there is no axis {axis}{suggestion(axis, AXES)}", first.start)
    elif first.kind not in (TokenKind.NAME, TokenKind.WILDCARD) and first.text != "*":
        raise p.expected("an expression")
    word = p.peek().text
    if word not in types.KINDS or not p.sees(word, "("):
        return axis or "child", p.name_test(NO_NAMESPACE if axis == "attribute" else ELEMENT)
    test = types.kind_test(p)
    if axis is None and word == "namespace-node":
        raise p.error("XQuery has no namespace axis", first.start, "XQST0134")
    return axis or ("attribute" if word.endswith("attribute") else "child"), test


def _postfixes(p: Parser, base: ast.Expr, start: int) -> ast.Expr:
    while (symbol := p.peek().text) in ("[", "(", "?"):
        anchor = p.offset()
        if symbol == "[":
            base = ast.Filter(base, p.operand("[", "]"), position=p.span(start, anchor))
        elif symbol == "(":
            base = ast.DynamicCall(base, arguments(p), position=p.span(start, anchor))
        else:
            base = _lookup(p, base, start)
    return base


def _lookup(p: Parser, base: ast.Expr | None, start: int) -> ast.Lookup:
    anchor, token = p.take().start, p.peek()
    key: ast.Expr | None
    if token.text.startswith("*"):
        p.at, key = token.start + 1, None
    elif token.text == "(":
        key = p.between("(", ")")
    elif token.kind is TokenKind.NUMBER and token.text.isdigit():
        key = p.literal()
    else:
        key = ast.Literal(p.ncname("a name, an integer, `*` or `(`"), position=p.span(token.start))
    return ast.Lookup(base, key, position=p.span(start, anchor))


def _primary(p: Parser, start: int) -> ast.Expr | None:
    token = p.peek()
    if token.kind in (TokenKind.STRING, TokenKind.NUMBER):
        return p.literal()
    if token.kind is TokenKind.NAME:
        return _named_primary(p, start)
    match token.text:
        case "$":
            return variable_reference(p)
        case "(":
            return p.between("(", ")")
        case ".":
            p.take()
            return ast.ContextItem(position=p.span(start))
        case "<":
            p.at = token.start
            return constructors.direct(p)
        case "[":
            return ast.SquareArray(p.listed(p.single, "[", "]"), position=p.span(start))
        case "?":
            return _lookup(p, None, start)
        case "%":
            return _inline_function(p, start)
        case "``[":
            return constructors.string_constructor(p)
    return None


def _named_primary(p: Parser, start: int) -> ast.Expr | None:
    if constructors.sees_computed(p):
        return constructors.computed(p)
    match p.peek().text, p.peek(1).text:
        case "function", "(":
            return _inline_function(p, start)
        case "map", "{":
            p.take()
            return ast.MapConstructor(p.listed(lambda: _map_entry(p), "{", "}"), position=p.span(start))
        case "array", "{":
            p.take()
            return ast.CurlyArray(p.enclosed(), position=p.span(start))
        case "ordered" | "unordered", "{":
            return ast.Ordered(p.take().text, p.enclosed(), position=p.span(start))
        case word, "(" if word not in types.KINDS:
            return ast.FunctionCall(function_name(p), arguments(p), position=p.span(start))
        case _, "#":
            name = function_name(p)
            p.take()
            if not p.peek().text.isdigit() or not isinstance(arity := p.literal().value, int):
                raise p.expected("the number of the function's arguments")
            return ast.FunctionRef(name, arity, position=p.span(start))
    return None


def _map_entry(p: Parser) -> ast.MapEntry:
    start, key = p.offset(), p.single()
    p.expect(":")
    return ast.MapEntry(key, p.single(), position=p.span(start))


def _inline_function(p: Parser, start: int) -> ast.InlineFunction:
    annotations = p.annotations()
    p.expect("function")
    parameters = p.listed(lambda: types.variable(p))
    return ast.InlineFunction(parameters, types.declared_type(p), p.enclosed(), annotations, position=p.span(start))
