"""Binds a variable of XSLT as late as possible. Saxon evaluates it on first use, and functions rely on that."""

from dataclasses import replace

from dqlang import ast
from dqlang.semantics.scopes import free_variables

_PLAIN_OPERATIONS = (ast.Comparison, ast.Arithmetic, ast.FunctionCall, ast.SequenceExpr, ast.ComputedNode)
"""These evaluate each operand at most once, with their own focus and variables."""


def bound_late(variable: ast.LetClause, body: ast.Expr) -> ast.Expr:
    """`let variable return body`, with the `let` around the smallest part of the body that holds all of its uses."""
    name = variable.variable.name.expanded

    def uses(*parts: ast.Node) -> bool:
        return name in free_variables(*parts)

    if not uses(body):
        return body
    match body:
        case ast.IfExpr([first, *others], otherwise):
            rest = replace(body, branches=tuple(others)) if others else otherwise
            if not uses(first):
                return replace(body, branches=(first,), otherwise=bound_late(variable, rest))
            if not uses(first.condition, rest):
                return replace(body, branches=(replace(first, result=bound_late(variable, first.result)), *others))
            if not uses(first.result, rest):
                return replace(
                    body, branches=(replace(first, condition=bound_late(variable, first.condition)), *others)
                )
        case ast.Logical(_, [first, *others]):
            rest = replace(body, operands=tuple(others)) if len(others) > 1 else others[0]
            if not uses(first):
                return replace(body, operands=(first, bound_late(variable, rest)))
            if not uses(rest):
                return replace(body, operands=(bound_late(variable, first), *others))
        case ast.Flwor([ast.LetClause(inner, value) as clause], result):
            if inner.name.expanded == name or not uses(result):
                return replace(body, clauses=(replace(clause, value=bound_late(variable, value)),))
            if not uses(value) and inner.name.expanded not in free_variables(variable.value):
                return replace(body, result=bound_late(variable, result))
        case _ if isinstance(body, _PLAIN_OPERATIONS) and sum(map(uses, ast.children(body))) == 1:
            return ast.map_children(
                body, lambda part: bound_late(variable, part) if isinstance(part, ast.Expr) else part
            )
    return ast.Flwor((variable,), body, position=variable.position)
