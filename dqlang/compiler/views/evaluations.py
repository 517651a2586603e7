"""Writes the functions that evaluate a clause's expressions. Each takes cells, and decodes only those that it needs.

Such a function never raises the error of a match. It returns it, since the rows may yet turn out to be no match.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from dqlang import ast
from dqlang.compiler.core.conversions import checked, condition, single_atomic
from dqlang.compiler.core.scope import Scope
from dqlang.compiler.python.code import NONE, Code, Identifier, called, commas, joined, py
from dqlang.compiler.python.statements import Evaluate, Except, Finally, Increment, Return, Try
from dqlang.compiler.python.writer import Writer
from dqlang.compiler.values import types
from dqlang.compiler.values.forms import FormKind, Value, on_demand
from dqlang.compiler.views.bodies import JoinBody
from dqlang.compiler.views.cell_tests import Cells, cell_test
from dqlang.compiler.views.operands import EXACT, Operand, Variables, constant_of, variable_of
from dqlang.errors import XQueryError
from dqlang.semantics.declared_types import sequence_type
from dqlang.semantics.scopes import VariableKey, free_variables
from dqlang.semantics.tables import ClauseVariable
from dqlang.tables.cells import converter
from dqlang.tables.keys import cell_maker, cell_type, key_maker, total_key
from dqlang.tables.schema import MAX_ROW_CHARACTERS, Column, ColumnType
from dqlang.views import steps
from dqlang.xdm.atomic import ATOMIC_TYPES

_TICKS = py("ev.budget.ticks")
_UNBOUNDED = (ColumnType.STRING, *EXACT)
"""The types whose cells have no fixed length."""


class Output(NamedTuple):
    """An output is a cell that each match gives: that of a column, or the value for an aggregate."""

    value: ast.Expr
    column: Column

    def copied(self, variables: Variables) -> ClauseVariable | None:
        """The variable that is its value, if the column can hold the variable's cell as it is."""
        variable, column = variable_of(self.value, variables), self.column
        fits = variable and column.type in (variable.type, cell_type(variable.type))
        return variable if variable and fits and (column.is_optional or not variable.is_optional) else None


class _Function(NamedTuple):
    name: Identifier
    parameters: tuple[VariableKey, ...]

    def call(self, cells: Cells) -> Code:
        return called(self.name, py("ev"), *(cells[key] for key in self.parameters))


def row_of(cells: Sequence[Code]) -> Code:
    return py("({},)", commas(cells)) if cells else py("()")


class ClauseEvaluations:
    """The clause evaluations are shared by all delta rules of a clause. Each is written when it is first needed."""

    def __init__(self, scope: Scope, body: JoinBody, outputs: Sequence[Output], may_be_too_large: bool) -> None:
        self._scope = scope
        self._w = scope.w
        self._body = body
        self._outputs = outputs
        self._may_be_too_large = may_be_too_large
        self._functions: dict[object, _Function] = {}

    def test(self, guard: Operand, cells: Cells) -> Code | None:
        """The code for a guard, if it needs no values."""
        return cell_test(self._w, guard.value, self._body.variables, cells)

    def truth(self, guard: Operand, cells: Cells) -> Code:
        """Gives a `bool` or an error."""

        def write(scope: Scope, _: Cells) -> Code:
            return condition(scope, guard.value)

        return self._function(id(guard.value), [guard.value], write, is_total=True).call(cells)

    def key(self, operand: Operand, column_type: ColumnType, cells: Cells) -> Code:
        """Gives the cell that equals the operand, or `NO_CELL`, or an error if the operand is not total."""
        target = ColumnType.DOUBLE if operand.promotes(column_type) else cell_type(column_type)
        if operand.is_total and (constant := constant_of(operand.value)) is not None:
            return self._w.constant(key_maker(target)(constant))

        def write(scope: Scope, _: Cells) -> Code:
            return scope.w.call(key_maker(target), single_atomic(scope, operand.value, "an argument of an atom").code)

        function = self._function((id(operand.value), target), [operand.value], write, operand.is_total)
        return self._w.call(total_key, function.call(cells)) if operand.is_total else function.call(cells)

    def copied_row(self, cells: Cells) -> list[Code] | None:
        """The cells that a match gives, if they need no evaluation."""
        copies = [cell for each in self._outputs if (cell := _copy(self._w, each, self._body.variables, cells))]
        return copies if len(copies) == len(self._outputs) and not self._body.conditions else None

    def row(self, cells: Cells) -> Code:
        """Gives the cells of a whole match, or `None` if a condition is false, or an error."""
        nodes = [*self._body.conditions, *(output.value for output in self._outputs)]
        return self._function("row", nodes, self._write_row, is_total=False).call(cells)

    def is_too_large(self, row: Sequence[Code]) -> Code | None:
        if not self._may_be_too_large:
            return None
        sized = zip(row, self._outputs, strict=True)
        sizes = [py("len({})", cell) for cell, output in sized if output.column.type in _UNBOUNDED]
        return py("{} > {}", joined(" + ", sizes), MAX_ROW_CHARACTERS) if sizes else None

    def _write_row(self, scope: Scope, cells: Cells) -> Code:
        w, variables = self._w, self._body.variables
        for clause in self._body.conditions:
            with w.at(clause.position or w.position):
                if isinstance(clause, ast.WhereClause):
                    test = cell_test(w, clause.condition, variables, cells)
                    w.add_if(py("not ({})", test or condition(scope, clause.condition)), Return(NONE))
                    continue
                value, variable = scope.value(clause.value), clause.variable
                if variable.type:
                    value = checked(w, value, sequence_type(variable.type), f"the variable ${variable.name}")
                scope = scope.binding(variable.name, value)
        row = [_copy(w, output, variables, cells) or _computed_cell(scope, output) for output in self._outputs]
        if is_too_large := self.is_too_large(row):
            w.fail_if(is_too_large, steps.row_too_large, NONE)
        return row_of(row)

    def _function(
        self, key: object, nodes: Sequence[ast.Node], write: Callable[[Scope, Cells], Code], is_total: bool
    ) -> _Function:
        if key not in self._functions:
            w, variables = self._w, self._body.variables
            parameters = tuple(sorted(variables.keys() & free_variables(*nodes)))
            with w.function(len(parameters)) as function, _guarded(w, is_total):
                cells = dict(zip(parameters, function.parameters, strict=True))
                values = {name: _decoded(w, variables[name], cell) for name, cell in cells.items()}
                w.add(Return(write(replace(self._scope, variables=values), cells)))
            self._functions[key] = _Function(function.name, parameters)
        return self._functions[key]


@contextmanager
def _guarded(w: Writer, is_total: bool) -> Iterator[None]:
    """Returns the errors of the statements inside, and times them unless they are sure to end."""
    if not is_total:
        w.add(Increment(_TICKS, 1))
    with w.block(Try()):
        yield
    with w.block(Except(w.constant(steps.MATCH_FAILURES), error := w.local())):
        w.add(Return(py("ev.caught({})", error)))
    if not is_total:
        with w.block(Finally()):
            w.add(Increment(_TICKS, 1))


def _decoded(w: Writer, variable: ClauseVariable, cell: Code) -> Value:
    value_class = ATOMIC_TYPES[variable.type.removeprefix("xs:")].value_class
    assert value_class, "each column type has one class"
    decode = converter(variable.type, variable.is_optional).to_atomic
    code = on_demand(w, lambda: w.call(decode, cell))
    return Value.in_forms(types.Type(frozenset([value_class]), variable.is_optional), {FormKind.ITEM: code})


def _copy(w: Writer, output: Output, variables: Variables, cells: Cells) -> Code | None:
    """The cell of an output that needs no evaluation."""
    if variable := output.copied(variables):
        return cells[variable.name.expanded]
    if (constant := constant_of(output.value)) is not None:
        with suppress(XQueryError):
            return w.constant(cell_maker(output.column.type, is_optional=False)(constant))
    return None


def _computed_cell(scope: Scope, output: Output) -> Code:
    w, column = scope.w, output.column
    with w.at(output.value.position or w.position):
        value = single_atomic(scope, output.value, f"the value of the column {column.name}")
        if value.type.optional and not column.is_optional:
            w.fail_if(py("{} is None", value.witness), steps.no_value, w.constant(column.name))
        cell = w.let(w.call(cell_maker(column.type, column.is_optional), value.code))
    if column.type in EXACT:
        w.add_if(py("len({}) > {}", cell, steps.ROW_UNIT), Evaluate(py("ev.charge_number({})", cell)))
    return cell
