"""The schemas and WSDL documents that an application names, as copies within its plan."""

import os
import posixpath
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import quote, urlsplit

from lxml import etree

from dqlang import ast
from dqlang.errors import XQueryError
from dqlang.program import compile_program
from topology.files.definitions import read_definitions, referenced_files, references
from topology.formats.plan import APP_FOLDER
from topology.interfaces.description import Resource
from topology.interfaces.registry import options_naming
from topology.model.application import Application

_FOLDER = f"{APP_FOLDER}/files"


class Resources:
    """Finds the files that the settings of queues name, and points these settings at the copies.

    Settings are evaluated with no configuration, so no value of an external variable can reach the plan.
    """

    def __init__(self, application: Application) -> None:
        program = application.program
        code = cache(lambda: compile_program(program, {}, rule_seconds=application.limits.max_rule_seconds))
        self._symbols = application.symbols
        self._named: dict[int, tuple[str, Path]] = {}
        """By the identity of a setting: its value, and the file that this names."""
        for module in program.modules:
            for setting in _settings(module):
                try:
                    value = code().setting(setting)
                except XQueryError as error:
                    if error.code != "XPDY0002":
                        raise
                    continue  # Whoever sets the variable provides the file.
                file = Path(os.path.abspath(Path(module.file).parent / value))
                if file.exists() or not self._is_configurable(setting):
                    self._named[id(setting)] = value, file
        named = {file for _, file in self._named.values()}
        self._files = sorted({file for first in named for file in referenced_files(first)})
        self._root = os.path.commonpath([str(file.parent) for file in self._files] or [""])

    def copies(self) -> dict[str, bytes]:
        """The content of each copy, by path within the plan's folder. The copies keep their relative paths."""
        return {self._path(file): _content(file) for file in self._files}

    def relocated(self, declaration: ast.Declaration, folder: str) -> ast.Declaration:
        """The declaration as it must read in a module in this folder of the plan."""

        def change(node: ast.Node) -> ast.Node:
            if isinstance(node, ast.Expr):
                return self._setting(node, folder) if id(node) in self._named else node
            return ast.map_children(node, change)

        return ast.map_children(declaration, change) if isinstance(declaration, ast.QueueDecl) else declaration

    def _setting(self, setting: ast.Expr, folder: str) -> ast.Expr:
        value, file = self._named[id(setting)]
        copy = ast.Literal(posixpath.relpath(self._path(file), folder or "."), position=setting.position)
        if not self._is_configurable(setting):
            return copy
        return ast.IfExpr((ast.Branch(ast.Comparison("=", setting, ast.Literal(value)), copy),), setting)

    def _is_configurable(self, setting: ast.Expr) -> bool:
        return any(isinstance(used, ast.VariableDecl) and used.external for used in self._symbols.definitions(setting))

    def _path(self, file: Path) -> str:
        return f"{_FOLDER}/{file.relative_to(self._root).as_posix()}"


def _settings(module: ast.Module) -> Iterator[ast.Expr]:
    for queue in module.declarations:
        if isinstance(queue, ast.QueueDecl):
            yield from filter(None, (queue.schema, *(found.value for found in options_naming(Resource.FILE, queue))))


def _content(file: Path) -> bytes:
    """The file's bytes, with each absolute path to another file made relative, so that none leads out of the plan."""
    root, is_changed = read_definitions(file), False
    for element, attribute, target in references(root, file):
        if urlsplit(element.get(attribute, "")).path.startswith("/"):
            element.set(attribute, quote(os.path.relpath(target, file.parent)))
            is_changed = True
    return etree.tostring(root.getroottree(), encoding="utf-8") if is_changed else file.read_bytes()
