"""Binds a variable of XSLT as late as possible. Saxon evaluates it on first use, and functions rely on that."""

from dataclasses import replace

from dqlang import ast
from dqlang.semantics.scopes import VariableKey

_PLAIN_OPERATIONS = (ast.Comparison, ast.Arithmetic, ast.FunctionCall, ast.SequenceExpr, ast.ComputedNode)
"""These evaluate each operand at most once, with their own focus and variables."""
_MAX_LEVELS = 40
"""How far a variable moves into its scope, which keeps the cost for each variable bounded."""


class LateBinder:
    """A late binder puts a `let` around the smallest part of an expression that holds all uses of its variable."""

    def __init__(self) -> None:
        self._mentioned: dict[int, tuple[ast.Node, frozenset[VariableKey]]] = {}
        """By the identity of a node, which is held so that no other node can take it."""

    def bound(self, let: ast.LetClause, body: ast.Expr, levels: int = _MAX_LEVELS) -> ast.Expr:
        """An expression that gives the same as `let … return body`."""
        if let.variable.name.expanded not in self._variables(body):
            return body
        moved = self._inside(let, body, levels - 1) if levels else None
        return moved or ast.Flwor((let,), body, position=let.position)

    def _inside(self, let: ast.LetClause, body: ast.Expr, levels: int) -> ast.Expr | None:
        name = let.variable.name.expanded

        def uses(*parts: ast.Node) -> bool:
            return any(name in self._variables(part) for part in parts)

        def bound(part: ast.Expr) -> ast.Expr:
            return self.bound(let, part, levels)

        match body:
            case ast.IfExpr([first, *others], otherwise):
                if not uses(first):
                    rest = replace(body, branches=tuple(others)) if others else otherwise
                    return replace(body, branches=(first,), otherwise=bound(rest))
                if uses(first.condition) != uses(first.result) and not uses(*others, otherwise):
                    branch = replace(first, condition=bound(first.condition), result=bound(first.result))
                    return replace(body, branches=(branch, *others))
            case ast.Logical(_, operands):
                places = [place for place, operand in enumerate(operands) if uses(operand)]
                before, used, after = (
                    operands[: places[0]],
                    operands[places[0] : places[-1] + 1],
                    operands[places[-1] + 1 :],
                )
                if before or after:
                    middle = replace(body, operands=used) if len(used) > 1 else used[0]
                    return replace(body, operands=(*before, bound(middle), *after))
            case ast.Flwor([ast.LetClause(inner, value) as clause], result):
                if inner.name.expanded == name or not uses(result):
                    return replace(body, clauses=(replace(clause, value=bound(value)),))
                if not uses(value) and inner.name.expanded not in self._variables(let.value):
                    return replace(body, result=bound(result))
            case _ if isinstance(body, _PLAIN_OPERATIONS) and sum(map(uses, ast.children(body))) == 1:
                return ast.map_children(body, lambda part: bound(part) if isinstance(part, ast.Expr) else part)
        return None

    def _variables(self, node: ast.Node) -> frozenset[VariableKey]:
        """The variables that a tree refers to, including those that it binds itself."""
        if isinstance(node, ast.VariableRef):
            return frozenset([node.name.expanded])
        if id(node) not in self._mentioned:
            self._mentioned[id(node)] = node, frozenset[VariableKey]().union(*map(self._variables, ast.children(node)))
        return self._mentioned[id(node)][1]
