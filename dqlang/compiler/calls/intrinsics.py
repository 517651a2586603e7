"""Inline code for the most common built-in functions. Any other one becomes a call of its implementation."""

from collections.abc import Callable, Sequence

from dqlang import ast
from dqlang.compiler.calls.strings import in_code_list
from dqlang.compiler.core.conversions import at_most_one, atomized, condition, exists, in_any_order, text_or_empty
from dqlang.compiler.core.scope import Scope
from dqlang.compiler.messages.trigger import slice_key, trigger
from dqlang.compiler.python.code import FALSE, TRUE, Code, py
from dqlang.compiler.python.statements import Increment
from dqlang.compiler.values import types
from dqlang.compiler.values.flows import Flow, Result, first
from dqlang.compiler.values.forms import Value, computed
from dqlang.functions.registry import Builtin


def _count(scope: Scope, node: ast.Expr) -> Value:
    w, result = scope.w, in_any_order(scope, node)
    if not isinstance(result, Flow):
        return computed(w, result.size(), types.INTEGER)
    with w.inside(result.start):
        count = w.variable(py("0"))
    for hole, value in result.exits:
        with w.inside(hole):
            w.add(Increment(count, value.size()))
    return Value.of(count, types.INTEGER)


def _exists(scope: Scope, node: ast.Expr) -> Code:
    return exists(scope.w, in_any_order(scope, node))


def _string(scope: Scope, node: ast.Expr) -> Value:
    value = at_most_one(scope.w, scope.result(node), "argument 1 of fn:string")
    return Value.of(text_or_empty(scope.w, value), types.STRING)


def _own_slice_key(scope: Scope, *arguments: ast.Expr) -> Value | None:
    return None if arguments or scope.slicing is None else slice_key(scope, scope.slicing)


def _test(code: Callable[..., Code]) -> Callable[..., Value]:
    return lambda scope, *arguments: computed(scope.w, code(scope, *arguments), types.BOOLEAN)


_INTRINSICS: dict[str, Callable[..., Result | None]] = {
    "fn:true": _test(lambda _: TRUE),
    "fn:false": _test(lambda _: FALSE),
    "fn:boolean": _test(condition),
    "fn:not": _test(lambda scope, node: py("not ({})", condition(scope, node))),
    "fn:exists": _test(_exists),
    "fn:empty": _test(lambda scope, node: py("not ({})", _exists(scope, node))),
    "fn:count": _count,
    "fn:head": lambda scope, node: first(scope.w, scope.result(node)),
    "fn:data": lambda scope, node: atomized(scope.w, scope.result(node)),
    "fn:string": _string,
    "fn:concat": lambda scope, *operands: scope.result(ast.Concatenation(operands)),
    "fn:contains": in_code_list,
    "fn:position": lambda scope: computed(scope.w, scope.require_focus().position, types.INTEGER),
    "fn:last": lambda scope: computed(scope.w, scope.require_focus().size, types.INTEGER),
    "qs:message": trigger,
    "qs:slicekey": _own_slice_key,
}


def intrinsic(scope: Scope, builtin: Builtin, arguments: Sequence[ast.Expr]) -> Result | None:
    write = _INTRINSICS.get(builtin.name)
    return write(scope, *arguments) if write else None
