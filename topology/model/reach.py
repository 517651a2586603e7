"""Follows an expression into the functions and variables that it uses."""

from collections.abc import Iterator
from typing import NamedTuple

from dqlang import ast

Definition = ast.FunctionDecl | ast.VariableDecl


class Call(NamedTuple):
    """A use of a `qs:` function."""

    name: str
    arguments: tuple[ast.Expr | None, ...]
    """`None` where the function is only referred to."""
    node: ast.Node

    def literal(self, index: int) -> str | None:
        """The argument, if it is a string literal."""
        argument = self.arguments[index]
        return argument.value if isinstance(argument, ast.Literal) and isinstance(argument.value, str) else None


class Reach:
    def __init__(self, program: ast.Program) -> None:
        declarations = program.declarations
        self._functions = {
            (function.name.expanded, len(function.parameters)): function
            for function in declarations
            if isinstance(function, ast.FunctionDecl)
        }
        self._variables = {found.name.expanded: found for found in declarations if isinstance(found, ast.VariableDecl)}

    def definitions(self, root: ast.Node) -> list[Definition]:
        """The functions and global variables that `root` may use, directly or not."""
        found: dict[int, Definition] = {}
        pending = [root]
        while pending:
            for node in ast.walk(pending.pop()):
                for definition in self._used_by(node):
                    if id(definition) not in found:
                        found[id(definition)] = definition
                        pending.append(definition)
        return list(found.values())

    def nodes(self, root: ast.Node) -> Iterator[ast.Node]:
        """Those of `root` and of its definitions."""
        for part in (root, *self.definitions(root)):
            yield from ast.walk(part)

    def calls(self, root: ast.Node) -> Iterator[Call]:
        for node in self.nodes(root):
            if isinstance(node, ast.FunctionCall) and node.name.uri == ast.QS:
                yield Call(node.name.local, node.arguments, node)
            elif isinstance(node, ast.FunctionRef) and node.name.uri == ast.QS:
                yield Call(node.name.local, (None,) * min(node.arity, 3), node)

    def _used_by(self, node: ast.Node) -> list[Definition]:
        definition: Definition | None = None
        if looks_up_functions(node):
            return list(self._functions.values())
        if isinstance(node, ast.FunctionCall):
            definition = self._functions.get((node.name.expanded, len(node.arguments)))
        elif isinstance(node, ast.FunctionRef):
            definition = self._functions.get((node.name.expanded, node.arity))
        elif isinstance(node, ast.VariableRef):
            definition = self._variables.get(node.name.expanded)
        return [definition] if definition else []


def looks_up_functions(node: ast.Node) -> bool:
    """Whether the node uses `fn:function-lookup`, which may reach any function."""
    return isinstance(node, ast.FunctionCall | ast.FunctionRef) and node.name.expanded == (ast.FN, "function-lookup")
