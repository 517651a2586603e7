"""Links library modules: checks that each name is visible where it is used, and makes ordinary files of them.

All later stages see one set of functions and variables, as they do for the `.dq` files of an application. So a rewrite
may move code from one file to another, and a function keeps its fingerprint when it moves into a library.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any, TypeVar

from dqlang import ast
from dqlang.errors import Diagnostics
from dqlang.semantics.symbols import Definition, SymbolTable
from dqlang.syntax.libraries import target_namespace

_Tree = TypeVar("_Tree", ast.Program, ast.Query)
_Node = TypeVar("_Node", bound=ast.Node)
_PRIVATE = (ast.XQUERY, "private")


def linked(tree: _Tree, diagnostics: Diagnostics) -> _Tree:
    """The tree without `module namespace` and `import module`. Reports each use of a name that is hidden."""
    if not any(isinstance(found, ast.ModuleDecl | ast.ModuleImport) for found in tree.declarations):
        return tree
    symbols = SymbolTable(_with_modules(tree, _with_own_private_names(SymbolTable(tree))))
    for module in symbols.modules:
        _check_visibility(module, symbols, diagnostics)
    return _with_modules(tree, map(_plain, symbols.modules))


def _with_modules(tree: _Tree, modules: Iterable[ast.Module]) -> _Tree:
    main, *others = modules
    is_query = isinstance(tree, ast.Query)
    fields: dict[str, Any] = {"prolog": main, "libraries": tuple(others)} if is_query else {"modules": (main, *others)}
    return replace(tree, **fields)


def _with_own_private_names(symbols: SymbolTable) -> Iterator[ast.Module]:
    """A private definition whose name another file declares too gets its module's number appended.

    An external variable keeps its name, by which it is set.
    """
    declared = [{_key(found) for found in one.declarations if isinstance(found, Definition)} for one in symbols.modules]
    files = Counter(key for keys in declared for key in keys)
    for number, module in enumerate(symbols.modules):
        private = (found for found in module.declarations if isinstance(found, Definition) and _is_private(found))
        clashing = [found for found in private if files[_key(found)] > 1 and not getattr(found, "external", False)]
        if not (clashing and target_namespace(module)):
            yield module
            continue
        keys, references = set(map(_key, clashing)), symbols.references(module)
        uses = (use for use, symbol in references if isinstance(symbol, Definition) and _key(symbol) in keys)
        yield _renamed(module, {id(node) for node in (*clashing, *uses)}, f".{number}")


def _renamed(node: _Node, chosen: set[int], suffix: str) -> _Node:
    """`chosen` holds the identities of the declarations and references whose names get the suffix."""

    def changed(child: ast.Node) -> ast.Node:
        if id(node) in chosen and isinstance(child, ast.Name):
            return replace(child, local=child.local + suffix)
        return _renamed(child, chosen, suffix)

    return ast.map_children(node, changed)


def _key(definition: Definition) -> tuple[str, str, int | None]:
    return *definition.name.expanded, len(definition.parameters) if isinstance(definition, ast.FunctionDecl) else None


def _is_private(definition: Definition) -> bool:
    return any(annotation.name.expanded == _PRIVATE for annotation in definition.annotations)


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
    if _is_private(definition):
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
