"""Compiles function calls and function items."""

from collections.abc import Sequence
from dataclasses import replace

from dqlang import ast, context, functions
from dqlang.compiler.calls.definitions import (
    declared_signature,
    function_body,
    function_definition,
    is_inlinable,
    parameter_types,
)
from dqlang.compiler.calls.intrinsics import intrinsic
from dqlang.compiler.calls.strings import inline_code
from dqlang.compiler.core.conversions import converted
from dqlang.compiler.core.invariants import computed_once
from dqlang.compiler.core.scope import Scope, compiles
from dqlang.compiler.history.nodes import Specialization, SpecializedCall
from dqlang.compiler.python.code import EV, NONE, Code, called, py
from dqlang.compiler.python.statements import Return
from dqlang.compiler.values import types
from dqlang.compiler.values.flows import Result, collected
from dqlang.compiler.values.forms import Value, computed, fitted, sequence
from dqlang.compiler.values.results import result_type
from dqlang.functions.registry import Builtin
from dqlang.runtime import function_items
from dqlang.semantics.declared_types import qname
from dqlang.semantics.results import is_partial
from dqlang.xdm.items import Function
from dqlang.xdm.sequence_types import FunctionType, convert, parse_type

_FUNCTION = types.one(Function)
_MAX_INLINED_DEPTH = 3


@compiles(ast.FunctionCall)
def _call(scope: Scope, node: ast.FunctionCall) -> Result:
    name, arguments = node.name, node.arguments
    if is_partial(node):
        return scope.result(ast.DynamicCall(ast.FunctionRef(name, len(arguments)), arguments))
    function = scope.unit.model.symbols.function(node)
    if isinstance(function, ast.FunctionDecl):
        return _declared_call(scope, scope.unit.history.function(function), arguments)
    if not isinstance(function, Builtin):
        return scope.result(ast.Cast(arguments[0], name, optional=True))
    if function.context:
        item: ast.Expr = ast.ContextItem()
        last = item if function.context == "item" else ast.FunctionCall(ast.Name(ast.FN, "string"), (item,))
        return _call(scope, replace(node, arguments=(*arguments, last)))

    def call(inner: Scope) -> Result:
        return intrinsic(inner, function, arguments) or _builtin_call(inner, function, arguments)

    if function.aggregate:
        return computed_once(scope, node, lambda inner: collected(inner.w, call(inner)))
    return call(scope)


@compiles(SpecializedCall)
def _specialized_call(scope: Scope, node: SpecializedCall) -> Value:
    return _declared_call(scope, node.function, node.arguments)


def _builtin_call(scope: Scope, builtin: Builtin, arguments: Sequence[ast.Expr]) -> Value:
    w = scope.w
    codes: list[Code] = [EV] * builtin.evaluation
    codes += [_static_context(scope)] if builtin.static else []
    codes += [_focus(scope)] if builtin.focus else []
    values = []
    for number, (argument, written) in enumerate(
        zip(arguments, builtin.parameter_types(len(arguments)), strict=True), 1
    ):
        wanted = parse_type(written)
        by = function_items.callback if scope.optimize and isinstance(wanted.item, FunctionType) else convert
        values.append(converted(scope, scope.result(argument), wanted, f"argument {number} of {builtin.name}", by))
        codes.append(fitted(w, values[-1], types.of_declared(wanted)))
    code = inline_code(scope, builtin, values) or w.call(builtin.implementation, *codes)
    return computed(w, code, result_type(builtin, [value.type for value in values]))


def _declared_call(scope: Scope, function: Specialization, arguments: Sequence[ast.Expr]) -> Value:
    w, unit, original = scope.w, scope.unit, function.original
    parameters = parameter_types(unit, function)
    values = [
        converted(scope, scope.result(argument), wanted, f"argument {number} of {original.name}")
        for number, (argument, wanted) in enumerate(zip(arguments, parameters, strict=True), 1)
    ]
    if scope.optimize and scope.inlined < _MAX_INLINED_DEPTH and is_inlinable(unit, original):
        inner = Scope(unit, unit.prolog(original), slicing=scope.slicing, inlined=scope.inlined + 1)
        return function_body(inner, function, values)
    definition = function_definition(unit, function)
    codes = (fitted(w, value, types.of_declared(wanted)) for value, wanted in zip(values, parameters, strict=True))
    return computed(w, called(definition.name, EV, *codes), definition.type)


@compiles(ast.FunctionRef)
def _reference(scope: Scope, node: ast.FunctionRef) -> Value:
    w, builtin = scope.w, functions.builtin_of(node)
    focus = _focus(scope) if builtin and builtin.focus_use else NONE
    static = _static_context(scope)
    name, arity = w.constant(qname(node.name)), w.constant(node.arity)
    return computed(w, called(py("{}.find_function", static), EV, static, focus, name, arity), _FUNCTION)


@compiles(ast.InlineFunction)
def _inline_function(scope: Scope, node: ast.InlineFunction) -> Value:
    w, signature = scope.w, declared_signature(scope.prolog, node.parameters, node.returns)
    with w.function(len(node.parameters)) as function:
        inner = scope.focused(None)
        for parameter, wanted, name in zip(
            node.parameters, signature.parameters or (), function.parameters, strict=True
        ):
            value = converted(scope, Value.of(name, types.ANYTHING), wanted, f"the parameter ${parameter.name}")
            inner = inner.binding(parameter.name, value)
        assert signature.result
        result = converted(scope, inner.result(node.body), signature.result, "the result of the function")
        w.add(Return(sequence(w, result)))
    code = w.call(function_items.closure, EV, w.constant(signature), function.name, *function.captured)
    return computed(w, code, _FUNCTION)


@compiles(ast.DynamicCall)
def _dynamic_call(scope: Scope, node: ast.DynamicCall) -> Value:
    w = scope.w
    callee = sequence(w, scope.value(node.function))
    function = w.let(w.call(function_items.callee, callee, py("{}", len(node.arguments))))
    codes = [NONE if isinstance(each, ast.Placeholder) else sequence(w, scope.value(each)) for each in node.arguments]
    if is_partial(node):
        return computed(w, w.call(function_items.partially_applied, EV, function, *codes), _FUNCTION)
    return computed(w, called(py("{}.call", function), *codes), types.ANYTHING)


def _static_context(scope: Scope) -> Code:
    static = scope.prolog.static
    return scope.w.constant(replace(static, namespaces=scope.namespaces) if scope.enclosing else static)


def _focus(scope: Scope) -> Code:
    focus = scope.focus
    return scope.w.call(context.Focus, focus.item.code, focus.position, focus.size) if focus else NONE
