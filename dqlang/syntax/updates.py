"""Demaq's updating expressions."""

import re

from dqlang import ast
from dqlang.syntax.parser import Parser
from dqlang.xdm.characters import NAME_PART

_FOREIGN_NAME_PART = re.compile(rf"[{NAME_PART}$@:/\[\]]*")
"""Other systems name query parameters and headers, as in `$filter`, `page[size]` and `ce:id`."""


def reference(p: Parser, what: str) -> ast.Ref:
    start = p.offset()
    return ast.Ref(p.ncname(f"the name of {what}"), position=p.span(start))


def queue_named_by(name: ast.Expr) -> ast.Ref | ast.Expr:
    """A literal names a declared queue, and any other expression a dynamic one."""
    if isinstance(name, ast.Literal) and isinstance(name.value, str):
        return ast.Ref(name.value, position=name.position)
    return name


def enqueue(p: Parser, start: int) -> ast.EnqueueExpr:
    if not p.accept("do", "enqueue"):
        p.expect("enqueue", "message")
    elif p.sees("message") and p.peek(1).text in ("$", ".", "<"):
        raise p.error("write either `enqueue message …` or `do enqueue …`")
    message = p.single()
    p.expect("into")
    target = queue_named_by(p.operand("{", "}")) if p.sees("{") else reference(p, "a queue")
    properties = []
    while p.accept("with"):
        at, name = p.offset(), _property_name(p)
        p.expect("value")
        properties.append(ast.Option(name, p.single(), position=p.span(at)))
    return ast.EnqueueExpr(message, target, tuple(properties), position=p.span(start))


def _property_name(p: Parser) -> str:
    name = p.ncname("the name of a property")
    rest = name.startswith(("query.", "header.")) and p.match(_FOREIGN_NAME_PART)
    return name + rest[0] if rest else name


def delete(p: Parser, start: int) -> ast.DeleteExpr:
    p.expect("delete", "message")
    return ast.DeleteExpr(p.single(), position=p.span(start))


def create_queue(p: Parser, start: int) -> ast.CreateQueueExpr:
    p.expect("create", "queue")
    if not p.sees("{"):
        raise p.expected("`;` before this statement, or `{` for a dynamic queue")
    name = p.operand("{", "}")
    p.expect("class")
    return ast.CreateQueueExpr(name, reference(p, "a class"), position=p.span(start))


def destroy_queue(p: Parser, start: int) -> ast.DestroyQueueExpr:
    p.expect("destroy", "queue")
    return ast.DestroyQueueExpr(p.operand("{", "}"), position=p.span(start))
