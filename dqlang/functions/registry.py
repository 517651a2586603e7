"""Registers Python functions as built-in XQuery functions.

The caller applies the function conversion rules. A value whose type is "exactly one" travels as the bare item,
"zero or one" as the item or `None`, and any other as a sequence; this holds for arguments and for the result.
An implementation is called as `implementation([evaluation,] [static,] [focus,] *arguments)`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypedDict, TypeVar, Unpack

from dqlang import ast
from dqlang.functions.traits import Demand, Dependency, FocusUse, NameArgument, Passes

NAMESPACES = {prefix: ast.PREDECLARED_NAMESPACES[prefix] for prefix in ("fn", "math", "map", "array", "qs")}

ContextDefault = Literal["item", "string"]
_Implementation = TypeVar("_Implementation", bound=Callable[..., object])


@dataclass(frozen=True, slots=True, eq=False)
class Builtin:
    """A built-in function of one arity, with its traits. Types are written as in XQuery."""

    prefix: str
    local: str
    parameters: tuple[str, ...]
    returns: str
    implementation: Callable[..., object]
    variadic: bool = False
    """The last parameter may be repeated."""
    context: ContextDefault | None = None
    """A call stands for one of the next arity, whose last argument is `.` ("item") or `string(.)` ("string")."""
    static: bool = False
    """The implementation takes the `StaticContext`."""
    focus: FocusUse = FocusUse.NONE
    """If it uses any part, the implementation takes the `Focus`, or `None` where that is absent."""
    depends: Dependency = Dependency.NONE
    names: NameArgument | None = None
    """With `Dependency.HISTORY`, the function reads the queue or the slicing that this argument names."""
    qname_place: int | None = None
    """With `Dependency.PREFIXES`, the place of the argument whose prefix is resolved, counted from 0."""
    of_node: bool = False
    """The last argument is a node, whose message takes the place of the trigger in the previous arity."""
    passes: Passes = Passes.NOTHING
    identity: bool = False
    """Unless it fails, the function gives its whole argument back, atomized at most."""
    aggregate: bool = False
    """The function goes through a whole sequence or tree and gives no nodes, so a loop gains by not repeating it."""
    parses_numbers: bool = False
    """The function makes numbers of untyped text itself, as the option `qs:untyped-numbers` says."""
    demand: Demand = Demand.NODES
    """How much the function observes of nodes among its arguments, where their declared type does not atomize them."""
    raises: bool = False
    """The function never returns."""

    @property
    def uri(self) -> str:
        return NAMESPACES[self.prefix]

    @property
    def name(self) -> str:
        return f"{self.prefix}:{self.local}"

    @property
    def evaluation(self) -> bool:
        """Whether the implementation takes the `Evaluation`, its only way to the trigger, the history and the clock.

        It follows from `depends`, so that no function can reach these without declaring it.
        """
        return bool(self.depends & Dependency.EVALUATION)

    @property
    def focus_use(self) -> FocusUse:
        """The parts of the focus that a call uses, including the context item as a default argument."""
        return self.focus | FocusUse.ITEM if self.context else self.focus

    def parameter_types(self, arity: int) -> tuple[str, ...]:
        """The type of each argument in a call with `arity` of them."""
        return self.parameters + self.parameters[-1:] * (arity - len(self.parameters))


BUILTINS: dict[tuple[str, str], dict[int, Builtin]] = {}
"""By namespace and local name, then by arity. Filled on import: read it through `dqlang.functions.lookup`."""


class Traits(TypedDict, total=False):
    """The optional arguments of `function`. Each sets the field of that name in `Builtin`."""

    variadic: bool
    static: bool
    focus: FocusUse
    depends: Dependency
    names: NameArgument
    qname_place: int
    of_node: bool
    passes: Passes
    identity: bool
    aggregate: bool
    parses_numbers: bool
    demand: Demand
    raises: bool


def function(
    name: str, *parameters: str, returns: str, context: ContextDefault | None = None, **traits: Unpack[Traits]
) -> Callable[[_Implementation], _Implementation]:
    """Registers one arity of a function; stack the decorator for several.

    With `context`, it also registers the arity without the last parameter, which then defaults to the context item.
    """
    prefix, local = name.split(":")

    def register(implementation: _Implementation) -> _Implementation:
        builtin = Builtin(prefix, local, parameters, returns, implementation, **traits)
        _add(builtin)
        if context:
            _add(replace(builtin, parameters=parameters[:-1], context=context))
        return implementation

    return register


def _add(builtin: Builtin) -> None:
    arities = BUILTINS.setdefault((builtin.uri, builtin.local), {})
    arity = len(builtin.parameters)
    if arities.setdefault(arity, builtin) is not builtin:
        raise ValueError(f"{builtin.name}#{arity} is registered twice")
