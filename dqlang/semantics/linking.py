"""Links library modules: checks that each name is visible where it is used, and makes ordinary files of them.

All later stages see one set of functions and variables, as they do for the `.dq` files of an application. So a rewrite
may move code from one file to another, and a function keeps its fingerprint when it moves into a library.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import TypeVar

from dqlang import ast
from dqlang.errors import Diagnostics
from dqlang.semantics.symbols import Definition, SymbolTable
from dqlang.syntax.libraries import target_namespace

_Tree = TypeVar("_Tree", ast.Program, ast.Query)
_PRIVATE = (ast.XQUERY, "private")


def linked(tree: _Tree, diagnostics: Diagnostics) -> _Tree:
    """The tree without `module namespace` and `import module`. Reports each use of a name that is hidden."""
    if not any(isinstance(found, ast.ModuleDecl | ast.ModuleImport) for found in tree.declarations):
        return tree
    symbols = SymbolTable(tree)
    for module in symbols.modules:
        _check_visibility(module, symbols, diagnostics)
    main, *others = map(_plain, symbols.modules)
    if isinstance(tree, ast.Program):
        return ast.Program(tree.name, (main, *others), position=tree.position)
    return ast.Query(main, tree.body, tuple(others), position=tree.position)


def _check_visibility(module: ast.Module, symbols: SymbolTable, diagnostics: Diagnostics) -> None:
    if any(isinstance(found, ast.InvalidDecl) and found.kind is None for found in module.declarations):
        return  # It may be an import.
    imported = {found.uri for found in module.declarations if isinstance(found, ast.ModuleImport)}
    for root in symbols.roots_of(module):
        for use, symbol in symbols.references(root):
            if isinstance(symbol, Definition) and (reason := _why_hidden(symbol, module, imported, symbols)):
                if isinstance(symbol, ast.FunctionDecl):
                    diagnostics.error("XPST0017", f"the function {symbol.name} {reason}", use.position)
                else:
                    diagnostics.error("XPST0008", f"the variable ${symbol.name} {reason}", use.position)


def _why_hidden(definition: Definition, user: ast.Module, imported: set[str], symbols: SymbolTable) -> str | None:
    """The `.dq` files of an application see all of each other's definitions."""
    home = symbols.module_of(definition)
    namespace, file = target_namespace(home), PurePath(home.file).name
    if home is user or (namespace is None and target_namespace(user) is None):
        return None
    if namespace is None:
        return f"is declared in {file}, which a library module cannot see; pass it as an argument"
    if any(annotation.name.expanded == _PRIVATE for annotation in definition.annotations):
        return f"is private to {file}"
    if namespace not in imported:
        return f"is declared in {file}, which this file does not import; imports are not transitive"
    return None


def _plain(module: ast.Module) -> ast.Module:
    return replace(module, declarations=tuple(_plain_declarations(module)))


def _plain_declarations(module: ast.Module) -> Iterator[ast.Declaration]:
    is_library = target_namespace(module) is not None
    for found in module.declarations:
        if isinstance(found, ast.ModuleDecl | ast.ModuleImport):
            if found.prefix:
                yield ast.NamespaceDecl(found.prefix, found.uri, position=found.position)
        elif not (is_library and isinstance(found, ast.ContextItemDecl)):
            yield found
