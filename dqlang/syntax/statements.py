"""The syntax of the `create` statements: for each kind, the function that parses it and the one that prints it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dqlang import ast
from dqlang.syntax import settings, tables
from dqlang.syntax.layout import hanging, indented, lines, quoted, words
from dqlang.syntax.parser import Parser
from dqlang.syntax.scanner import NAME_PATTERN
from dqlang.syntax.settings import ExpressionPrinter, print_options, print_setting
from dqlang.syntax.updates import reference

_QUEUE_CLAUSES = (
    *("kind", "mode", "class", "schema", "retain", "errorqueue", "response", "interface"),
    *("copy", "unpack", "changes", "schematron", "formerly"),
)
_REPEATABLE_CLAUSES = {"schema": "schemas", "schematron": "rule_sets"}
"""Each with the field that lists its settings."""


class StatementSyntax(NamedTuple):
    """The syntax of one kind of statement, in both directions."""

    parse: Callable[[Parser, int], ast.Statement]
    """Reads all that stands between the keyword and the `;`. It is given the offset of `create`."""
    print: Callable[[ExpressionPrinter, Any], str]


def statement(p: Parser) -> ast.Statement:
    start = p.offset()
    p.expect("create")
    return STATEMENTS[p.choice(*STATEMENTS)].parse(p, start)


def _queue(p: Parser, start: int) -> ast.QueueDecl:
    name = p.ncname("the queue's name")
    given: set[str] = set()
    fields: dict[str, Any] = {}
    while not p.sees(";"):
        token = p.peek()
        if (clause := p.accept_any(*_QUEUE_CLAUSES)) is None:
            raise p.expected("`;` or one of the queue's clauses", *_QUEUE_CLAUSES)
        if field := _REPEATABLE_CLAUSES.get(clause):
            fields[field] = (*fields.get(field, ()), settings.setting(p))
            continue
        if clause in given:
            raise p.error(f"`{clause}` is given twice", token.start)
        given.add(clause)
        fields |= _queue_clause(p, clause)
    for clause, values in (("kind", "|".join(ast.QueueKind)), ("mode", "persistent|transient")):
        if clause not in given:
            raise p.error(f"the queue {name} needs `{clause} {values}`", start)
    return ast.QueueDecl(name, **fields, position=p.span(start))


def _queue_clause(p: Parser, clause: str) -> dict[str, object]:
    """The fields of the declaration that the clause sets."""
    match clause:
        case "kind":
            return {"kind": ast.QueueKind(p.choice(*ast.QueueKind))}
        case "mode":
            return {"persistent": _is_persistent(p)}
        case "class":
            return {"queue_class": reference(p, "a class")}
        case "retain":
            return {clause: settings.setting(p)}
        case "interface":
            interface = p.string('an interface in quotes, such as "http"')
            return {"interface": interface, "options": settings.options(p, _QUEUE_CLAUSES)}
        case "copy":
            p.expect("of")
            return {"original": reference(p, "a queue")}
        case "changes":
            p.expect("of")
            return {"changes_of": reference(p, "a relation or a view")}
        case "formerly":
            return {clause: _former_names(p)}
        case "unpack":
            return {"unpacks": p.separated(lambda: reference(p, "a slicing"))}
    return {clause: reference(p, "a queue")}


def _former_names(p: Parser) -> tuple[ast.Ref, ...]:
    return p.separated(lambda: reference(p, "a former name"))


def _is_persistent(p: Parser) -> bool:
    return p.choice("persistent", "transient") == "persistent"


def _print_queue(printer: ExpressionPrinter, queue: ast.QueueDecl) -> str:
    clauses = words(
        _clause("copy of", queue.original),
        f"unpack {_names(queue.unpacks)}" if queue.unpacks else "",
        _clause("changes of", queue.changes_of),
        _clause("class", queue.queue_class),
        *(f"schema {print_setting(printer, schema)}" for schema in queue.schemas),
        *(f"schematron {print_setting(printer, rule_set)}" for rule_set in queue.rule_sets),
        queue.retain and f"retain {print_setting(printer, queue.retain)}",
        _clause("errorqueue", queue.errorqueue),
        _clause("response", queue.response),
        queue.interface is not None and f"interface {quoted(queue.interface)}",
        *print_options(printer, queue.options),
    )
    head = words("create queue", queue.name, _formerly(queue), "kind", queue.kind, _mode(queue.persistent))
    return hanging(head, clauses) if clauses else head


def _slicing(p: Parser, start: int) -> ast.SlicingDecl:
    is_named_property = p.sees("property", "queue") and p.peek(3).text == "value" and p.peek(4).text != "value"
    if not is_named_property:
        p.accept("property")
    name, members = p.ncname("the slicing's name"), list[ast.SlicingMember]()
    while not members or p.sees("queue"):
        at = p.offset()
        p.expect("queue")
        members.append(ast.SlicingMember(*_queue_and_value(p), position=p.span(at)))
    if not (p.sees("require") or p.sees(";")):
        raise p.expected("`queue`, `require` or `;`", "queue", "require")
    return ast.SlicingDecl(name, tuple(members), p.single() if p.accept("require") else None, position=p.span(start))


def _print_slicing(printer: ExpressionPrinter, slicing: ast.SlicingDecl) -> str:
    parts = [f"queue {member.queue.name} value {printer.single(member.value)}" for member in slicing.members]
    parts += [f"require {printer.single(slicing.require)}"] if slicing.require else []
    return hanging(f"create slicing {'property ' * (slicing.name == 'property')}{slicing.name}", lines(parts))


def _queue_and_value(p: Parser) -> tuple[ast.Ref, ast.Expr]:
    queue = reference(p, "a queue")
    p.expect("value")
    return queue, p.single()


def _rule(p: Parser, start: int) -> ast.RuleDecl:
    name = p.ncname("the rule's name")
    if name == "for" and not p.sees("for"):
        raise p.error("a rule needs a name: `create rule NAME for …`", start)
    p.expect("for")
    target, errorqueue = reference(p, "a queue, a slicing or a class"), None
    if p.sees("errorqueue") and NAME_PATTERN.fullmatch(p.peek(1).text):
        p.take()
        errorqueue = reference(p, "a queue")
    return ast.RuleDecl(name, target, errorqueue, p.expression(), position=p.span(start))


def _print_rule(printer: ExpressionPrinter, rule: ast.RuleDecl) -> str:
    head = words("create rule", rule.name, "for", rule.target.name, _clause("errorqueue", rule.errorqueue))
    return f"{head}\n{indented(printer.expression(rule.body))}"


def _class(p: Parser, start: int) -> ast.ClassDecl:
    name = p.ncname("the class's name")
    formerly = _former_names(p) if p.accept("formerly") else ()
    p.expect("mode")
    is_persistent = _is_persistent(p)
    if not formerly and p.accept("formerly"):
        formerly = _former_names(p)
    return ast.ClassDecl(name, is_persistent, formerly, position=p.span(start))


def _print_class(_: ExpressionPrinter, queue_class: ast.ClassDecl) -> str:
    return words("create class", queue_class.name, _formerly(queue_class), _mode(queue_class.persistent))


def _schedule(p: Parser, start: int) -> ast.ScheduleDecl:
    name = p.ncname("the schedule's name")
    p.expect("cron")
    cron = settings.setting(p)
    if not (p.sees("zone") or p.sees("into")):
        raise p.expected("`zone` or `into`", "zone", "into")
    zone = settings.setting(p) if p.accept("zone") else None
    p.expect("into")
    return ast.ScheduleDecl(name, cron, zone, reference(p, "a queue"), position=p.span(start))


def _print_schedule(printer: ExpressionPrinter, schedule: ast.ScheduleDecl) -> str:
    zone = schedule.zone and f"zone {print_setting(printer, schedule.zone)}"
    clauses = words(f"cron {print_setting(printer, schedule.cron)}", zone, _clause("into", schedule.queue))
    return hanging(f"create schedule {schedule.name}", clauses)


def _route(p: Parser, start: int) -> ast.RouteDecl:
    p.expect("for")
    return ast.RouteDecl(*_queue_and_value(p), position=p.span(start))


def _print_route(printer: ExpressionPrinter, route: ast.RouteDecl) -> str:
    return hanging(f"create route for {route.queue.name} value", printer.single(route.value))


def _broadcast(p: Parser, start: int) -> ast.BroadcastDecl:
    p.expect("of")
    queues = p.separated(lambda: reference(p, "a queue"))
    p.expect("for")
    return ast.BroadcastDecl(queues, p.separated(lambda: reference(p, "a rule")), position=p.span(start))


def _print_broadcast(_: ExpressionPrinter, broadcast: ast.BroadcastDecl) -> str:
    return hanging(f"create broadcast of {_names(broadcast.queues)}", f"for {_names(broadcast.readers)}")


def _mode(persistent: bool) -> str:
    return "mode persistent" if persistent else "mode transient"


def _formerly(declaration: ast.QueueDecl | ast.ClassDecl) -> str:
    return f"formerly {_names(declaration.formerly)}" if declaration.formerly else ""


def _clause(keyword: str, target: ast.Ref | None) -> str:
    return f"{keyword} {target.name}" if target else ""


def _names(references: tuple[ast.Ref, ...]) -> str:
    return ", ".join(one.name for one in references)


STATEMENTS = {
    ast.QueueDecl.keyword: StatementSyntax(_queue, _print_queue),
    ast.SlicingDecl.keyword: StatementSyntax(_slicing, _print_slicing),
    ast.RuleDecl.keyword: StatementSyntax(_rule, _print_rule),
    ast.ClassDecl.keyword: StatementSyntax(_class, _print_class),
    ast.ScheduleDecl.keyword: StatementSyntax(_schedule, _print_schedule),
    ast.RouteDecl.keyword: StatementSyntax(_route, _print_route),
    ast.BroadcastDecl.keyword: StatementSyntax(_broadcast, _print_broadcast),
    ast.RelationDecl.keyword: StatementSyntax(tables.relation, tables.print_relation),
    ast.ViewDecl.keyword: StatementSyntax(tables.view, tables.print_view),
    ast.ServiceDecl.keyword: StatementSyntax(tables.service, tables.print_service),
}
