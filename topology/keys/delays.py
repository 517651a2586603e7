"""Finds how long a timer waits at least."""

from dqlang import ast
from dqlang.ast import is_call
from dqlang.errors import XQueryError
from dqlang.semantics.symbols import SymbolTable
from dqlang.xdm.temporal import DayTimeDuration, as_seconds


def least_seconds(delay: ast.Expr | None, symbols: SymbolTable) -> float:
    """A lower bound for the term of a `with delay value`. It is zero if a message or an external variable decides."""
    match delay:
        case ast.Literal(str(text)):
            return _seconds(text)
        case ast.Cast(operand):
            return least_seconds(operand, symbols)
        case ast.FunctionCall(_, (ast.SequenceExpr(items),)) if is_call(delay, ast.FN, "max"):
            return max((least_seconds(item, symbols) for item in items), default=0)
        case ast.FunctionCall(_, (operand,)) if _only_converts(delay):
            return least_seconds(operand, symbols)
        case ast.IfExpr(branches, otherwise):
            return min(least_seconds(result, symbols) for result in (otherwise, *(each.result for each in branches)))
        case ast.VariableRef(name):
            match symbols.variables.get(name.expanded):
                case ast.VariableDecl(external=False, value=ast.Expr() as value) if not symbols.definitions(value):
                    return least_seconds(value, symbols)
    return 0


def _only_converts(call: ast.Expr) -> bool:
    return is_call(call, ast.XS, "dayTimeDuration", "duration") or is_call(call, ast.FN, "string")


def _seconds(text: str) -> float:
    try:
        return float(as_seconds(DayTimeDuration.parse(text.strip()).nanoseconds))
    except (ValueError, XQueryError):
        return 0
