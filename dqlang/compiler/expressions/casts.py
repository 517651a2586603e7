"""Compiles `instance of`, `treat as`, `cast as` and `castable as`."""

from dqlang import ast
from dqlang.compiler.core.conversions import atomic_sequence, checked, present, single_atomic, strict
from dqlang.compiler.core.scope import Scope, compiles
from dqlang.compiler.python.code import Code, py
from dqlang.compiler.values import types
from dqlang.compiler.values.forms import TEXT, Value, computed, sequence, spelled
from dqlang.compiler.values.types import Type
from dqlang.runtime import casts
from dqlang.semantics.declared_types import cast_type, sequence_type
from dqlang.xdm import casting
from dqlang.xdm.atomic import EXACT_NUMERIC, QName, SimpleType, Untyped

_FROM_TEXT = {"decimal": casting.parse_decimal, "integer": casting.parse_integer, "double": casting.parse_double}


@compiles(ast.InstanceOf)
def _instance_of(scope: Scope, node: ast.InstanceOf) -> Value:
    w = scope.w
    test = py("{}.matches({})", w.constant(sequence_type(node.type)), sequence(w, scope.value(node.operand)))
    return computed(w, test, types.BOOLEAN)


@compiles(ast.Treat)
def _treat(scope: Scope, node: ast.Treat) -> Value:
    return checked(scope.w, scope.value(node.operand), sequence_type(node.type), "the operand of treat", "XPDY0050")


@compiles(ast.Cast)
def _cast(scope: Scope, node: ast.Cast) -> Value:
    w, role = scope.w, f"the value that is cast to {node.type_name}"
    target, is_list = cast_type(node.type_name)
    target = scope.prolog.static.cast_target(target)
    if scope.optimize and isinstance(node.operand, ast.Literal) and not is_list:
        with scope.evaluating_early(node.operand):
            constant = casting.cast(node.operand.value, target, scope.namespaces)
            return Value.of(w.constant(constant), types.one(constant.__class__))
    operand = single_atomic(scope, node.operand, role)
    if not node.optional:
        operand = present(w, operand, role)
    if is_list:
        return computed(w, w.call(casts.to_list, operand.code, w.constant(target)), types.many(target.classes))
    type = types.one(target.value_class) if target.value_class else Type(frozenset(target.classes) or types.ITEMS)
    return strict(w, [operand], lambda value: computed(w, _cast_code(scope, value, target), type))


def _cast_code(scope: Scope, value: Value, target: SimpleType) -> Code:
    w = scope.w
    if target.value_class is QName:
        return w.call(casting.to_qname, value.code, w.constant(scope.namespaces))
    if target is EXACT_NUMERIC or not (scope.optimize and value.type.is_only(Untyped, str)):
        return w.call(casting.caster(target), value.code)
    text = spelled(w, value, TEXT)
    return text if target.value_class is str else w.call(_FROM_TEXT.get(target.name) or casting.caster(target), text)


@compiles(ast.Castable)
def _castable(scope: Scope, node: ast.Castable) -> Value:
    w = scope.w
    settings = map(w.constant, (*cast_type(node.type_name), node.optional, scope.namespaces))
    return computed(
        w, w.call(casts.castable, sequence(w, atomic_sequence(scope, node.operand)), *settings), types.BOOLEAN
    )
