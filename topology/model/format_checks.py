"""Finds two mistakes with formats in the source: a message that cannot be encoded, and JSON of the wrong message."""

from collections.abc import Iterator

from dqlang import ast
from dqlang.ast import QueueKind
from dqlang.errors import Diagnostics, codes
from dqlang.semantics.results import outcomes
from dqlang.semantics.scopes import focus_use
from dqlang.serialization.json_trees import NAMESPACE
from topology.interfaces.options.requests import METHODS_WITHOUT_BODY
from topology.model.compiled import CompiledApplication

_MAY_DROP_THE_BODY = ("http.method", "kafka.tombstone")


def check_json_focus(declaration: ast.Node, diagnostics: Diagnostics) -> None:
    """Refuses `qs:slice() ! qs:json()` and its like, which would give the trigger once for each item."""
    # The planner writes routes with their variables filled in.
    if isinstance(declaration, ast.RouteDecl) or not any(map(_is_trigger_json, ast.walk(declaration))):
        return
    misplaced = {
        call.position: None
        for node in ast.walk(declaration)
        for parts in _for_each_item(node)
        if not any(map(focus_use, parts))
        for part in parts
        for call in filter(_is_trigger_json, ast.walk(part))
    }
    for position in misplaced:
        problem = "qs:json() ignores the context item; write qs:json(.) for that"
        diagnostics.error(codes.MISPLACED, f"{problem}, or qs:json(qs:message()) for the trigger", position)


def _is_trigger_json(node: ast.Node) -> bool:
    return ast.is_call(node, ast.QS, "json", arity=0)


def _for_each_item(node: ast.Node) -> list[list[ast.Expr]]:
    """The groups of expressions that the node evaluates with each of some items as the focus."""
    match node:
        case ast.SimpleMap(ast.RangeExpr()):  # It only repeats its right side.
            return []
        case ast.Path(_, operand) | ast.SimpleMap(_, operand) | ast.Filter(_, operand):
            return [[operand]]
        case ast.Step(predicates=predicates):
            return [[predicate] for predicate in predicates]
        case ast.RelationDecl(columns=columns, each=ast.Expr()):
            return [[column.value for column in columns if column.value]]
    return []


def warn_of_unencodable_messages(compiled: CompiledApplication, diagnostics: Diagnostics) -> None:
    """Warns of each constructor whose message the format of its queue, or of the reply, does not take."""
    formats_by_queue = _sent_formats(compiled)
    for update in ast.walk(compiled.application.program):
        if not (isinstance(update, ast.EnqueueExpr) and isinstance(update.target, ast.Ref)):
            continue
        formats = formats_by_queue.get(update.target.name)
        if not formats or any(option.name in _MAY_DROP_THE_BODY for option in update.properties):
            continue
        for constructor, root in _roots(update.message):
            if not any(_takes(format, *root) for format in formats):
                format = min(formats)
                shape = 'a map or an array, such as map {"id": 7}' if format == "json" else f"<{format}>"
                problem = f'this cannot be sent from {update.target.name}, since the format "{format}" takes {shape}'
                diagnostics.warning(codes.ALWAYS_FAILS, problem, constructor.position)


def _sent_formats(compiled: CompiledApplication) -> dict[str, set[str]]:
    """The formats in which each queue's messages leave. One that waits for an external variable counts as XML."""
    reader, formats = compiled.option_reader(Diagnostics()), dict[str, set[str]]()
    for queue in compiled.application.queues.values():
        options = reader.read_only(queue.declaration, ("format", "response-format", "method"))
        format = options.get("format", "xml")
        if queue.kind is QueueKind.OUTGOING:
            has_method = "method" in queue.interface.options
            if not has_method or options.get("method", "GET") not in METHODS_WITHOUT_BODY:
                formats.setdefault(queue.name, set()).add(format)
        elif queue.kind is QueueKind.INCOMING and queue.response:
            formats.setdefault(queue.response, set()).add(options.get("response_format", "xml") or format)
    return formats


def _roots(message: ast.Expr) -> Iterator[tuple[ast.Expr, tuple[str, str]]]:
    """The constructors that may make the message, each with the name of its root element."""
    if isinstance(message, ast.MapConstructor | ast.SquareArray | ast.CurlyArray):
        yield message, (NAMESPACE, "map" if isinstance(message, ast.MapConstructor) else "array")
    elif isinstance(message, ast.DirectElement | ast.ComputedNode) and isinstance(message.name, ast.Name):
        yield message, message.name.expanded
    for outcome in outcomes(message) or ():
        yield from _roots(outcome)


def _takes(format: str, namespace: str, name: str) -> bool:
    return namespace == NAMESPACE if format == "json" else format in ("xml", name)
