"""The trigger as a value. It is parsed only where something looks into it."""

from dqlang.compiler.core.scope import FocusValues, Scope
from dqlang.compiler.paths.extracts import Extract
from dqlang.compiler.python.code import py
from dqlang.compiler.values import types
from dqlang.compiler.values.forms import FormKind, Value, computed, on_demand
from dqlang.xdm.nodes import Document


def trigger(scope: Scope) -> Value | None:
    """Returns `None` in a query, which has no trigger."""
    w = scope.w
    if scope.unit.is_indexed:
        element = py("ev.content")
        return Value.in_forms(
            types.DOCUMENT, {FormKind.ROOT: lambda: element, FormKind.ITEM: lambda: w.call(Document, element)}
        )
    if not scope.unit.is_application:
        return None
    root = on_demand(w, lambda: py("ev.root()"))
    makers = {
        FormKind.MESSAGE: lambda: py("ev.message"),
        FormKind.ROOT: root,
        FormKind.ITEM: lambda: w.call(Document, root()),
    }
    return (Extract if scope.optimize else Value).in_forms(types.DOCUMENT, makers)


def on_trigger(scope: Scope) -> Scope:
    """Returns the scope with the trigger as its context item."""
    message = trigger(scope)
    return scope.focused(FocusValues(message) if message else None)


def slice_key(scope: Scope, slicing: str) -> Value:
    """Returns the trigger's key in the slicing that its rule is for."""
    return computed(scope.w, py("ev.message.keys[{}]", scope.w.constant(slicing)), types.STRING)
