"""Atomization, truth values and the function conversion rules, with the checks left out that the types settle."""

from collections.abc import Callable

from dqlang import ast
from dqlang.compiler.core.scope import Scope
from dqlang.compiler.python.code import FALSE, NONE, TRUE, Code, joined, py
from dqlang.compiler.python.statements import Assign, If
from dqlang.compiler.python.writer import Writer
from dqlang.compiler.values import types
from dqlang.compiler.values.flows import Exit, Flow, Result, collected, each, first, with_exits
from dqlang.compiler.values.forms import (
    TEXT,
    FormKind,
    Value,
    computed,
    from_sequence,
    is_present,
    item_at,
    mapped,
    on_demand,
    sequence,
    spelled,
    untyped,
)
from dqlang.compiler.values.types import Type
from dqlang.functions.queues import key_of
from dqlang.functions.strings import string_join
from dqlang.runtime import failures
from dqlang.xdm import items, sequence_types
from dqlang.xdm.atomic import ATOMIC_CLASSES, Float, QName, SimpleType, Untyped
from dqlang.xdm.casting import caster
from dqlang.xdm.items import Array
from dqlang.xdm.nodes import NODE_CLASSES


@ast.node
class UnsortedPath(ast.Expr):
    """An unsorted path gives the nodes of a path, each once, in any order."""

    path: ast.Expr


def atomized(w: Writer, result: Result) -> Result:
    type = result.type
    if type.within(ATOMIC_CLASSES):
        return result
    if isinstance(result, Flow):
        return with_exits(w, result, _atomized_type(type), lambda value: atomized(w, value))
    if type.within(types.UNTYPED_NODES):
        return untyped(w, on_demand(w, lambda: spelled(w, result, TEXT)), type)
    return from_sequence(w, w.call(items.atomize, sequence(w, result)), _atomized_type(type))


def _atomized_type(type: Type) -> Type:
    if Array in type.classes:
        return types.many(ATOMIC_CLASSES)
    classes = set(type.classes & ATOMIC_CLASSES)
    if type.classes & types.UNTYPED_NODES:
        classes.add(Untyped)
    if type.classes - ATOMIC_CLASSES - types.UNTYPED_NODES:
        classes.add(str)
    return type.of(classes)


def at_most_one(w: Writer, result: Result, role: str) -> Value:
    """Checks that a result has at most one item; more are XPTY0004."""
    if not result.type.many:
        return collected(w, result)
    if isinstance(result, Value):
        w.fail_if(py("{} > 1", result.size()), failures.several, w.constant(role))
        return item_at(w, result, 0).typed(Type(result.type.classes, result.type.optional))
    loop = each(w, result)
    with w.inside(loop.start):
        seen = w.variable(FALSE)
    with w.inside(loop.hole):
        w.fail_if(seen, failures.several, w.constant(role))
        w.add(Assign(seen, TRUE))
        exit = Exit(w.hole(), loop.item)
    return collected(w, Flow(Type(result.type.classes, result.type.optional), loop.start, (exit,), True))


def present(w: Writer, value: Value, role: str) -> Value:
    """Checks that a value of at most one item is not empty, which would be XPTY0004."""
    if value.type.optional:
        w.fail_if(py("{} is None", value.witness), failures.missing, w.constant(role))
    return value.typed(value.type.item)


def single_atomic(scope: Scope, node: ast.Expr, role: str) -> Value:
    return _atomized_one(scope.w, scope.result(node), role)


def _atomized_one(w: Writer, result: Result, role: str) -> Value:
    """Elements that are at hand are counted first, which spares the list of their texts."""
    values = [result] if isinstance(result, Value) else [exit.value for exit in result.exits]
    if result.type.within(types.UNTYPED_NODES) and all(value.kinds == (FormKind.ITEM,) for value in values):
        result = at_most_one(w, result, role)
    return at_most_one(w, atomized(w, result), role)


def atomic_sequence(scope: Scope, node: ast.Expr) -> Value:
    return collected(scope.w, atomized(scope.w, scope.result(node)))


def text_or_empty(w: Writer, value: Value) -> Code:
    """The string value of at most one item."""
    text = spelled(w, value, TEXT)
    return w.let(py('{} or ""', text) if value.type.optional else text)


def key_or_empty(w: Writer, value: Value) -> Code:
    """At most one atomic value as a slice key."""
    return (
        text_or_empty(w, value) if value.type.classes.isdisjoint((float, Float)) else w.let(w.call(key_of, value.code))
    )


def joined_text(w: Writer, value: Value, separator: str) -> Code:
    """The string values of all items."""
    if not value.type.many:
        return text_or_empty(w, value)
    return w.let(
        w.call(string_join, spelled(w, value, TEXT) if value.offers(TEXT) else value.code, w.constant(separator))
    )


def strict(w: Writer, operands: list[Value], compute: Callable[..., Value]) -> Value:
    """Applies an operation to single items. If an operand is empty, so is the result."""
    tests = [is_present(operand) for operand in operands if operand.type.optional]
    if not tests:
        return compute(*operands)
    target = w.variable(NONE)
    with w.block(If(joined(" and ", tests))):
        value = compute(*(operand.typed(operand.type.item) for operand in operands))
        w.add(Assign(target, value.code))
    return Value.of(target, value.type.or_empty)


def exists(w: Writer, result: Result) -> Code:
    if isinstance(result, Value):
        return is_present(result)
    flow = first(w, result) if len(result.exits) == 1 else result
    assert isinstance(flow, Flow)
    with w.inside(flow.start):
        found = w.variable(FALSE)
    for hole, value in flow.exits:
        with w.inside(hole):
            w.add(Assign(found, TRUE if value.type.is_one else py("{} or {}", found, is_present(value))))
    return found


def truth(w: Writer, result: Result) -> Code:
    """Code that gives the effective boolean value, as a `bool`."""
    if result.type.within(NODE_CLASSES):
        return exists(w, result)
    value = collected(w, result)
    if value.type.many:
        return w.let(w.call(items.effective_boolean_value, value.code))
    if value.type.is_only(bool):
        return py("{} is True", value.code) if value.type.optional else value.code
    if value.type.is_only(str):
        return py("bool({})", value.code)
    return w.let(w.call(items.item_boolean_value, value.code))


def condition(scope: Scope, node: ast.Expr) -> Code:
    return truth(scope.w, in_any_order(scope, node))


def in_any_order(scope: Scope, node: ast.Expr) -> Result:
    """Compiles an expression for a consumer that does not care about the order of a path's nodes."""
    is_path = scope.optimize and isinstance(node, ast.Path | ast.Step)
    return scope.result(UnsortedPath(node, position=node.position) if is_path else node)


def checked(w: Writer, value: Value, wanted: sequence_types.ValueType, role: str, code: str = "XPTY0004") -> Value:
    """The value, which must match a type as it is."""
    if value.type.conforms_to(wanted):
        return value
    call = w.call(sequence_types.check, sequence(w, value), w.constant(wanted), w.constant(role), w.constant(code))
    return from_sequence(w, call, types.of_declared(wanted))


def converted(
    scope: Scope,
    result: Result,
    wanted: sequence_types.ValueType,
    role: str,
    convert: Callable[..., object] = sequence_types.convert,
) -> Value:
    """Applies the function conversion rules (XQuery 3.1, 3.1.5.2)."""
    w, target, wanted = scope.w, types.of_declared(wanted), scope.prolog.static.conversion_target(wanted)
    is_single = bool(target.classes) and not target.many
    if isinstance(wanted.item, SimpleType):
        result = _atomized_one(w, result, role) if is_single else atomized(w, result)
    value = at_most_one(w, result, role) if is_single else collected(w, result)
    if target.is_one:
        value = present(w, value, role)
    if scope.optimize and isinstance(wanted.item, SimpleType):
        value = _promoted(w, value, wanted.item)
    if value.type.conforms_to(wanted):
        return value
    call = w.call(convert, sequence(w, value), w.constant(wanted), w.constant(role))
    return from_sequence(w, call, target)


def _promoted(w: Writer, value: Value, wanted: SimpleType) -> Value:
    """Casts or promotes a value at once, where its type shows what conversion would do."""
    target = wanted.value_class
    if value.type.is_only(Untyped) and target is str:
        return computed(w, spelled(w, value, TEXT), value.type.of([str]))
    is_cast = value.type.is_only(Untyped) and target not in (None, Untyped, QName)
    if target and (is_cast or (target is float and value.type.within(types.DECIMALS) and not value.type.many)):
        code = w.let(spelled(w, value, TEXT) if is_cast else value.code)
        return computed(w, mapped(code, value.type, lambda item: w.call(caster(wanted), item)), value.type.of([target]))
    return value
