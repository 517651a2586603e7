"""Spares a loop from computing the same costly value in every round, as in `$line[price > avg(/order/line/price)]`."""

from collections.abc import Callable

from dqlang import ast
from dqlang.compiler.core.scope import FocusValues, Scope
from dqlang.compiler.history.nodes import Project
from dqlang.compiler.python.code import EV, py
from dqlang.compiler.python.statements import Return
from dqlang.compiler.values import types
from dqlang.compiler.values.forms import ITEM, TEXT, Value, computed, untyped
from dqlang.functions.traits import FocusUse
from dqlang.runtime.variables import remembered
from dqlang.semantics.scopes import focus_use
from dqlang.xdm.atomic import Untyped
from dqlang.xdm.nodes import Element


def computed_once(scope: Scope, node: ast.Expr, compile_atomic: Callable[[Scope], Value]) -> Value:
    """Compiles an atomic expression. A loop computes it again only if something that it uses has changed."""
    w = scope.w
    if not (scope.optimize and w.is_in_loop) or (used := focus_use(node)) & ~FocusUse.ROOT:
        return compile_atomic(scope)
    if used:
        item = scope.focus and scope.focus.item
        if item and item.type.is_only(Element):  # All elements of a tree have the same `/`.
            scope = scope.focused(FocusValues(computed(w, py("{}.getroottree().getroot()", item.code), types.ELEMENT)))
    with w.function() as function:
        value = compile_atomic(scope)
        is_text = value.type.is_only(Untyped) and value.offers(TEXT)
        w.add(Return(value.form(TEXT if is_text else ITEM)))
    result = w.let(w.call(remembered, EV, function.name, *function.captured))
    return untyped(w, lambda: result, value.type) if is_text else Value.of(result, value.type)


def is_long_path(node: ast.Expr) -> bool:
    return isinstance(node, Project) or (isinstance(node, ast.Path) and isinstance(node.left, ast.Path))
