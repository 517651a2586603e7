"""Compiles declared functions. Each is compiled when it is first used, so that its caller knows its result type."""

from collections.abc import Callable, Sequence
from itertools import islice

from dqlang import ast, limits
from dqlang.compiler.core.conversions import converted
from dqlang.compiler.core.scope import Scope
from dqlang.compiler.core.unit import CompiledDefinition, Unit
from dqlang.compiler.history.nodes import Specialization
from dqlang.compiler.python.code import py
from dqlang.compiler.python.statements import Increment, Return
from dqlang.compiler.values import types
from dqlang.compiler.values.flows import check_time
from dqlang.compiler.values.forms import Value, fitted
from dqlang.compiler.values.types import Type
from dqlang.errors import Position
from dqlang.semantics.declared_types import sequence_type
from dqlang.semantics.prolog import Prolog
from dqlang.xdm.sequence_types import FunctionType, ValueType

_MAX_INLINED_NODES = 150
"""Inlining only saves a call and some conversions. It has no say in how the history is read."""


def defined(
    unit: Unit,
    key: object,
    position: Position | None,
    parameters: Sequence[Type],
    declared: Type,
    write_body: Callable[[Sequence[Value]], Value],
) -> CompiledDefinition:
    """Returns the Python function for a definition, and writes it on the first request."""
    w = unit.writer
    if known := unit.definitions.get(id(key)):
        known.is_reentered |= not known.is_done
        return known
    definition = unit.definitions[id(key)] = CompiledDefinition(w.name("declared"), declared)
    with w.at(position), w.function(len(parameters), definition.name) as function:
        entry = w.hole()
        result = write_body(list(map(Value.of, function.parameters, parameters)))
        if not definition.is_reentered:
            definition.type = result.type
        code = w.let(fitted(w, result, definition.type))
        with w.inside(entry):
            check_time(w)
            if definition.is_reentered:
                w.add(Increment(py("ev.depth"), 1))
                w.fail_if(py("ev.depth > {}", limits.MAX_CALL_DEPTH), limits.too_many_calls)
        if definition.is_reentered:
            w.add(Increment(py("ev.depth"), -1))
        w.add(Return(code))
    definition.is_done = True
    return definition


def function_definition(unit: Unit, function: Specialization) -> CompiledDefinition:
    declaration = _lowered(function)
    scope = Scope(unit, unit.prolog(function.original), slicing=function.slicing)
    parameters = list(map(types.of_declared, parameter_types(unit, function)))
    result = types.many([object]) if declaration.updating else types.of_declared(sequence_type(declaration.returns))
    return defined(
        unit, function, declaration.position, parameters, result, lambda values: function_body(scope, function, values)
    )


def function_body(scope: Scope, function: Specialization, arguments: Sequence[Value]) -> Value:
    """Compiles the body for arguments that have been converted."""
    declaration = _lowered(function)
    assert declaration.body, "an external function is a static error"
    for parameter, argument in zip(declaration.parameters, arguments, strict=True):
        scope = scope.binding(parameter.name, argument)
    value = scope.value(declaration.body)
    if declaration.returns is None:
        return value
    with scope.w.at(declaration.position):
        return converted(scope, value, sequence_type(declaration.returns), f"the result of {declaration.name}")


def is_inlinable(unit: Unit, function: ast.FunctionDecl) -> bool:
    """Whether a call may be replaced by the function's body."""
    is_small = next(islice(ast.walk(function), _MAX_INLINED_NODES, None), None) is None
    return is_small and not unit.model.effects.is_recursive(function)


def parameter_types(unit: Unit, function: Specialization) -> Sequence[ValueType]:
    return declared_signature(unit.prolog(function.original), _lowered(function).parameters, None).parameters or ()


def declared_signature(
    prolog: Prolog, parameters: Sequence[ast.Variable], returns: ast.SequenceType | None
) -> FunctionType:
    target = prolog.static.conversion_target
    return FunctionType(tuple(target(sequence_type(each.type)) for each in parameters), target(sequence_type(returns)))


def _lowered(function: Specialization) -> ast.FunctionDecl:
    assert function.declaration, "the history pass has lowered each function that a tree calls"
    return function.declaration
