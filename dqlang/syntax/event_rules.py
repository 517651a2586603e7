"""The event-condition-action form, `on message into … if … do …`, which becomes an ordinary rule."""

from collections import Counter
from dataclasses import replace

from dqlang import ast
from dqlang.errors import Span
from dqlang.syntax.namespaces import NO_NAMESPACE
from dqlang.syntax.parser import Parser
from dqlang.syntax.scanner import TokenKind
from dqlang.syntax.updates import queue_named_by, reference


def event_rule(p: Parser, earlier: Counter[str]) -> ast.RuleDecl:
    """The rules for a target `q` are named `on-q`, `on-q-2` and so on. `earlier` counts them."""
    start = p.offset()
    p.expect("on", "message", "into")
    if p.sees("class") and p.peek(1).text not in ("define", "if", "do"):
        p.take()
    target, before = _name(p, "a queue or a class"), _definitions(p)
    condition = p.single() if p.accept("if") else None
    after = _definitions(p)
    p.expect("do")
    actions_start, actions = p.offset(), p.separated(lambda: _action(p))
    body = actions[0] if len(actions) == 1 else ast.SequenceExpr(actions, position=p.span(actions_start))
    body = _with(p, after, body)
    if condition:
        span = _to_cursor(p, condition)
        body = ast.IfExpr((ast.Branch(condition, body, position=span),), ast.SequenceExpr(position=span), position=span)
    earlier[target.name] += 1
    number = earlier[target.name]
    name = f"on-{target.name}" if number == 1 else f"on-{target.name}-{number}"
    return ast.RuleDecl(name, target, None, _with(p, before, body), position=p.span(start))


def _name(p: Parser, what: str) -> ast.Ref:
    start = p.offset()
    return ast.Ref(p.string(), position=p.span(start)) if p.peek().kind is TokenKind.STRING else reference(p, what)


def _with(p: Parser, definitions: list[ast.LetClause], body: ast.Expr) -> ast.Expr:
    return ast.Flwor(tuple(definitions), body, position=_to_cursor(p, definitions[0])) if definitions else body


def _to_cursor(p: Parser, first: ast.Node) -> Span | None:
    """The span of a node that the rule implies, which starts with `first` and takes the rest of the rule."""
    return first.span and replace(first.span, end=p.span(p.at).end)


def _definitions(p: Parser) -> list[ast.LetClause]:
    definitions: list[ast.LetClause] = []
    if p.accept("define"):
        p.in_definitions = True
        try:
            while not definitions or p.sees("$") or p.peek(1).text == "as":
                definitions.append(_definition(p))
        finally:
            p.in_definitions = False
    return definitions


def _definition(p: Parser) -> ast.LetClause:
    start = p.offset()
    p.accept("$")
    variable = ast.Variable(p.name(NO_NAMESPACE, "a variable's name"), position=p.span(start))
    p.expect("as")
    return ast.LetClause(variable, p.enclosed() if p.sees("{") else p.single(), position=p.span(start))


def _action(p: Parser) -> ast.Expr:
    start, action = p.offset(), p.choice("ENQUEUE", "DELETE", "CREATEQUEUE", "DESTROYQUEUE")
    p.expect("(")
    first = p.single()
    update: ast.Expr
    if action == "ENQUEUE":
        p.expect(",")
        update = ast.EnqueueExpr(p.single(), queue_named_by(first))
    elif action == "CREATEQUEUE":
        p.expect(",")
        update = ast.CreateQueueExpr(first, _name(p, "a class"))
    else:
        update = (ast.DeleteExpr if action == "DELETE" else ast.DestroyQueueExpr)(first)
    p.expect(")")
    return replace(update, position=p.span(start))
