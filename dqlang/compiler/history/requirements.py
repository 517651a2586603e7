"""Recognizes the `require` conditions that keep a fixed number of messages."""

from dqlang import ast

_FIRST_TRUE_ABOVE = {"eq": 0, "=": 0, "ge": 0, ">=": 0, "gt": 1, ">": 1}


def required_count(condition: ast.Expr) -> int | None:
    """Returns N for `count(qs:history()) eq N` and its like."""
    match condition:
        case ast.Comparison(operator, ast.FunctionCall(_, (counted,)) as call, ast.Literal(int(number))):
            is_size = ast.is_call(call, ast.FN, "count") and ast.is_call(counted, ast.QS, "history", arity=0)
            if is_size and operator in _FIRST_TRUE_ABOVE:
                return number + _FIRST_TRUE_ABOVE[operator] or None
    return None
