"""The scope of an expression, and the dispatch from its node to the function that compiles it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from dqlang import ast
from dqlang.compiler.core.unit import Unit
from dqlang.compiler.python.code import NONE, ONE, Code
from dqlang.compiler.python.statements import Raise, Return
from dqlang.compiler.python.writer import Writer
from dqlang.compiler.values import types
from dqlang.compiler.values.flows import Flow, Result, collected, with_exits
from dqlang.compiler.values.forms import Value, computed
from dqlang.errors import XQueryError, codes
from dqlang.runtime import failures
from dqlang.semantics.prolog import Prolog
from dqlang.semantics.scopes import VariableKey

_Compiler = TypeVar("_Compiler", bound=Callable[..., Result])
_COMPILERS: dict[type[ast.Expr], Callable[["Scope", Any], Result]] = {}


def compiles(*kinds: type[ast.Expr]) -> Callable[[_Compiler], _Compiler]:
    """Registers the function that compiles these kinds of expression."""

    def register(compiler: _Compiler) -> _Compiler:
        _COMPILERS.update(dict.fromkeys(kinds, compiler))
        return compiler

    return register


class FocusValues(NamedTuple):
    """The focus at compile time. The position and the size are computed only if the expression uses them."""

    item: Value
    position: Code = ONE
    size: Code = ONE


@dataclass(frozen=True, slots=True)
class Scope:
    """A scope is the place where an expression stands: its variables, its focus and the settings of its file."""

    unit: Unit
    prolog: Prolog
    variables: Mapping[VariableKey, Value] = field(default_factory=dict)
    focus: FocusValues | None = None
    enclosing: Mapping[str, str] = field(default_factory=dict)
    """The namespaces that the direct constructors around it declare."""
    slicing: str | None = None
    """The rule's own slicing, if it is known here."""
    inlined: int = 0
    """How many function calls around it have been replaced by their bodies."""

    @property
    def w(self) -> Writer:
        return self.unit.writer

    @property
    def optimize(self) -> bool:
        return self.unit.optimize

    @property
    def namespaces(self) -> Mapping[str, str]:
        return {**self.prolog.static.namespaces, **self.enclosing}

    def result(self, node: ast.Expr) -> Result:
        w = self.w
        outer, w.position = w.position, node.position or w.position
        try:
            if w.too_deep and not isinstance(node, ast.Literal | ast.VariableRef):
                return self._outlined(node)
            result = _COMPILERS[type(node)](self, node)
            return result if self.optimize else self._plain(result)
        finally:
            w.position = outer

    def value(self, node: ast.Expr) -> Value:
        return collected(self.w, self.result(node))

    def binding(self, name: ast.Name, value: Value) -> "Scope":
        return replace(self, variables={**self.variables, name.expanded: value})

    def focused(self, focus: FocusValues | None) -> "Scope":
        return replace(self, focus=focus)

    def require_focus(self) -> FocusValues:
        if self.focus is not None:
            return self.focus
        self.w.add(Raise(self.w.call(failures.no_focus)))
        return FocusValues(Value.of(NONE, types.Type(types.ITEMS)))

    @contextmanager
    def evaluating_early(self, node: ast.Expr) -> Iterator[None]:
        """Turns a dynamic error at compile time into a warning, since the code that would raise it may never run."""
        try:
            yield
        except XQueryError as error:
            problem = f"this always fails with {error.code}: {error.description}"
            self.unit.diagnostics.warning(codes.ALWAYS_FAILS, problem, node.position or self.w.position)

    def _outlined(self, node: ast.Expr) -> Value:
        """Compiles an expression into a function of its own, where Python's nesting starts anew."""
        with self.w.function() as function:
            value = self.value(node)
            self.w.add(Return(value.code))
        return computed(self.w, function.call(), value.type)

    def _plain(self, result: Result) -> Result:
        """Returns the result with the items as its only form."""
        if isinstance(result, Flow):
            return with_exits(self.w, result, result.type, self._plain)
        return computed(self.w, result.code, result.type)
