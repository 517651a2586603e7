"""One application or query, which becomes one Python module."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dqlang import ast
from dqlang.compiler.analysis import focus_uses
from dqlang.compiler.declared_types import qname
from dqlang.compiler.definitions import FunctionDefinition, VariableDefinition
from dqlang.compiler.placement import FunctionKey, Placement
from dqlang.compiler.prolog import check_annotations, is_reserved, prolog_of
from dqlang.compiler.scope import Focus, Scope, VariableKey
from dqlang.compiler.summaries import Summaries
from dqlang.compiler.values import Value
from dqlang.compiler.writer import Writer
from dqlang.errors import Position, XQueryError
from dqlang.limits import allow_deep_recursion
from dqlang.runtime.function_items import Declared, Library
from dqlang.semantics.options import UntypedNumbers, untyped_numbers
from dqlang.xdm.items import Item
from dqlang.xdm.shapes import Shapes

Externals = Callable[[ast.Name], Sequence[Item] | None]
"""Gives the value that was passed for an external variable."""


class Unit:
    def __init__(
        self,
        modules: Sequence[ast.Module],
        externals: Externals,
        *,
        optimize: bool,
        is_application: bool,
        numbers: UntypedNumbers,
        fingerprint: str = "",
        max_output_bytes: int | None = None,
    ) -> None:
        """`is_application` tells an application's code from a query's. `fingerprint` is for `Summaries`.

        `numbers` holds unless one of the modules declares otherwise.
        """
        allow_deep_recursion()
        self.writer = Writer()
        self.optimize = optimize
        self.is_application = is_application
        self.max_output_bytes = max_output_bytes
        self.warnings: dict[tuple[Position | None, str], None] = {}
        self.functions: dict[FunctionKey, FunctionDefinition] = {}
        self.variables: dict[VariableKey, VariableDefinition] = {}
        self.context_item: VariableDefinition | None = None
        self.summaries = Summaries(fingerprint)
        self.shapes: defaultdict[str, Shapes] = defaultdict(lambda: Shapes(learns=optimize))
        """By queue."""
        self._library = Library()
        numbers = untyped_numbers((found for module in modules for found in module.declarations), numbers)
        self.scopes = [(module, Scope(self, prolog_of(module, self._library.find, numbers))) for module in modules]
        for module, scope in self.scopes:
            for declaration in module.declarations:
                if isinstance(declaration, ast.FunctionDecl):
                    self._declare_function(scope, declaration)
                elif isinstance(declaration, ast.VariableDecl):
                    self._declare_variable(scope, declaration, externals(declaration.name))
        self.placement = Placement({key for key, found in self.functions.items() if found.declaration.updating})
        self._check_placement()

    def warn(self, text: str, position: Position | None = None) -> None:
        self.warnings[position or self.writer.position, text] = None

    def global_value(self, user: Scope, key: VariableKey) -> Value | None:
        variable = self.variables.get(key)
        return variable.value(user) if variable and not variable.is_compiling(user) else None

    def initial_focus(self, user: Scope, node: ast.Expr | None) -> Focus | None:
        """The focus of a query's body and of its variables."""
        is_used = self.context_item and node and focus_uses(node)
        return Focus(self.context_item.value(user)) if self.context_item and is_used else None

    def load(self) -> Mapping[str, Any]:
        """Compiles what nothing has used, for its errors, and gives the module's functions by name."""
        for definition in (*self.functions.values(), *self.variables.values(), *filter(None, [self.context_item])):
            definition.compile()
        self.summaries.compile_projections(self.scopes[0][1])
        namespace: Mapping[str, Any] = self.writer.load()
        self.summaries.link(namespace)
        for function in self.functions.values():
            if not function.declaration.updating:
                declared = Declared(
                    qname(function.declaration.name), function.signature, namespace[function.name], function.type.many
                )
                self._library.add(declared)
        return namespace

    def _declare_function(self, scope: Scope, declaration: ast.FunctionDecl) -> None:
        name, position = declaration.name, declaration.position
        key = (name.expanded, len(declaration.parameters))
        check_annotations(declaration.annotations, visibilities=1, code="XQST0106")
        if not name.uri:
            raise XQueryError("XQST0060", f"a function needs a namespace; write local:{name.local}", position)
        if is_reserved(name):
            raise XQueryError("XQST0045", f"{name} is in a reserved namespace; write local:{name.local}", position)
        if key in self.functions:
            raise XQueryError("XQST0034", f"the function {name}#{key[1]} is declared twice", position)
        if declaration.updating and declaration.returns:
            raise XQueryError("XUST0028", "an updating function has no result type", position)
        self.functions[key] = FunctionDefinition(scope, declaration)

    def _declare_variable(self, scope: Scope, declaration: ast.VariableDecl, given: Sequence[Item] | None) -> None:
        check_annotations(declaration.annotations, visibilities=1, code="XQST0116")
        if declaration.name.expanded in self.variables:
            raise XQueryError("XQST0049", f"the variable ${declaration.name} is declared twice", declaration.position)
        self.variables[declaration.name.expanded] = VariableDefinition(scope, declaration, given)

    def _check_placement(self) -> None:
        for declaration in (found for module, _ in self.scopes for found in module.declarations):
            if isinstance(declaration, ast.RuleDecl):
                self.placement.require_updating(declaration.body, "a rule")
            elif isinstance(declaration, ast.FunctionDecl) and declaration.updating and declaration.body:
                self.placement.require_updating(declaration.body, "an updating function")
            else:
                self.placement.require_simple(declaration)
