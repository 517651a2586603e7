"""Checks the queues, slicings, classes and tables that expressions name, wherever the expressions stand."""

from dataclasses import replace

from dqlang import ast
from dqlang.ast import QueueKind
from dqlang.errors import Diagnostics
from dqlang.errors.codes import DUPLICATE_NAME, FIXED_OPTION, MISPLACED, UNKNOWN_NAME
from dqlang.functions.traits import Dependency, NameArgument
from dqlang.semantics.effects import builtin_use
from topology.interfaces.options.clients import is_reserved_header
from topology.interfaces.registry import interface_of
from topology.model.declarations import Declarations
from topology.model.table_checks import check_lookup

_FIXED_OPTIONS = frozenset(
    {
        *("token", "token-header", "user", "password", "login", "oauth-url", "client-id", "client-secret", "scope"),
        *("tls", "cert", "key", "ca", "known-hosts", "proxy"),
        *("url", "method", "host", "port", "folder", "topic"),
    }
)
"""Credentials, TLS settings, proxies and destinations. A property with the name of any other option may be a label."""
_REQUEST_HINTS = {"method": "; use http.method", "url": "; use http.path and query.NAME to go below it"}


def check_expressions(root: ast.Node, declared: Declarations) -> None:
    for node in ast.walk(root):
        if isinstance(node, ast.EnqueueExpr):
            _check_properties(node, declared)
            _check_target(node, declared)
        elif isinstance(node, ast.CreateQueueExpr):
            declared.resolve(node.queue_class, ast.ClassDecl)
        elif isinstance(node, ast.FunctionCall) and (use := builtin_use(node)):
            if use.builtin.names:
                _check_name_argument(node, use.builtin.names, declared)
            elif Dependency.TABLES in use.builtin.depends:
                check_lookup(node, declared)


def check_overrides(program: ast.Program, diagnostics: Diagnostics) -> None:
    """Reports each `with` that seems to override what no property can. The application still runs, and ignores it."""
    queues = {found.name: found for found in program.declarations if isinstance(found, ast.QueueDecl)}
    for update in ast.walk(program):
        if not (isinstance(update, ast.EnqueueExpr) and isinstance(update.target, ast.Ref)):
            continue
        queue = queues.get(update.target.name)
        if queue and queue.kind is QueueKind.ECHO and queue.response:  # The timer's copy has the same properties.
            queue = queues.get(queue.response.name)
        if queue and queue.kind is QueueKind.OUTGOING:
            for option in update.properties:
                if problem := _override_problem(option.name, queue):
                    position = option.position and replace(option.position, source_line="")  # It may hold a secret.
                    diagnostics.error(FIXED_OPTION, problem, position)


def _override_problem(name: str, queue: ast.QueueDecl) -> str | None:
    interface = interface_of(queue)
    if name in _FIXED_OPTIONS and name in interface.options:
        hint = interface.sends_requests and _REQUEST_HINTS.get(name)
        advice = hint or "; set it on the queue, or give the property another name"
        return f"no property overrides the option {name} of {queue.name}{advice}"
    if interface.sends_requests and name.startswith("header.") and is_reserved_header(name.removeprefix("header.")):
        return f"{queue.name} ignores {name}: no property sets a credential, the host, a proxy or a request's framing"
    return None


def _check_name_argument(call: ast.FunctionCall, names: NameArgument, declared: Declarations) -> None:
    if names.place is None:
        return
    kind: type[ast.NamedStatement] = ast.QueueDecl if names.kind == "queue" else ast.SlicingDecl
    argument, known = call.arguments[names.place], declared.of_kind(kind)
    name = _string(argument)
    key = None if names.key_place is None else _string(call.arguments[names.key_place])
    if (bare := ast.bare_name(argument)) in known:
        problem = f'{bare} selects an element here; write "{bare}" for the {names.kind}, or ./{bare} for the element'
        declared.error(UNKNOWN_NAME, problem, argument)
    elif name not in known and key in known:
        declared.error(UNKNOWN_NAME, f'the key comes first: qs:{call.name.local}(KEY, "{key}")', call)
    elif name is not None:
        declared.resolve(ast.Ref(name, position=argument.position), kind)


def _check_properties(update: ast.EnqueueExpr, declared: Declarations) -> None:
    seen = set()
    for option in update.properties:
        if option.name == "queue":
            declared.error(MISPLACED, "the property queue is always the message's queue", option)
        elif option.name in seen:
            declared.error(DUPLICATE_NAME, f"the property {option.name} is set twice", option)
        seen.add(option.name)


def _check_target(update: ast.EnqueueExpr, declared: Declarations) -> None:
    queue = None
    if isinstance(update.target, ast.Ref) and not (queue := declared.resolve(update.target, ast.QueueDecl)):
        return
    if queue and queue.original:
        problem = f"{queue.name} is a copy, which takes its messages from {queue.original.name} alone"
        declared.error(MISPLACED, problem, update.target)
    timing = {option.name for option in update.properties} & {"delay", "at"}
    if queue and queue.kind is QueueKind.ECHO:
        if len(timing) != 1:
            problem = f"the echo queue {queue.name} needs either `with delay value …` or `with at value …`"
            declared.error(MISPLACED, problem, update)
    elif timing and not (queue and interface_of(queue).is_remote):
        declared.error(MISPLACED, f"`with {min(timing)}` is for echo queues only", update)


def _string(node: ast.Expr) -> str | None:
    return node.value if isinstance(node, ast.Literal) and isinstance(node.value, str) else None
