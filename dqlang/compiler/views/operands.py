"""Finds the expressions that cannot fail. They may be evaluated in any order, and equations of them can be solved."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from dqlang import ast
from dqlang.errors import XQueryError
from dqlang.semantics.scopes import VariableKey, free_variables
from dqlang.semantics.tables import ClauseVariable
from dqlang.tables.schema import ColumnType
from dqlang.xdm import arithmetic, casting, comparison
from dqlang.xdm.atomic import ATOMIC_TYPES, Atomic, type_of

Variables = Mapping[VariableKey, ClauseVariable]

EXACT = (ColumnType.INTEGER, ColumnType.DECIMAL)
_NUMBERS = (*EXACT, ColumnType.DOUBLE)
"""From the narrowest to the widest."""
_COLUMN_TYPES = {str(column_type): column_type for column_type in ColumnType}


class Operand(NamedTuple):
    """An operand is an expression over the variables of a clause's atoms."""

    value: ast.Expr
    type: ColumnType | None
    variables: frozenset[VariableKey]
    is_total: bool
    """Whether it cannot fail, short of a number with more digits than any may have."""

    def promotes(self, column_type: ColumnType) -> bool:
        """Whether a column is compared with it as an xs:double, which differs from the column's cells."""
        return self.type is ColumnType.DOUBLE and column_type in EXACT


def total_operand(node: ast.Expr, variables: Variables) -> Operand | None:
    found = _total_type(node, variables)
    return Operand(node, found, frozenset(free_variables(node)), True) if found else None


def variable_of(node: ast.Expr, variables: Variables) -> ClauseVariable | None:
    return variables.get(node.name.expanded) if isinstance(node, ast.VariableRef) else None


def constant_of(node: ast.Expr) -> Atomic | None:
    """The value of a literal, also with a sign or in a constructor function."""
    match node:
        case ast.Literal(value):
            return value
        case ast.Unary("-", ast.Literal(int() | Decimal() | float() as value)):
            return arithmetic.negate(value)
        case ast.FunctionCall(ast.Name(ast.FN, "true" | "false" as name), ()):
            return name == "true"
        case ast.FunctionCall(ast.Name(ast.XS, name), (ast.Literal(value),)) if f"xs:{name}" in _COLUMN_TYPES:
            with suppress(XQueryError):
                return casting.cast(value, ATOMIC_TYPES[name])
    return None


def value_operator(node: ast.Comparison) -> str | None:
    """The value comparison that a comparison of single, typed values amounts to."""
    name = comparison.GENERAL_OPERATORS.get(node.operator, node.operator)
    return name if name in comparison.VALUE_COMPARISONS else None


def solutions(left: ast.Expr, right: ast.Expr, variables: Variables) -> Iterator[tuple[VariableKey, Operand]]:
    """Solves `left eq right` for the variables on its left. Sums are undone only where they are exact."""
    if (variable := variable_of(left, variables)) and (operand := total_operand(right, variables)):
        if variable.name.expanded not in operand.variables:
            yield variable.name.expanded, operand
    elif isinstance(left, ast.Arithmetic) and all(_total_type(side, variables) in EXACT for side in (left, right)):
        first, second = left.left, left.right
        if left.operator == "+":
            yield from solutions(first, ast.Arithmetic("-", right, second), variables)
            yield from solutions(second, ast.Arithmetic("-", right, first), variables)
        elif left.operator == "-":
            yield from solutions(first, ast.Arithmetic("+", right, second), variables)
            yield from solutions(second, ast.Arithmetic("-", first, right), variables)
        elif left.operator == "*":
            for factor, other in ((first, second), (second, first)):
                divisor = constant_of(factor)
                if type(divisor) is int and divisor and _total_type(other, variables) is ColumnType.INTEGER:
                    yield from solutions(other, ast.Arithmetic("idiv", right, factor), variables)


def _total_type(node: ast.Expr, variables: Variables) -> ColumnType | None:
    """The type of an expression that gives at most one value and cannot fail. Otherwise `None`."""
    if (constant := constant_of(node)) is not None:
        return _COLUMN_TYPES.get(str(type_of(constant)))
    match node:
        case ast.VariableRef():
            return variable.type if (variable := variable_of(node, variables)) else None
        case ast.Unary(_, operand):
            return found if (found := _total_type(operand, variables)) in _NUMBERS else None
        case ast.Arithmetic():
            return _arithmetic_type(node, variables)
        case ast.Comparison(_, left, right) if value_operator(node):
            first, second = _total_type(left, variables), _total_type(right, variables)
            is_total = first is not None and (first is second or (first in _NUMBERS and second in _NUMBERS))
        case ast.Logical(_, operands) | ast.FunctionCall(ast.Name(ast.FN, "not"), operands):
            is_total = all(_total_type(operand, variables) is ColumnType.BOOLEAN for operand in operands)
        case ast.FunctionCall(ast.Name(ast.FN, "empty" | "exists"), (operand,)):
            is_total = _total_type(operand, variables) is not None
        case _:
            is_total = False
    return ColumnType.BOOLEAN if is_total else None


def _arithmetic_type(node: ast.Arithmetic, variables: Variables) -> ColumnType | None:
    left, right = _total_type(node.left, variables), _total_type(node.right, variables)
    if left is None or right is None or left not in _NUMBERS or right not in _NUMBERS:
        return None
    widest = max(left, right, key=_NUMBERS.index)
    if node.operator in ("+", "-", "*"):
        return widest
    if widest is ColumnType.DOUBLE or not constant_of(node.right):
        return None
    return {"div": ColumnType.DECIMAL, "idiv": ColumnType.INTEGER}.get(node.operator, widest)
