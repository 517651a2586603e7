"""Compiles the relations that follow a history, and finds the look-ups that rules make with `qs:rows`."""

from collections.abc import Iterator

from dqlang import ast
from dqlang.compiler.core.conversions import present, single_atomic
from dqlang.compiler.core.scope import Scope
from dqlang.compiler.paths.predicates import focused_loop
from dqlang.compiler.python.code import EV, Code, commas, py
from dqlang.compiler.python.statements import Assign, Except, If, Raise, Try
from dqlang.compiler.values.flows import append
from dqlang.compiler.values.forms import TEXT, spelled
from dqlang.errors import XQueryError
from dqlang.functions.traits import FocusUse
from dqlang.runtime.relations import longest_place, row_error, row_too_long
from dqlang.semantics.effects import builtin_use
from dqlang.semantics.model import SemanticModel
from dqlang.semantics.scopes import focus_use
from dqlang.tables.cells import column_converter
from dqlang.tables.schema import MAX_ROW_CHARACTERS, Column
from dqlang.xdm.atomic import Untyped

TableLookup = tuple[str, tuple[int, ...]]
"""A table, and the places of the columns by which it is looked up, in ascending order."""


def relation_rows(scope: Scope, relation: ast.RelationDecl) -> Code:
    """Writes the code that gives the rows and the errors of the message that is the scope's context item."""
    w = scope.w
    rows, errors = w.variable(py("[]")), w.variable(py("[]"))
    if relation.each is None:
        _add_row(scope, relation, rows, errors)
    else:
        used = FocusUse.NONE
        for column in relation.columns:
            used |= focus_use(column)
        loop, inner = focused_loop(scope, scope.result(relation.each), used)
        with w.inside(loop.hole):
            _add_row(inner, relation, rows, errors)
    return py("({}, {})", rows, errors)


def _add_row(scope: Scope, relation: ast.RelationDecl, rows: Code, errors: Code) -> None:
    w, columns = scope.w, scope.unit.model.tables.tables[relation.name].columns
    places = [w.constant(f"the column {column.name} of {relation.name}") for column in columns]
    place, error, cells = w.variable(places[0]), w.local(), []
    with w.block(Try()):
        for column, node, own_place in zip(columns, relation.columns, places, strict=True):
            assert node.value, "the checks refuse a column without a value"
            with w.at(node.position):
                w.add(Assign(place, own_place))
                cells.append(_cell(scope, node.value, column))
        row = w.let(py("({},)", commas(cells)))
        with w.block(If(py("sum(map(len, {})) > {}", row, MAX_ROW_CHARACTERS))):
            w.add(Assign(place, w.call(longest_place, row, py("({},)", commas(places)))))
            w.add(Raise(w.call(row_too_long)))
        append(w, rows, row)
    with w.block(Except(w.helper(XQueryError), error)):
        append(w, errors, w.call(row_error, EV, error, place))


def _cell(scope: Scope, node: ast.Expr, column: Column) -> Code:
    """Text goes from the message into its cell without becoming a typed value first."""
    w, value = scope.w, single_atomic(scope, node, "its value")
    if not column.is_optional:
        value = present(w, value, "its value")
    item = spelled(w, value, TEXT) if value.type.is_only(Untyped) else value.code
    return w.let(w.call(column_converter(column).from_atomic, item))


def static_lookups(model: SemanticModel) -> list[TableLookup]:
    """The look-ups whose table and columns are literals. The engine keeps an index for each."""
    return list(dict.fromkeys(_lookups(model))) if model.tables.tables else []


def _lookups(model: SemanticModel) -> Iterator[TableLookup]:
    for declaration in model.symbols.declarations:
        for node, _ in model.symbols.references(declaration):
            if not (ast.is_call(node, ast.QS, "rows", arity=2) and (use := builtin_use(node))):
                continue
            table, where = model.tables.tables.get(use.table or ""), node.arguments[1]
            if table and isinstance(where, ast.MapConstructor) and where.entries:
                keys = [entry.key for entry in where.entries]
                places = [place for place, column in enumerate(table.columns) if ast.Literal(column.name) in keys]
                if len(places) == len(keys):
                    yield table.name, tuple(places)
