"""Compiles conditions that can be decided on cells, which sort as their values do."""

from collections.abc import Mapping
from typing import LiteralString

from dqlang import ast
from dqlang.compiler.python.code import Code, joined, py
from dqlang.compiler.python.writer import Writer
from dqlang.compiler.views.operands import EXACT, Variables, constant_of, total_operand, value_operator, variable_of
from dqlang.semantics.scopes import VariableKey
from dqlang.semantics.tables import ClauseVariable
from dqlang.tables.cells import EMPTY, NAN
from dqlang.tables.keys import NO_CELL, cell_type, key_maker
from dqlang.tables.schema import ColumnType

Cells = Mapping[VariableKey, Code]

_MAX_NESTING = 50
"""Python's parser takes at most 200 nested parentheses."""
_PYTHON: dict[str, LiteralString] = {
    "eq": "{} == {}",
    "ne": "{} != {}",
    "lt": "{} < {}",
    "le": "{} <= {}",
    "gt": "{} > {}",
    "ge": "{} >= {}",
}


def can_join(w: Writer, cell: Code, column_type: ColumnType, is_optional: bool) -> list[Code]:
    """The tests, if any, that a cell is neither empty nor NaN."""
    if column_type is ColumnType.DOUBLE:
        return [py("{} > {}", cell, w.constant(NAN))]
    return [py("{} != {}", cell, w.constant(EMPTY))] if is_optional else []


def cell_test(w: Writer, node: ast.Expr, variables: Variables, cells: Cells) -> Code | None:
    """Returns `None` if the condition needs values."""

    def test_of(node: ast.Expr, depth: int) -> Code | None:
        match node:
            case _ if depth > _MAX_NESTING:
                return None
            case ast.Comparison():
                return _comparison(w, node, variables, cells)
            case ast.Logical(operator, operands):
                tests = [test for operand in operands if (test := test_of(operand, depth + 1))]
                combined = joined(" and ", tests) if operator == "and" else joined(" or ", tests)
                return py("({})", combined) if len(tests) == len(operands) else None
            case ast.FunctionCall(ast.Name(ast.FN, "not"), (operand,)):
                return (test := test_of(operand, depth + 1)) and py("not ({})", test)
            case ast.FunctionCall(ast.Name(ast.FN, "empty" | "exists" as name), (operand,)):
                if variable := variable_of(operand, variables):
                    template = _PYTHON["eq" if name == "empty" else "ne"]
                    return py(template, cells[variable.name.expanded], w.constant(EMPTY))
        if (variable := variable_of(node, variables)) and variable.type is ColumnType.BOOLEAN:
            return py('{} == "true"', cells[variable.name.expanded])
        return None

    return test_of(node, 0)


def _comparison(w: Writer, node: ast.Comparison, variables: Variables, cells: Cells) -> Code | None:
    operator, sides = value_operator(node), (node.left, node.right)
    compared = [variable for side in sides if (variable := variable_of(side, variables))]
    if not (operator and compared and total_operand(node, variables)):
        return None
    common = cell_type(compared[0].type)
    if common is ColumnType.DOUBLE and operator == "ne":
        return None
    left, right = (_cell(w, side, variable_of(side, variables), common, cells) for side in sides)
    if not (left and right):
        return None
    present = (can_join(w, cells[each.name.expanded], each.type, each.is_optional) for each in compared)
    return joined(" and ", [py(_PYTHON[operator], left, right), *(test for tests in present for test in tests)])


def _cell(w: Writer, node: ast.Expr, variable: ClauseVariable | None, common: ColumnType, cells: Cells) -> Code | None:
    if variable:
        return cells[variable.name.expanded] if cell_type(variable.type) is common else None
    value = constant_of(node)
    if value is None or (isinstance(value, float) and common in EXACT):
        return None
    return None if (cell := key_maker(common)(value)) == NO_CELL else w.constant(cell)
