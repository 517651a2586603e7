"""Evaluates one query on its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from time import time_ns

from dqlang import ast, syntax
from dqlang.compiler import module
from dqlang.compiler.calls.variables import with_initial_focus
from dqlang.compiler.core.scope import Scope
from dqlang.compiler.core.unit import Global, Unit
from dqlang.compiler.python.code import py
from dqlang.compiler.python.statements import Evaluate, Return
from dqlang.compiler.values.forms import sequence
from dqlang.context import Evaluation, UntypedNumbers
from dqlang.errors import Diagnostics
from dqlang.files.finder import finder_for
from dqlang.limits import QUERY_SECONDS, check_items
from dqlang.loading import checked_files
from dqlang.runtime.entry import entered
from dqlang.runtime.variables import items_of, parsed, passed_for
from dqlang.semantics.effects import EffectAnalysis
from dqlang.semantics.linking import linked
from dqlang.semantics.model import checked_model
from dqlang.semantics.symbols import SymbolTable
from dqlang.xdm.items import Item
from dqlang.xdm.nodes import Document

CompiledQuery = Callable[[Evaluation], list[Item]]


def evaluate(query: str, context: object = None, variables: Mapping[str, object] | None = None) -> list[Item]:
    """Evaluates a query, and returns the items of its result. Raises `XQueryError`.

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
    evaluation = Evaluation(None, None, time_ns() // 1000)
    return compiled(query, context, variables, optimize=optimize, numbers=numbers)(evaluation)


def compiled(
    query: ast.Query,
    context: object,
    variables: Mapping[str, object],
    *,
    optimize: bool = True,
    numbers: UntypedNumbers = "double",
) -> CompiledQuery:
    """Raises the static errors, and evaluates nothing."""
    given = [parsed(context)] if isinstance(context, str) else items_of(context)

    def externals(declaration: Global) -> Sequence[Item] | None:
        if isinstance(declaration, ast.ContextItemDecl):
            return given or None
        key = passed_for(declaration.name, variables)
        return None if key is None else items_of(variables[key])

    query = _with_libraries(replace(query, prolog=_declaring(query.prolog, variables)))
    model = checked_model(EffectAnalysis(SymbolTable(query)), numbers)
    files = checked_files(model.symbols, finder_for(model.symbols.modules))
    unit = Unit(model, externals, Diagnostics(), optimize=optimize, files=files)
    context_item = next(found for found in query.prolog.declarations if isinstance(found, ast.ContextItemDecl))
    unit.context_item = context_item if given or context_item.value else None
    w = unit.writer
    with w.at(query.body.position), w.function() as function:
        scope = with_initial_focus(Scope(unit, unit.prolog(query.body)), query.body)
        items = w.let(sequence(w, scope.value(query.body)))
        w.add(Evaluate(w.call(check_items, py("len({})", items))))
        w.add(Return(py("list({})", items)))
    root = given[0].element if given and isinstance(given[0], Document) else None
    body: CompiledQuery = module.load(unit)(function.name)

    def result(evaluation: Evaluation) -> list[Item]:
        evaluation.content = root
        return entered(body, QUERY_SECONDS)(evaluation)

    return result


def _with_libraries(query: ast.Query) -> ast.Query:
    diagnostics = Diagnostics()
    query = linked(syntax.with_libraries(query, diagnostics.report), diagnostics)
    diagnostics.raise_errors()
    return query


def _declaring(prolog: ast.Module, variables: Mapping[str, object]) -> ast.Module:
    """Adds the declarations that a query may leave out: those of the given variables, and of the context item."""
    declared = {found.name.local for found in prolog.declarations if isinstance(found, ast.VariableDecl)}
    added: list[ast.Declaration] = [
        ast.VariableDecl(ast.Name("", name), None, None, external=True) for name in variables if name not in declared
    ]
    if not any(isinstance(found, ast.ContextItemDecl) for found in prolog.declarations):
        added.append(ast.ContextItemDecl(None, None, external=True))
    return replace(prolog, declarations=(*prolog.declarations, *added))
