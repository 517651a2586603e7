"""Compiles the constructors of maps and arrays, and `?`."""

from dqlang import ast
from dqlang.compiler.core.conversions import atomic_sequence, present, single_atomic
from dqlang.compiler.core.scope import Scope, compiles
from dqlang.compiler.python.code import NONE, commas, py
from dqlang.compiler.values import types
from dqlang.compiler.values.forms import Value, computed, sequence
from dqlang.runtime import collections
from dqlang.xdm.items import Array, Map


@compiles(ast.MapConstructor)
def _map(scope: Scope, node: ast.MapConstructor) -> Value:
    w, role = scope.w, "the key of a map"
    pairs = [
        py(
            "({}, {})",
            present(w, single_atomic(scope, entry.key, role), role).code,
            sequence(w, scope.value(entry.value)),
        )
        for entry in node.entries
    ]
    return computed(w, w.call(collections.new_map, py("[{}]", commas(pairs))), types.one(Map))


@compiles(ast.SquareArray)
def _square_array(scope: Scope, node: ast.SquareArray) -> Value:
    w = scope.w
    members = commas(sequence(w, scope.value(member)) for member in node.members)
    return computed(w, w.call(Array, py("[{}]", members)), types.one(Array))


@compiles(ast.CurlyArray)
def _curly_array(scope: Scope, node: ast.CurlyArray) -> Value:
    w = scope.w
    return computed(w, w.call(collections.array_of_items, sequence(w, scope.value(node.content))), types.one(Array))


@compiles(ast.Lookup)
def _lookup(scope: Scope, node: ast.Lookup) -> Value:
    w = scope.w
    base = scope.value(node.base) if node.base else scope.require_focus().item
    keys = sequence(w, atomic_sequence(scope, node.key)) if node.key else NONE
    return computed(w, w.call(collections.look_up, sequence(w, base), keys), types.ANYTHING)
