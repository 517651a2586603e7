"""The files that an application names, such as schemas, stylesheets and certificates, as copies within its plan."""

import os
import posixpath
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from dqlang import ast
from dqlang.errors import XQueryError, codes
from dqlang.files.catalog import catalog_text
from dqlang.files.finder import CATALOG, finder_for
from dqlang.files.locations import read_file
from dqlang.loading import checked_files, rule_set_at
from dqlang.program import compile_program
from dqlang.semantics.named_files import named_files
from topology.files.definitions import referenced_files
from topology.formats.plan import APP_FOLDER
from topology.interfaces.description import BadValue, Resource
from topology.interfaces.options.file_or_text import FileOrText
from topology.interfaces.registry import Configured, interface_of, options_naming
from topology.interfaces.validation import bad_option
from topology.model.application import Application
from topology.plans.freshness import file_digest

_FOLDER = f"{APP_FOLDER}/files"
_CATALOG = f"{APP_FOLDER}/catalog.xml"


class Resources:
    """Finds the files that settings and expressions name, and points these at the copies.

    Settings are evaluated with no configuration, so no value of an external variable can reach the plan. The copies
    keep their bytes and their relative paths. A catalog leads all other references among them to the copies too.
    """

    def __init__(self, application: Application) -> None:
        program = application.program
        code = cache(lambda: compile_program(program, {}, rule_seconds=application.limits.max_rule_seconds))
        self._symbols = symbols = application.symbols
        self._finder = finder = finder_for(program.modules)
        checked_files(symbols, finder)
        self._named = {id(file.literal): (file.name or "", _absolute(file.path)) for file in named_files(symbols)}
        """By the identity of an expression: its value, and the file that this names."""
        for module in program.modules:
            for setting, is_rule_set in _settings(module):
                try:
                    value = code().setting(setting)
                except XQueryError as error:
                    if error.code != codes.UNSET_VARIABLE:
                        raise
                    continue  # Whoever sets the variable provides the file.
                file = _absolute(Path(module.file).parent / value)
                if file.exists() or not self._is_configurable(setting):
                    self._named[id(setting)] = value, file
                    if is_rule_set:
                        rule_set_at(file, finder, setting.position)
                    else:
                        referenced_files(file, finder)
            for literal, file in _public_files(module):
                self._named[id(literal)] = str(literal.value), _absolute(file)
                finder.read(file)
        self._root = os.path.commonpath([str(file.parent) for file in finder.files] or [""])
        self._mapped = {name: file for name, file in finder.mapped.items() if file in finder.files}

    def copies(self) -> dict[str, bytes]:
        """The content of each copy and of the catalog, by path within the plan's folder."""
        copies = {self._path(file): content for file, content in self._finder.files.items()}
        if self._mapped:
            paths = {name: posixpath.relpath(self._path(file), APP_FOLDER) for name, file in self._mapped.items()}
            copies[_CATALOG] = catalog_text(paths)
        return copies

    def digests(self, home: Path) -> dict[str, str]:
        """The digest of each original and each catalog, by its path from the folder `home`."""
        contents = {file: read_file(file) for file in self._finder.catalog.files} | self._finder.files
        return {os.path.relpath(file, home): file_digest(content) for file, content in sorted(contents.items())}

    def catalog_options(self, folder: str) -> list[ast.OptionDecl]:
        """The options that a main module in this folder of the plan has in place of the application's catalogs."""
        path = posixpath.relpath(_CATALOG, folder or ".")
        return [ast.OptionDecl(ast.Name(ast.QS, CATALOG, None), path)] if self._mapped else []

    def relocated(self, declaration: ast.Declaration, folder: str) -> ast.Declaration:
        """The declaration as it must read in a module in this folder of the plan."""

        def change(node: ast.Node) -> ast.Node:
            if isinstance(node, ast.Expr) and id(node) in self._named:
                return self._copy_for(node, folder)
            return ast.map_children(node, change)

        return ast.map_children(declaration, change) if self._named else declaration

    def _copy_for(self, name: ast.Expr, folder: str) -> ast.Expr:
        value, file = self._named[id(name)]
        copy = ast.Literal(posixpath.relpath(self._path(file), folder or "."), position=name.position)
        if not self._is_configurable(name):
            return copy
        return ast.IfExpr((ast.Branch(ast.Comparison("=", name, ast.Literal(value)), copy),), name)

    def _is_configurable(self, setting: ast.Expr) -> bool:
        return any(isinstance(used, ast.VariableDecl) and used.external for used in self._symbols.definitions(setting))

    def _path(self, file: Path) -> str:
        return f"{_FOLDER}/{file.relative_to(self._root).as_posix()}"


def _settings(module: ast.Module) -> Iterator[tuple[ast.Expr, bool]]:
    """Each setting that names a file, and whether that is a rule set."""
    for queue in module.declarations:
        if isinstance(queue, ast.QueueDecl):
            yield from ((setting, True) for setting in queue.rule_sets)
            yield from ((setting, False) for setting in queue.schemas)
            yield from ((option.value, False) for option in options_naming(Resource.FILE, queue))


def _public_files(module: ast.Module) -> Iterator[tuple[ast.Literal, Path]]:
    """Each literal that names a file for the gateways. Raises `XQueryError` for one that a plan must not hold."""
    for owner in (found for found in module.declarations if isinstance(found, Configured)):
        for option in options_naming(Resource.PUBLIC_FILE, owner):
            parse = interface_of(owner).options[option.name].type.parse_literal
            if parse and isinstance(literal := option.value, ast.Literal) and literal.value != "":
                try:
                    value = parse(str(literal.value), Path(module.file).parent)
                except BadValue as problem:
                    raise bad_option(owner, option.name, str(problem)) from None
                if isinstance(value, FileOrText) and value.path and value.is_beside_source:
                    yield literal, value.path


def _absolute(file: Path) -> Path:
    return Path(os.path.abspath(file))
