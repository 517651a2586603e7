"""The part of an application's source that decides which keys its messages have."""

from collections.abc import Iterator
from typing import NamedTuple

from dqlang import ast
from dqlang.printer import print_expression
from topology.model.application import Application
from topology.model.reach import Reach


class KeyExpression(NamedTuple):
    """The `value` that a slicing or a route gives one queue."""

    owner: ast.SlicingDecl | ast.RouteDecl
    queue: str
    value: ast.Expr

    @property
    def name(self) -> str:
        return self.owner.name if isinstance(self.owner, ast.SlicingDecl) else f"the route of {self.queue}"


def key_expressions(application: Application) -> Iterator[KeyExpression]:
    for declaration in application.program.declarations:
        if isinstance(declaration, ast.SlicingDecl):
            yield from (KeyExpression(declaration, member.queue.name, member.value) for member in declaration.members)
        elif isinstance(declaration, ast.RouteDecl):
            yield KeyExpression(declaration, declaration.queue.name, declaration.value)


def key_definitions(application: Application) -> dict[str, list[str]]:
    """The text of each key of each queue. For a key that is not plain, `topology.fingerprints.meanings` tells more."""
    reach = Reach(application.program)
    expressions = {
        f"{key.name} {key.queue}" if isinstance(key.owner, ast.SlicingDecl) else key.queue: key.value
        for key in key_expressions(application)
    }
    return {name: _definition(expression, reach) for name, expression in sorted(expressions.items())}


def printed_with_definitions(expression: ast.Expr, reach: Reach) -> list[str]:
    """The expression, then the functions and variables that it uses. Stored outlines depend on this text."""
    used = [
        found.body if isinstance(found, ast.FunctionDecl) else found.value for found in reach.definitions(expression)
    ]
    return [print_expression(part) for part in (expression, *used) if part]


def _definition(expression: ast.Expr, reach: Reach) -> list[str]:
    namespaces = {node.uri or "" for node in reach.nodes(expression) if isinstance(node, ast.Name | ast.NameTest)}
    return [*printed_with_definitions(expression, reach), *sorted(namespaces)]
