"""Compiles the parts that summaries and indexes of the history are made from, and gives each its stored identity.

The identity is a digest of the canonical form of the part and of all that it depends on, so positions have no say in
it. Equal parts in two places share their stored state. Each place has code of its own all the same, and a rule updates
the state with its own code, so that an error names a line of the rule that has asked.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from dqlang import ast
from dqlang.compiler.core.conversions import atomic_sequence
from dqlang.compiler.core.scope import Scope
from dqlang.compiler.core.unit import CompiledPart, ProjectionColumns, Unit
from dqlang.compiler.history.nodes import PartExpr
from dqlang.compiler.messages.trigger import on_trigger
from dqlang.compiler.python.code import Code, commas, py
from dqlang.compiler.python.statements import Return
from dqlang.compiler.python.writer import Writer
from dqlang.compiler.values import types
from dqlang.compiler.values.forms import TEXT, Form, Value, as_sequence, computed, sequence, spelled
from dqlang.compiler.values.types import Type
from dqlang.runtime.summaries import Derived, Projection
from dqlang.semantics import canonical
from dqlang.serialization.methods import serialize
from dqlang.serialization.parameters import Parameters
from dqlang.xdm.items import Array, Item, Map, type_name
from dqlang.xdm.markup import escape_text

_Derived = TypeVar("_Derived", bound=Derived)
_REVISION = 3
"""Raise it when an unchanged expression gives another part, so that no stored summary or index is reused."""


def with_count(scope: Scope, derived: _Derived, part: PartExpr) -> _Derived:
    """Returns the summary for this place, whose code gives the number of the part's items."""
    count = ast.FunctionCall(ast.Name(ast.FN, "count"), (part.expression,), position=part.expression.position)
    return _compiled(scope, derived, count, lambda inner: inner.value(count))[0]


def with_values(scope: Scope, derived: _Derived, part: PartExpr) -> tuple[_Derived, Type]:
    """Returns the summary or the index for this place, whose code gives the atomized part, and the values' type."""

    def values(inner: Scope) -> Value:
        atomized = atomic_sequence(inner, part.expression)
        return computed(scope.w, sequence(scope.w, atomized), replace(atomized.type, optional=True, many=True))

    return _compiled(scope, derived, part.expression, values)


def column(unit: Unit, name: str, steps: PartExpr, form: Form | None) -> tuple[Projection, int]:
    """Returns a projection and the index of a column in it. Without a form, that holds texts as one escaped string."""
    found = unit.projections.setdefault(name, ProjectionColumns(Projection(name)))
    if (steps.expression, form) not in found.columns:
        found.columns.append((steps.expression, form))
    return found.projection, found.columns.index((steps.expression, form))


def compile_projections(unit: Unit) -> None:
    """Writes the function of each projection, once all its columns are known."""
    w = unit.writer
    for name, found in unit.projections.items():
        with w.function() as function:
            scope = on_trigger(Scope(unit, unit.prolog(unit.model.symbols.roots[0])))  # No setting affects plain steps.
            cells = [w.let(_cell(w, scope.value(path), form)) for path, form in found.columns]
            w.add(Return(py("({},)", commas(cells))))
        projection = found.projection
        projection.empty = tuple(() if form else "" for _, form in found.columns)
        projection.digest = _digest(
            projection, [(path, form and (form.kind.name, form.scope)) for path, form in found.columns]
        )
        unit.parts[name] = CompiledPart(projection, function.name, types.EMPTY)


def _cell(w: Writer, value: Value, form: Form | None) -> Code:
    pieces = as_sequence(w, spelled(w, value, form or TEXT), value.type)
    return py("tuple({})", pieces) if form else w.call(escape_text, py('"".join({})', pieces))


def _compiled(
    scope: Scope, derived: _Derived, expression: ast.Expr, write: Callable[[Scope], Value]
) -> tuple[_Derived, Type]:
    unit = scope.unit
    derived.digest = _digest(derived, _dependencies(scope, expression))
    place = derived.digest, *(node.position for node in ast.walk(expression))
    if place not in unit.parts:
        with scope.w.function() as function:
            value = write(on_trigger(Scope(unit, scope.prolog, enclosing=scope.enclosing)))
            scope.w.add(Return(value.code))
        unit.parts[place] = CompiledPart(derived, function.name, value.type)
    found = unit.parts[place]
    assert isinstance(found.derived, type(derived))
    return found.derived, found.type


def _dependencies(scope: Scope, expression: ast.Expr) -> object:
    """Returns, for a digest, the source and the configuration that an expression's value depends on."""
    symbols = scope.unit.model.symbols
    variables = (found for found in symbols.definitions(expression) if isinstance(found, ast.VariableDecl))
    given = {found.name.expanded: scope.unit.externals(found) for found in variables if found.external}
    configuration = {name: None if items is None else list(map(_described, items)) for name, items in given.items()}
    return canonical.closure(symbols, expression, scope.prolog.module), scope.enclosing, configuration


def _described(item: Item) -> object:
    """Returns an external value as plain data."""
    match item:
        case Map():
            return "map", [(_described(key), list(map(_described, value))) for key, value in item.entries.values()]
        case Array():
            return "array", [list(map(_described, member)) for member in item.members]
    return type_name(item), serialize([item], Parameters(method="adaptive"))


def _digest(derived: Derived, dependencies: object) -> int:
    """Returns 56 bits, which MessagePack stores in nine bytes."""
    return int(canonical.digest(_REVISION, derived.identity, dependencies)[:14], 16)
