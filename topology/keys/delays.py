"""Finds how long a timer waits at least."""

from elementpath.datatypes import DayTimeDuration

from dqlang import ast
from topology.keys.terms import is_call
from topology.model.reach import Reach


def least_seconds(delay: ast.Expr | None, reach: Reach) -> float:
    """Of the term of a `with delay value`. Whatever a message or an external variable decides may be zero."""
    match delay:
        case ast.Literal(str(text)):
            return _seconds(text)
        case ast.Cast(operand):
            return least_seconds(operand, reach)
        case ast.FunctionCall(_, (ast.SequenceExpr(items),)) if is_call(delay, ast.FN, "max"):
            return max((least_seconds(item, reach) for item in items), default=0)
        case ast.FunctionCall(_, (operand,)) if _only_converts(delay):
            return least_seconds(operand, reach)
        case ast.IfExpr(branches, otherwise):
            return min(least_seconds(result, reach) for result in (otherwise, *(each.result for each in branches)))
        case ast.VariableRef():
            match reach.definitions(delay):
                case [ast.VariableDecl(external=False, value=value)] if not value or not reach.definitions(value):
                    return least_seconds(value, reach)
    return 0


def _only_converts(call: ast.Expr) -> bool:
    return is_call(call, ast.XS, "dayTimeDuration", "duration") or is_call(call, ast.FN, "string")


def _seconds(text: str) -> float:
    try:
        return float(DayTimeDuration.fromstring(text.strip()).seconds)
    except (ValueError, OverflowError):
        return 0
