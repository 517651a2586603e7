"""Evaluates one query on its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from time import time_ns

from dqlang import ast, syntax
from dqlang.compiler.definitions import VariableDefinition
from dqlang.compiler.scope import Scope
from dqlang.compiler.unit import Unit
from dqlang.compiler.values import sequence
from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from dqlang.limits import QUERY_SECONDS, check_items
from dqlang.runtime.entry import entered
from dqlang.runtime.variables import items_of, parsed, passed_for
from dqlang.semantics.options import UntypedNumbers
from dqlang.xdm.items import Item
from dqlang.xdm.nodes import Document


def evaluate(query: str, context: object = None, variables: Mapping[str, object] | None = None) -> list[Item]:
    """The items of a query's result. Raises `XQueryError`.

    `context` is XML, as text or bytes, or an item. `variables` gives the external variables their values.
    """
    return run(syntax.parse_query(query), context, variables or {})


def run(
    query: ast.Query,
    context: object,
    variables: Mapping[str, object],
    *,
    optimize: bool = True,
    numbers: UntypedNumbers = "double",
) -> list[Item]:
    def externals(name: ast.Name) -> Sequence[Item] | None:
        key = passed_for(name, variables)
        return None if key is None else items_of(variables[key])

    given = [parsed(context)] if isinstance(context, str) else items_of(context)
    unit = Unit(
        [_declaring(query.prolog, variables)], externals, optimize=optimize, is_application=False, numbers=numbers
    )
    unit.placement.require_simple(query.body)
    (_, scope), w = unit.scopes[0], unit.writer
    unit.context_item = _context_item(scope, query.prolog, given)
    with w.function() as (function, _):
        w.position = query.body.position
        items = w.let(sequence(w, scope.focused(unit.initial_focus(scope, query.body)).value(query.body)))
        w.line(w.call(check_items, f"len({items})"))
        w.line(f"return list({items})")
    root = given[0].element if given and isinstance(given[0], Document) else None
    result: list[Item] = entered(unit.load()[function.name], QUERY_SECONDS)(
        Evaluation(None, None, time_ns() // 1000, root)
    )
    return result


def _declaring(prolog: ast.Module, variables: Mapping[str, object]) -> ast.Module:
    """A variable that is given needs no declaration."""
    declared = {found.name.local for found in prolog.declarations if isinstance(found, ast.VariableDecl)}
    added = (
        ast.VariableDecl(ast.Name("", name), None, None, external=True) for name in variables if name not in declared
    )
    return replace(prolog, declarations=(*prolog.declarations, *added))


def _context_item(scope: Scope, prolog: ast.Module, given: Sequence[Item]) -> VariableDefinition | None:
    declared = [found for found in prolog.declarations if isinstance(found, ast.ContextItemDecl)]
    if len(declared) > 1:
        raise XQueryError("XQST0099", "the context item is declared twice", declared[1].position)
    if not given and not any(found.value for found in declared):
        return None
    declaration = declared[0] if declared else ast.ContextItemDecl(None, None, external=True)
    return VariableDefinition(scope, declaration, given or None)
