"""Builds the parts of a rewritten program, and puts them in their places."""

import dataclasses
import functools
from collections.abc import Iterable

from dqlang import ast
from dqlang.errors import Position
from dqlang.syntax import parse_expression
from topology.model.application import Application

_MAX_STEM_CHARACTERS = 90
_parsed = functools.lru_cache(maxsize=256)(parse_expression)


def template(text: str, position: Position | None = None, **holes: ast.Expr) -> ast.Expr:
    """The expression in `text`, with each hole in the place of the variable of its name.

    The text must mean the same in any module: it spells out `fn:`, and its own variables and elements are in `qs:`.
    """

    def fill(node: ast.Node) -> ast.Node:
        if isinstance(node, ast.VariableRef) and not node.name.uri:
            return holes[node.name.local]
        return dataclasses.replace(node, position=position)

    filled = ast.transform(_parsed(text), fill)
    assert isinstance(filled, ast.Expr)
    return filled


def sequence(items: Iterable[ast.Expr]) -> ast.Expr:
    flat = [part for item in items for part in (item.items if isinstance(item, ast.SequenceExpr) else (item,))]
    return flat[0] if len(flat) == 1 else ast.SequenceExpr(tuple(flat))


class Editor:
    """Collects changes to the declarations. A new one stands beside an old one, whose module's namespaces it needs."""

    def __init__(self, application: Application) -> None:
        self._program = application.program
        self._taken = {*application.queues, *application.slicings, *application.classes, *application.rules}
        self._taken.update(application.former_names)
        self._taken.update(
            found.name.local for found in self._program.declarations if isinstance(found, ast.FunctionDecl)
        )
        self._replacements: dict[int, ast.Declaration] = {}
        self._before: dict[int, list[ast.Declaration]] = {}

    def fresh(self, *words: str) -> str:
        """A name that nothing has yet. It comes from the user's names, so that topics keep theirs from plan to plan."""
        name = "-".join(words)[:_MAX_STEM_CHARACTERS]
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def replace(self, old: ast.Declaration, new: ast.Declaration) -> None:
        self._replacements[id(old)] = new

    def insert(self, before: ast.Declaration, *new: ast.Declaration) -> None:
        self._before.setdefault(id(before), []).extend(new)

    def module_of(self, declaration: ast.Declaration) -> ast.Module:
        return next(module for module in self._program.modules if any(d is declaration for d in module.declarations))

    def program(self) -> ast.Program:
        return dataclasses.replace(self._program, modules=tuple(map(self._edited, self._program.modules)))

    def _edited(self, module: ast.Module) -> ast.Module:
        declarations: list[ast.Declaration] = []
        for old in module.declarations:
            declarations += [*self._before.get(id(old), ()), self._replacements.get(id(old), old)]
        return dataclasses.replace(module, declarations=tuple(declarations))
