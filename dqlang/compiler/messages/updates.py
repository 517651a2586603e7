"""Compiles Demaq's updating expressions. An update is an item of the rule's result, so it flows like any other."""

from dqlang import ast, host, limits
from dqlang.compiler.core.conversions import atomic_sequence, present, single_atomic
from dqlang.compiler.core.scope import Scope, compiles
from dqlang.compiler.python.code import EV, NONE, Code, boolean, commas, joined, py
from dqlang.compiler.python.statements import Increment
from dqlang.compiler.values import types
from dqlang.compiler.values.flows import Result, each
from dqlang.compiler.values.forms import MARKUP, MESSAGE, TEXT, Value, computed, sequence, spelled
from dqlang.runtime import updates

_UPDATE = types.one(object)


@compiles(ast.EnqueueExpr)
def _enqueue(scope: Scope, node: ast.EnqueueExpr) -> Result:
    w = scope.w
    for option in node.properties:
        if option.name in updates.DUE and isinstance(option.value, ast.Literal):
            with scope.evaluating_early(option.value):
                updates.DUE[option.name](0, option.value.value)
    loop = each(w, scope.result(node.message), timed=True)
    with w.inside(loop.hole):
        body = w.let(_body(scope, loop.item))
        target = w.constant(node.target.name) if isinstance(node.target, ast.Ref) else _queue_name(scope, node.target)
        values = {option.name: _property_value(scope, option) for option in node.properties}
        timing = next((name for name in ("delay", "at") if name in values), None)
        due = w.let(w.call(updates.DUE[timing], py("ev.now"), values[timing].code)) if timing else NONE
        entries = [_property_entry(scope, name, value) for name, value in values.items()]
        properties = w.let(w.call(updates.given, py("{{{}}}", commas(entries)))) if entries else NONE
        is_dynamic = not isinstance(node.target, ast.Ref)
        sizes = [py("len({})", text) for text in ([body, target] if is_dynamic else [body])]
        sizes += [py("sum(map(len, {}.values()))", properties)] if entries else []
        code = w.call(host.EnqueueUpdate, target, body, properties, due, boolean(is_dynamic), w.constant(node.position))
        update = _counted(scope, code, *sizes)
    return loop.giving(w, update)


def _property_value(scope: Scope, option: ast.Option) -> Value:
    """Only a query parameter may have several values."""
    if option.name.startswith("query."):
        return atomic_sequence(scope, option.value)
    return single_atomic(scope, option.value, f"the property {option.name}")


def _property_entry(scope: Scope, name: str, value: Value) -> Code:
    """The code for a property in a dictionary display."""
    w = scope.w
    if value.type.many:
        return py("**{}", w.call(updates.repeated, w.constant(name), sequence(w, value)))
    return py("{}: {}", w.constant(name), spelled(w, value, TEXT))


def _counted(scope: Scope, update: Code, *sizes: Code) -> Value:
    """Counts an update as it is made, so that a rule is stopped before its output fills the memory."""
    w = scope.w
    if limit := scope.unit.max_output_bytes:
        w.add(Increment(py("ev.output_bytes"), joined(" + ", [*sizes, py("{}", limits.UPDATE_BYTES)])))
        w.fail_if(py("ev.output_bytes > {}", limit), limits.too_much_output, py("{}", limit))
    return computed(w, update, _UPDATE)


def _body(scope: Scope, item: Value) -> Code:
    if item.offers(MESSAGE):
        return py("{}.body", item.form(MESSAGE))
    return py("{}.encode()", item.form(MARKUP)) if item.offers(MARKUP) else scope.w.call(updates.body_of, EV, item.code)


def _queue_name(scope: Scope, node: ast.Expr) -> Code:
    w, role = scope.w, "the name of a queue"
    return w.let(spelled(w, present(w, single_atomic(scope, node, role), role), TEXT))


@compiles(ast.DeleteExpr)
def _delete(scope: Scope, node: ast.DeleteExpr) -> Result:
    w = scope.w
    loop = each(w, scope.result(node.messages), timed=True)
    with w.inside(loop.hole):
        item = loop.item
        message = item.form(MESSAGE) if item.offers(MESSAGE) else w.call(updates.message_to_delete, EV, item.code)
        update = _counted(scope, w.call(host.DeleteUpdate, message))
    return loop.giving(w, update)


@compiles(ast.CreateQueueExpr)
def _create_queue(scope: Scope, node: ast.CreateQueueExpr) -> Value:
    w, name = scope.w, _queue_name(scope, node.name)
    return _counted(scope, w.call(host.CreateQueueUpdate, name, w.constant(node.queue_class.name)), py("len({})", name))


@compiles(ast.DestroyQueueExpr)
def _destroy_queue(scope: Scope, node: ast.DestroyQueueExpr) -> Value:
    name = _queue_name(scope, node.name)
    return _counted(scope, scope.w.call(host.DestroyQueueUpdate, name), py("len({})", name))
