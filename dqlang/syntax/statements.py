"""The `create` statements."""

from typing import Any

from dqlang import ast
from dqlang.errors import Position, XQueryError
from dqlang.syntax import paths
from dqlang.syntax.parser import Parser
from dqlang.syntax.scanner import NAME_PATTERN, SYNTAX, Kind
from dqlang.syntax.updates import reference

_QUEUE_CLAUSES = ("kind", "mode", "class", "schema", "retain", "errorqueue", "response", "interface", "copy", "unpack")


def statement(p: Parser) -> ast.Declaration:
    position = p.position()
    p.expect("create")
    return _STATEMENTS[p.choice(*_STATEMENTS)](p, position)


def _queue(p: Parser, position: Position) -> ast.QueueDecl:
    name = p.ncname("the queue's name")
    given: set[str] = set()
    fields: dict[str, Any] = {}
    while not p.sees(";"):
        token = p.peek()
        if (clause := p.accept_any(*_QUEUE_CLAUSES)) is None:
            raise p.expected("`;` or one of the queue's clauses", *_QUEUE_CLAUSES)
        if clause in given:
            raise p.error(f"`{clause}` is given twice", token.start)
        given.add(clause)
        fields |= _queue_clause(p, clause)
    for clause, values in (("kind", "|".join(ast.QueueKind)), ("mode", "persistent|transient")):
        if clause not in given:
            raise XQueryError(SYNTAX, f"the queue {name} needs `{clause} {values}`", position)
    return ast.QueueDecl(name, **fields, position=position)


def _queue_clause(p: Parser, clause: str) -> dict[str, object]:
    """The fields of the declaration that the clause sets."""
    match clause:
        case "kind":
            return {"kind": ast.QueueKind(p.choice(*ast.QueueKind))}
        case "mode":
            return {"persistent": _is_persistent(p)}
        case "class":
            return {"queue_class": reference(p, "a class")}
        case "schema" | "retain":
            return {clause: _setting(p)}
        case "interface":
            return {"interface": p.string('an interface in quotes, such as "http"'), "options": _options(p)}
        case "copy":
            p.expect("of")
            return {"original": reference(p, "a queue")}
        case "unpack":
            return {"unpacks": p.separated(lambda: reference(p, "a slicing"))}
    return {clause: reference(p, "a queue")}


def _options(p: Parser) -> tuple[ast.Option, ...]:
    options = []
    while p.peek().kind is Kind.NAME and p.peek().text not in (*_QUEUE_CLAUSES, "create", "declare"):
        position = p.position()
        options.append(ast.Option(p.ncname(), _setting(p), position=position))
    return tuple(options)


def _setting(p: Parser) -> ast.Expr:
    if p.sees("$"):
        return paths.variable_reference(p)
    if p.sees("("):
        return p.between("(", ")")
    if p.peek().kind not in (Kind.STRING, Kind.NUMBER):
        raise p.expected("a literal, a variable or an expression in parentheses")
    return p.literal()


def _is_persistent(p: Parser) -> bool:
    return p.choice("persistent", "transient") == "persistent"


def _slicing(p: Parser, position: Position) -> ast.SlicingDecl:
    is_named_property = p.sees("property", "queue") and p.peek(3).text == "value" and p.peek(4).text != "value"
    if not is_named_property:
        p.accept("property")
    name, members = p.ncname("the slicing's name"), list[ast.SlicingMember]()
    while not members or p.sees("queue"):
        at = p.position()
        p.expect("queue")
        members.append(ast.SlicingMember(*_queue_and_value(p), position=at))
    if not (p.sees("require") or p.sees(";")):
        raise p.expected("`queue`, `require` or `;`", "queue", "require")
    return ast.SlicingDecl(name, tuple(members), p.single() if p.accept("require") else None, position=position)


def _queue_and_value(p: Parser) -> tuple[ast.Ref, ast.Expr]:
    queue = reference(p, "a queue")
    p.expect("value")
    return queue, p.single()


def _rule(p: Parser, position: Position) -> ast.RuleDecl:
    name = p.ncname("the rule's name")
    if name == "for" and not p.sees("for"):
        raise XQueryError(SYNTAX, "a rule needs a name: `create rule NAME for …`", position)
    p.expect("for")
    target, errorqueue = reference(p, "a queue, a slicing or a class"), None
    if p.sees("errorqueue") and NAME_PATTERN.fullmatch(p.peek(1).text):
        p.take()
        errorqueue = reference(p, "a queue")
    return ast.RuleDecl(name, target, errorqueue, p.expression(), position=position)


def _class(p: Parser, position: Position) -> ast.ClassDecl:
    name = p.ncname("the class's name")
    p.expect("mode")
    return ast.ClassDecl(name, _is_persistent(p), position=position)


def _route(p: Parser, position: Position) -> ast.RouteDecl:
    p.expect("for")
    return ast.RouteDecl(*_queue_and_value(p), position=position)


def _broadcast(p: Parser, position: Position) -> ast.BroadcastDecl:
    p.expect("of")
    queues = p.separated(lambda: reference(p, "a queue"))
    p.expect("for")
    return ast.BroadcastDecl(queues, p.separated(lambda: reference(p, "a rule")), position=position)


_STATEMENTS = {
    "queue": _queue,
    "slicing": _slicing,
    "rule": _rule,
    "class": _class,
    "route": _route,
    "broadcast": _broadcast,
}
