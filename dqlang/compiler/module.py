"""Completes the Python module of a unit, and loads it."""

from collections.abc import Callable
from typing import Any

from dqlang.compiler.calls import calls, variables
from dqlang.compiler.calls.definitions import declared_signature, function_definition
from dqlang.compiler.core.unit import Unit
from dqlang.compiler.expressions import branches, casts, collections, constructors, flwor, operators, primaries
from dqlang.compiler.messages import access, updates
from dqlang.compiler.messages.summaries import compile_projections
from dqlang.compiler.paths import paths
from dqlang.compiler.python.code import Identifier
from dqlang.runtime.function_items import Declared
from dqlang.semantics.declared_types import qname

FAMILIES = (
    access,
    branches,
    calls,
    casts,
    collections,
    constructors,
    flwor,
    operators,
    paths,
    primaries,
    updates,
    variables,
)
"""Each of these modules registers the compilers of its expressions when it is imported."""


def load(unit: Unit) -> Callable[[Identifier], Any]:
    """Returns a look-up of the module's functions by name.

    All definitions are compiled, since `fn:function-lookup` can reach any function.
    """
    symbols = unit.model.symbols
    functions = [
        (found, function_definition(unit, unit.history.function(found))) for found in symbols.functions.values()
    ]
    for variable in symbols.variables.values():
        variables.variable_definition(unit, variable)
    compile_projections(unit)
    function_named = unit.writer.load()
    for part in unit.parts.values():
        part.derived.code = function_named(part.function)
    for found, definition in functions:
        if not found.updating:
            signature = declared_signature(unit.prolog(found), found.parameters, found.returns)
            unit.library.add(
                Declared(qname(found.name), signature, function_named(definition.name), definition.type.many)
            )
    return function_named
