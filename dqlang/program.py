"""Compiles an application: its rules, its keys, its `require` conditions and the settings of its queues."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from time import time_ns
from typing import Any, TypeVar

from dqlang import ast, host
from dqlang.compiler import module
from dqlang.compiler.core.conversions import (
    atomic_sequence,
    condition,
    key_or_empty,
    present,
    single_atomic,
    text_or_empty,
)
from dqlang.compiler.core.scope import Scope
from dqlang.compiler.core.unit import Global, Unit
from dqlang.compiler.history.reads import SourceRead, reads_of
from dqlang.compiler.history.requirements import required_count
from dqlang.compiler.messages.relations import TableLookup, relation_rows, static_lookups
from dqlang.compiler.messages.summaries import with_count
from dqlang.compiler.messages.trigger import on_trigger
from dqlang.compiler.python.code import Code, Identifier, py
from dqlang.compiler.python.statements import Return
from dqlang.compiler.values.forms import ITEM, TEXT, sequence
from dqlang.context import Evaluation
from dqlang.errors import Diagnostics
from dqlang.files.finder import FileFinder, finder_for
from dqlang.loading import checked_files
from dqlang.runtime.entry import entered
from dqlang.runtime.relations import RowMaker, without_raising
from dqlang.runtime.requirements import Condition, Keeper, back_to_last_match, fixed_length, shortest_suffix
from dqlang.runtime.summaries import Derived, Last
from dqlang.runtime.updates import one_key
from dqlang.runtime.variables import items_of, passed_for
from dqlang.semantics.effects import EffectAnalysis
from dqlang.semantics.model import SemanticModel, checked_model
from dqlang.semantics.symbols import SymbolTable
from dqlang.views.interface import Stratum
from dqlang.xdm.atomic import Untyped
from dqlang.xdm.items import Item
from dqlang.xdm.shapes import Shapes

Rule = Callable[[Evaluation], Sequence[host.Update]]
Key = Callable[[Evaluation], str | None]
_Node = TypeVar("_Node", bound=ast.Node)


@dataclass
class CompiledProgram:
    """A compiled program holds the entry points into the generated code of an application."""

    rules: dict[str, Rule] = field(default_factory=dict)
    keys: dict[tuple[str, str], Key] = field(default_factory=dict)
    """By slicing and queue."""
    routes: dict[str, Key] = field(default_factory=dict)
    requires: dict[str, Condition] = field(default_factory=dict)
    keepers: dict[str, Keeper] = field(default_factory=dict)
    """By slicing, for those with a `require`."""
    settings: dict[int, Callable[[Evaluation], str]] = field(default_factory=dict)
    """By the identity of the expression."""
    derived: list[Derived] = field(default_factory=list)
    """The summaries and indexes that the code asks the history for, one for each digest."""
    shapes: Mapping[str, Shapes] = field(default_factory=dict)
    """By queue."""
    reads: dict[str, list[SourceRead]] = field(default_factory=dict)
    """By rule."""
    relations: dict[str, RowMaker] = field(default_factory=dict)
    """For those that follow a history."""
    lookups: list[TableLookup] = field(default_factory=list)
    strata: list[Stratum] = field(default_factory=list)
    """The views. Each stratum comes after those that it reads."""
    source: str = ""

    def setting(self, expression: ast.Expr) -> str:
        """Evaluates a setting of a queue, a service or a schedule."""
        return self.settings[id(expression)](Evaluation(None, None, time_ns() // 1000))


def compile_program(
    program: ast.Program,
    variables: Mapping[str, object],
    *,
    rule_seconds: float,
    max_output_bytes: int | None = None,
    optimize: bool = True,
    diagnostics: Diagnostics | None = None,
    model: SemanticModel | None = None,
    finder: FileFinder | None = None,
) -> CompiledProgram:
    """Raises one error that lists all static errors. Warnings go to `diagnostics`.

    A missing external variable is an error only where it is read. `model` is the program's, if it is at hand.
    """
    model = model or checked_model(EffectAnalysis(SymbolTable(program)))
    externals = partial(_configured, variables=variables)
    warnings = Diagnostics() if diagnostics is None else diagnostics
    files = checked_files(model.symbols, finder or finder_for(program.modules))
    unit = Unit(model, externals, warnings, optimize=optimize, max_output_bytes=max_output_bytes, files=files)
    return _Linker(unit, rule_seconds).link()


class _Linker:
    """Writes a function for each entry point, and fills the program's tables once the module is loaded."""

    def __init__(self, unit: Unit, rule_seconds: float) -> None:
        self._declarations = unit.model.symbols.declarations
        self._slicings = {found.name for found in self._declarations if isinstance(found, ast.SlicingDecl)}
        self._unit = unit
        self._seconds = rule_seconds
        self._program = CompiledProgram()
        self._conditions: dict[str, Callable[[Evaluation], bool]] = {}
        self._last_matches: dict[str, Last] = {}
        self._unloaded: list[tuple[dict[Any, Any], object, Identifier, str | None]] = []

    def link(self) -> CompiledProgram:
        unit, program = self._unit, self._program
        for declaration in self._declarations:
            self._compile(Scope(unit, unit.prolog(declaration)), declaration)
        function_named = self._load_with_views() if unit.model.tables.strata else module.load(unit)
        for table, key, name, slicing in self._unloaded:
            table[key] = entered(function_named(name), self._seconds, slicing)
        program.relations = {name: without_raising(make, name) for name, make in program.relations.items()}
        program.lookups = static_lookups(unit.model)
        by_digest: dict[int, Derived] = {}
        for derived, _, _ in unit.parts.values():
            derived.code = entered(derived.code, self._seconds)
            by_digest.setdefault(derived.digest, derived)
        for slicing, code in self._conditions.items():
            holds = program.requires[slicing] = partial(_holds_for, code)
            last = self._last_matches.get(slicing)
            search = partial(back_to_last_match, holds, last) if last else partial(shortest_suffix, holds)
            program.keepers.setdefault(slicing, partial(_search_in_time, search, self._seconds))
        program.derived, program.shapes, program.source = list(by_digest.values()), unit.shapes, unit.writer.source
        return program

    def _load_with_views(self) -> Callable[[Identifier], Any]:
        from dqlang.compiler.views.strata import ViewCompiler  # An application without views starts without it.

        views = ViewCompiler(self._unit, self._seconds)
        function_named = module.load(self._unit)
        self._program.strata += views.linked(function_named)
        return function_named

    def _compile(self, scope: Scope, declaration: ast.Declaration) -> None:
        program, history = self._program, self._unit.history
        match declaration:
            case ast.RuleDecl(name, ast.Ref(target)):
                slicing = target if target in self._slicings else None
                body = history.plan(declaration.body, declaration, slicing)
                self._add(program.rules, name, replace(scope, slicing=slicing), body, _updates)
                is_reader = history.reads_history(declaration)
                program.reads[name] = reads_of(body, history, scope.unit.model.symbols) if is_reader else []
            case ast.SlicingDecl(name, members, requirement):
                for member in members:
                    key = history.plan(member.value, declaration)
                    self._add(program.keys, (name, member.queue.name), scope, key, _key)
                if requirement:
                    self._compile_requirement(replace(scope, slicing=name), declaration, requirement)
            case ast.RouteDecl(queue, value):
                self._add(program.routes, queue.name, scope, history.plan(value, declaration), _key)
            case ast.RelationDecl(name, source=ast.Ref(source)):
                slicing = source if source in self._slicings else None
                self._add(program.relations, name, replace(scope, slicing=slicing), declaration, relation_rows)
            case ast.QueueDecl() | ast.ServiceDecl() | ast.ScheduleDecl():
                for setting in _settings(declaration):
                    self._add(program.settings, id(setting), scope, history.plan(setting, declaration), _setting)

    def _compile_requirement(self, scope: Scope, slicing: ast.SlicingDecl, requirement: ast.Expr) -> None:
        history, name = self._unit.history, slicing.name
        self._add(self._conditions, name, scope, history.plan(requirement, slicing, name, is_condition=True), condition)
        if scope.optimize and (count := required_count(requirement)):
            self._program.keepers[name] = partial(fixed_length, count)
        elif scope.optimize and (part := history.required_match(requirement, scope.prolog)):
            self._last_matches[name] = with_count(scope, Last(name), part)

    def _add(
        self, table: dict[Any, Any], key: object, scope: Scope, node: _Node, write: Callable[[Scope, _Node], Code]
    ) -> None:
        w = scope.w
        with w.at(node.position), w.function() as function:
            w.add(Return(write(on_trigger(scope), node)))
        self._unloaded.append((table, key, function.name, scope.slicing))


def _holds_for(
    condition: Callable[[Evaluation], bool], evaluation: Evaluation, suffix: Sequence[host.HostMessage]
) -> bool:
    """Every search starts with one message, and goes on by putting one more in front."""
    if len(suffix) == 1:
        evaluation.suffix_states = {}
    evaluation.suffix = suffix
    return condition(evaluation)


def _search_in_time(
    search: Keeper, seconds: float, evaluation: Evaluation, messages: Sequence[host.HostMessage]
) -> int:
    """All the suffixes that are tried for one message share the time of one rule."""
    return entered(lambda ev: search(ev, messages), seconds)(evaluation)


def _updates(scope: Scope, node: ast.Expr) -> Code:
    return sequence(scope.w, scope.value(node))


def _key(scope: Scope, node: ast.Expr) -> Code:
    w, values = scope.w, atomic_sequence(scope, node)
    if not values.type.many:
        return py("{} or None", key_or_empty(w, values))
    return py("{} or None", w.call(one_key, values.form(TEXT if values.offers(TEXT) else ITEM)))


def _setting(scope: Scope, node: ast.Expr) -> Code:
    return text_or_empty(scope.w, present(scope.w, single_atomic(scope.focused(None), node, "a setting"), "a setting"))


def _settings(declaration: ast.QueueDecl | ast.ServiceDecl | ast.ScheduleDecl) -> Iterator[ast.Expr]:
    if isinstance(declaration, ast.ScheduleDecl):
        yield from filter(None, (declaration.cron, declaration.zone))
        return
    if isinstance(declaration, ast.QueueDecl):
        yield from filter(None, (*declaration.schemas, *declaration.rule_sets, declaration.retain))
    yield from (option.value for option in declaration.options)


def _configured(declaration: Global, variables: Mapping[str, object]) -> Sequence[Item] | None:
    """Text is untyped, so that it serves as a number too."""
    key = passed_for(declaration.name, variables) if isinstance(declaration, ast.VariableDecl) else None
    return None if key is None else [Untyped(item) if type(item) is str else item for item in items_of(variables[key])]
