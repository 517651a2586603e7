"""Compiles references to variables, the values of global variables, and the context item of a query."""

from dqlang import ast
from dqlang.compiler.calls.definitions import defined
from dqlang.compiler.core.conversions import checked
from dqlang.compiler.core.scope import FocusValues, Scope, compiles
from dqlang.compiler.core.unit import CompiledDefinition, Global, Unit
from dqlang.compiler.python.code import EV, NONE
from dqlang.compiler.python.statements import Raise
from dqlang.compiler.values import types
from dqlang.compiler.values.forms import Value, computed
from dqlang.runtime import failures, variables
from dqlang.semantics.declared_types import item_type, sequence_type
from dqlang.semantics.scopes import focus_use
from dqlang.xdm.sequence_types import ANY_ITEM, ValueType


@compiles(ast.VariableRef)
def _variable(scope: Scope, node: ast.VariableRef) -> Value:
    key = node.name.expanded
    return scope.variables.get(key) or _global_value(scope.unit, scope.unit.model.symbols.variables[key])


def with_initial_focus(scope: Scope, node: ast.Expr) -> Scope:
    """Returns the scope for a query's body or for the value of one of its variables."""
    declaration = scope.unit.context_item
    is_used = declaration and focus_use(node)
    return scope.focused(FocusValues(_global_value(scope.unit, declaration))) if declaration and is_used else scope


def variable_definition(unit: Unit, declaration: Global) -> CompiledDefinition:
    declared = types.of_declared(_declared_type(declaration))
    return defined(unit, declaration, declaration.position, (), declared, lambda _: _initial_value(unit, declaration))


def _global_value(unit: Unit, declaration: Global) -> Value:
    """A variable is computed when it is first read: once for all rules if it is constant, else once for each."""
    w, definition = unit.writer, variable_definition(unit, declaration)
    cell = unit.cells.setdefault(id(declaration), variables.Cell(_role(declaration)))
    read = cell.constant if unit.model.effects.of(declaration).is_constant else cell.of_this_rule
    return computed(w, w.call(read, EV, definition.name), definition.type)


def _initial_value(unit: Unit, declaration: Global) -> Value:
    w, role, wanted = unit.writer, _role(declaration), _declared_type(declaration)
    is_variable = isinstance(declaration, ast.VariableDecl)
    scope = Scope(unit, unit.prolog(declaration))
    if declaration.external and (given := unit.externals(declaration)) is not None:
        settings = map(w.constant, (given, scope.prolog.static.conversion_target(wanted), role))
        return checked(w, computed(w, w.call(variables.external, *settings), types.ANYTHING), wanted, role)
    value = unit.history.variable(declaration) if isinstance(declaration, ast.VariableDecl) else declaration.value
    if value is None:
        w.add(Raise(w.call(failures.not_given, w.constant(role))))
        return Value.of(NONE, types.of_declared(wanted))
    return checked(w, (with_initial_focus(scope, value) if is_variable else scope).value(value), wanted, role)


def _role(declaration: Global) -> str:
    return f"the variable ${declaration.name}" if isinstance(declaration, ast.VariableDecl) else "the context item"


def _declared_type(declaration: Global) -> ValueType:
    if isinstance(declaration, ast.VariableDecl):
        return sequence_type(declaration.type)
    return ValueType(item_type(declaration.type) if declaration.type else ANY_ITEM)
