"""Compiles an application: its rules, its keys, its `require` conditions and the settings of its queues."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from time import time_ns
from typing import Any

from dqlang import ast, host
from dqlang.compiler import messages
from dqlang.compiler.conversions import atomic_sequence, condition, key_or_empty, present, single_atomic, text_or_empty
from dqlang.compiler.requirements import last_match, required_count
from dqlang.compiler.scope import Focus, Read, Scope, Traits
from dqlang.compiler.unit import Unit
from dqlang.compiler.values import ITEM, TEXT, sequence
from dqlang.context import Evaluation
from dqlang.errors import Position, XQueryError
from dqlang.runtime.entry import entered
from dqlang.runtime.requirements import Condition, Keeper, back_to_last_match, fixed_length, shortest_suffix
from dqlang.runtime.summaries import Derived, Last
from dqlang.runtime.updates import one_key
from dqlang.runtime.variables import items_of, passed_for
from dqlang.xdm.atomic import Untyped
from dqlang.xdm.items import Item
from dqlang.xdm.shapes import Shapes

Rule = Callable[[Evaluation], Sequence[host.Update]]
Key = Callable[[Evaluation], str | None]
_DEFINITIONS = (ast.FunctionDecl, ast.VariableDecl, ast.Setter, ast.DecimalFormatDecl, ast.NamespaceDecl)
_Write = Callable[[Scope, ast.Expr], str]


@dataclass
class CompiledProgram:
    rules: dict[str, Rule] = field(default_factory=dict)
    keys: dict[tuple[str, str], Key] = field(default_factory=dict)
    """By slicing and queue."""
    routes: dict[str, Key] = field(default_factory=dict)
    requires: dict[str, Condition] = field(default_factory=dict)
    keepers: dict[str, Keeper] = field(default_factory=dict)
    """For each slicing with a `require`."""
    settings: dict[int, Callable[[Evaluation], str]] = field(default_factory=dict)
    """By the identity of the expression."""
    derived: list[Derived] = field(default_factory=list)
    """The summaries and indexes that the code asks the history for."""
    shapes: Mapping[str, Shapes] = field(default_factory=dict)
    """By queue."""
    reads: dict[str, list[Read]] = field(default_factory=dict)
    """By rule."""
    warnings: list[tuple[Position | None, str]] = field(default_factory=list)
    source: str = ""

    def setting(self, expression: ast.Expr) -> str:
        """The value of one of a queue's settings."""
        return self.settings[id(expression)](Evaluation(None, None, time_ns() // 1000))


def compile_program(
    program: ast.Program,
    variables: Mapping[str, object],
    *,
    rule_seconds: float,
    max_output_bytes: int | None = None,
    optimize: bool = True,
) -> CompiledProgram:
    """Raises the static errors. A missing external variable is an error only where it is read."""
    definitions = [found for found in program.declarations if isinstance(found, _DEFINITIONS)]
    fingerprint = repr((definitions, sorted(variables.items())))
    externals = partial(_configured, variables=variables)
    unit = Unit(
        program.modules,
        externals,
        optimize=optimize,
        is_application=True,
        numbers="decimal",
        fingerprint=fingerprint,
        max_output_bytes=max_output_bytes,
    )
    return _Linker(program, unit, rule_seconds).link()


class _Linker:
    """Writes a function for each entry point, and fills the program's tables once the module is loaded."""

    def __init__(self, program: ast.Program, unit: Unit, rule_seconds: float) -> None:
        self._slicings = {found.name for found in program.declarations if isinstance(found, ast.SlicingDecl)}
        self._unit = unit
        self._seconds = rule_seconds
        self._program = CompiledProgram()
        self._conditions: dict[str, Callable[[Evaluation], bool]] = {}
        self._last_matches: dict[str, Last] = {}
        self._unloaded: list[tuple[dict[Any, Any], object, str, str | None]] = []

    def link(self) -> CompiledProgram:
        unit, program = self._unit, self._program
        for module, scope in unit.scopes:
            for declaration in module.declarations:
                self._compile(replace(scope, traits=Traits()), declaration)
        functions = unit.load()
        for table, key, name, slicing in self._unloaded:
            table[key] = entered(functions[name], self._seconds, slicing)
        for derived in unit.summaries.all:
            derived.code = entered(derived.code, self._seconds)
        for slicing, code in self._conditions.items():
            holds = program.requires[slicing] = partial(_holds_for, code)
            last = self._last_matches.get(slicing)
            search = partial(back_to_last_match, holds, last) if last else partial(shortest_suffix, holds)
            program.keepers.setdefault(slicing, partial(_search_in_time, search, self._seconds))
        program.derived, program.warnings, program.source = unit.summaries.all, list(unit.warnings), unit.writer.source
        program.shapes = unit.shapes
        return program

    def _compile(self, scope: Scope, declaration: ast.Declaration) -> None:
        program = self._program
        match declaration:
            case ast.RuleDecl(name, ast.Ref(target)):
                own = replace(scope, slicing=target if target in self._slicings else None)
                self._add(program.rules, name, own, declaration.body, _updates)
                program.reads[name] = scope.traits.reads
            case ast.SlicingDecl(name, members, requirement):
                for member in members:
                    self._add(program.keys, (name, member.queue.name), scope, member.value, _key)
                if requirement:
                    self._compile_requirement(replace(scope, slicing=name, is_condition=True), name, requirement)
            case ast.RouteDecl():
                self._add(program.routes, declaration.queue.name, scope, declaration.value, _key)
            case ast.QueueDecl():
                for expression in _settings(declaration):
                    self._add(program.settings, id(expression), scope, expression, _setting)
            case ast.ContextItemDecl():
                raise XQueryError("XQST0113", "a rule's context item is its message", declaration.position)

    def _compile_requirement(self, scope: Scope, slicing: str, requirement: ast.Expr) -> None:
        self._add(self._conditions, slicing, scope, requirement, condition)
        if scope.optimize and (count := required_count(requirement)):
            self._program.keepers[slicing] = partial(fixed_length, count)
        elif scope.optimize and (last := last_match(scope, slicing, requirement)):
            self._last_matches[slicing] = last

    def _add(self, table: dict[Any, Any], key: object, scope: Scope, node: ast.Expr, write: _Write) -> None:
        w = scope.w
        w.position = node.position
        with w.function() as (function, _):
            trigger = messages.trigger(scope)
            w.line(f"return {write(scope.focused(Focus(trigger) if trigger else None), node)}")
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


def _updates(scope: Scope, node: ast.Expr) -> str:
    return sequence(scope.w, scope.value(node))


def _key(scope: Scope, node: ast.Expr) -> str:
    w, values = scope.w, atomic_sequence(scope, node)
    if not values.type.many:
        return f"{key_or_empty(w, values)} or None"
    return f"{w.call(one_key, values.form(TEXT if values.offers(TEXT) else ITEM))} or None"


def _setting(scope: Scope, node: ast.Expr) -> str:
    return text_or_empty(scope.w, present(scope.w, single_atomic(scope.focused(None), node, "a setting"), "a setting"))


def _settings(queue: ast.QueueDecl) -> Iterator[ast.Expr]:
    yield from filter(None, (queue.schema, queue.retain))
    yield from (option.value for option in queue.options)


def _configured(name: ast.Name, variables: Mapping[str, object]) -> Sequence[Item] | None:
    """Text is untyped, so that it serves as a number too."""
    key = passed_for(name, variables)
    return None if key is None else [Untyped(item) if type(item) is str else item for item in items_of(variables[key])]
