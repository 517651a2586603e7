"""The static type of a built-in function's result, from its signature and its traits."""

from collections.abc import Sequence
from decimal import Decimal

from dqlang.compiler.values import types
from dqlang.compiler.values.types import Type
from dqlang.functions.registry import Builtin
from dqlang.functions.traits import Dependency, Passes
from dqlang.xdm.atomic import NUMERIC_CLASSES, Untyped
from dqlang.xdm.sequence_types import parse_type


def result_type(builtin: Builtin, arguments: Sequence[Type]) -> Type:
    """`arguments` are the types after conversion, which may make the result narrower than the signature."""
    declared = types.of_declared(parse_type(builtin.returns))
    if builtin.raises:
        return types.many(())
    if builtin.passes is Passes.ITEMS or (builtin.passes is Passes.VALUES and arguments[0].within(declared.classes)):
        return declared.of(arguments[0].classes)
    if builtin.passes in (Passes.NUMBER_TYPE, Passes.QUOTIENT_TYPE):
        return _number_type(builtin, declared, arguments)
    if declared.many and builtin.depends & (Dependency.HISTORY | Dependency.SUFFIX):
        return types.many(declared.classes, types.Order.PEERS)
    return declared


def _number_type(builtin: Builtin, declared: Type, arguments: Sequence[Type]) -> Type:
    """An argument that is declared as any atomic value may be the result, as is the zero of `fn:sum`."""
    first, *others = arguments
    defaults = (
        type for type, written in zip(others, builtin.parameters[1:], strict=True) if "anyAtomicType" in written
    )
    given = types.either([first, *defaults])
    if given.classes and given.within(types.DECIMALS):
        if given.is_only(Decimal) and declared.optional:  # Otherwise no values give the integer 0.
            return declared.of(given.classes)
        return declared.of([*given.classes, int, *([Decimal] if builtin.passes is Passes.QUOTIENT_TYPE else [])])
    return declared.of(NUMERIC_CLASSES) if not others and given.within(NUMERIC_CLASSES | {Untyped}) else declared
