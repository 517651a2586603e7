"""Carries source positions through printing and parsing, so that errors in a plan's programs name the user's lines."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import TypeVar

from dqlang import ast
from dqlang.errors import Position
from topology.formats.plan import Origins

_Node = TypeVar("_Node", bound=ast.Node)


def origins(module: ast.Module, text: str, names: Mapping[str, str]) -> Origins:
    """Records the source position of each node of a module that is printed as `text`.

    `names` gives for each source file the name to record, which must not depend on where it was planned. The module
    itself gets no position, which the declarations that a rewrite has generated would inherit.
    """
    files = {file: index for index, file in enumerate(names)}

    def entry(node: ast.Node) -> str:
        count, at = len(ast.children(node)), None if node is module else node.position
        return f"{count}:{files[at.file]}:{at.line}:{at.column}" if at and at.file in files else str(count)

    return Origins(_digest(text), list(names.values()), " ".join(map(entry, ast.walk(module))))


def restored(module: ast.Module, text: str, found: Origins | None) -> ast.Module:
    """Gives a module of a plan its recorded positions. A module that has been edited since keeps its own."""
    return _Restorer(found).placed(module, None) if found and found.digest == _digest(text) else module


class _Restorer:
    """Restores positions. A node that is generated, or that parses into another form, takes its parent's."""

    def __init__(self, found: Origins) -> None:
        self._files = found.files
        self._entries = ([int(number) for number in entry.split(":")] for entry in found.nodes.split())

    def placed(self, node: _Node, enclosing: Position | None) -> _Node:
        count, *place = next(self._entries)
        position = Position(self._files[place[0]], place[1], place[2]) if place else enclosing
        if count == len(ast.children(node)):
            return _at(ast.map_children(node, lambda child: self.placed(child, position)), position)
        while count:
            count += next(self._entries)[0] - 1
        return _at(
            ast.map_children(node, lambda child: ast.transform(child, lambda part: _at(part, position))), position
        )


def _at(node: _Node, position: Position | None) -> _Node:
    return dataclasses.replace(node, position=position) if position else node


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
