"""The symbol table of a program or a query, which resolves variable and function names to their declarations."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from dqlang import ast, functions
from dqlang.functions.registry import Builtin
from dqlang.functions.traits import Dependency
from dqlang.runtime.casts import CONSTRUCTORS
from dqlang.semantics.scopes import VariableKey, referenced_variable, walk_scoped

FunctionKey = tuple[tuple[str, str], int]
"""A function's namespace and local name, and its arity."""
Definition = ast.FunctionDecl | ast.VariableDecl


class Constructor(NamedTuple):
    """The constructor function of an atomic type, such as `xs:integer#1`."""

    type_name: str


Symbol = Definition | Builtin | Constructor | ast.Name
"""The target of a reference. A local variable is represented by the name that binds it."""


class Reference(NamedTuple):
    """A use of a variable or a function, with its target."""

    node: ast.Node
    symbol: Symbol | None
    """`None` if the name is unknown, or is that of a local variable which is bound outside the expression at hand."""


class SymbolTable:
    """A symbol table holds the global variables and the declared functions of all files of a program or a query.

    It resolves any tree against them, also one that a rewrite has built. A name that is declared twice has its first
    declaration; `dqlang.semantics.resolution` reports such errors.
    """

    def __init__(self, tree: ast.Program | ast.Query) -> None:
        self.tree = tree
        self.modules = tree.modules
        self.declarations = tree.declarations
        self.variables: dict[VariableKey, ast.VariableDecl] = {}
        self.functions: dict[FunctionKey, ast.FunctionDecl] = {}
        for declaration in self.declarations:
            if isinstance(declaration, ast.VariableDecl):
                self.variables.setdefault(declaration.name.expanded, declaration)
            elif isinstance(declaration, ast.FunctionDecl):
                self.functions.setdefault((declaration.name.expanded, len(declaration.parameters)), declaration)
        self._references: dict[int, tuple[ast.Node, list[Reference]]] = {}
        """By the identity of the root, which is held so that no other node can take it."""

    def function(self, use: ast.FunctionCall | ast.FunctionRef) -> ast.FunctionDecl | Builtin | Constructor | None:
        """The function that a call or a function reference names."""
        name = use.name
        if name.uri == ast.XS and use.arity == 1 and name.local in CONSTRUCTORS:
            return Constructor(name.local)
        return functions.builtin_of(use) or self.functions.get((name.expanded, use.arity))

    def references(self, root: ast.Node) -> list[Reference]:
        """The uses of variables and functions within `root`, in source order. Each root is resolved once."""
        if id(root) not in self._references:
            self._references[id(root)] = root, list(self._resolve(root))
        return self._references[id(root)][1]

    def direct_definitions(self, root: ast.Node) -> Iterator[Definition]:
        """The functions and global variables that `root` uses itself. `fn:function-lookup` uses every function."""
        for _, symbol in self.references(root):
            if isinstance(symbol, Definition):
                yield symbol
            elif isinstance(symbol, Builtin) and Dependency.FUNCTION_LOOKUP in symbol.depends:
                yield from self.functions.values()

    def definitions(self, *roots: ast.Node) -> list[Definition]:
        """The functions and global variables that the roots use, directly or through others."""
        found: dict[int, Definition] = {}
        pending = [self.direct_definitions(root) for root in reversed(roots)]
        while pending:
            for definition in pending.pop():
                if id(definition) not in found:
                    found[id(definition)] = definition
                    pending.append(self.direct_definitions(definition))
        return list(found.values())

    def reachable_nodes(self, *roots: ast.Node) -> Iterator[ast.Node]:
        """The nodes of the roots and of their definitions."""
        for part in (*roots, *self.definitions(*roots)):
            yield from ast.walk(part)

    def _resolve(self, root: ast.Node) -> Iterator[Reference]:
        for node, bindings in walk_scoped(root):
            if isinstance(node, ast.FunctionCall | ast.FunctionRef):
                yield Reference(node, self.function(node))
            elif name := referenced_variable(node):
                symbol = bindings.get(name.expanded) or self.variables.get(name.expanded)
                yield Reference(node, None if symbol is root else symbol)  # Its own value cannot see a variable.

    def settings(self, module: ast.Module) -> list[ast.Declaration]:
        """The setters, decimal formats, namespace declarations and options of one of the files."""
        return self._settings[id(module)]

    def module_of(self, declaration: ast.Declaration) -> ast.Module:
        """The file that a declaration stands in."""
        return self._modules[id(declaration)]

    @cached_property
    def _settings(self) -> dict[int, list[ast.Declaration]]:
        kinds = ast.Setter, ast.DecimalFormatDecl, ast.NamespaceDecl, ast.DefaultNamespaceDecl, ast.OptionDecl
        return {id(file): [found for found in file.declarations if isinstance(found, kinds)] for file in self.modules}

    @cached_property
    def _modules(self) -> dict[int, ast.Module]:
        return {id(found): module for module in self.modules for found in module.declarations}

    @cached_property
    def slicings(self) -> dict[str, ast.SlicingDecl]:
        return {found.name: found for found in self.declarations[::-1] if isinstance(found, ast.SlicingDecl)}

    def roots_of(self, module: ast.Module) -> tuple[ast.Node, ...]:
        """The declarations of one of the files and, with a query's prolog, its body."""
        if isinstance(self.tree, ast.Query) and module is self.tree.prolog:
            return *module.declarations, self.tree.body
        return module.declarations

    @property
    def roots(self) -> tuple[ast.Node, ...]:
        """The declarations, and the body of a query."""
        return (*self.declarations, self.tree.body) if isinstance(self.tree, ast.Query) else self.declarations
