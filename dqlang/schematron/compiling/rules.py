"""Compiles the phases of a schema. Those whose prologs agree become one module, and share their patterns."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from dqlang import ast
from dqlang.compiler import module
from dqlang.compiler.core.conversions import condition, single_atomic, text_or_empty
from dqlang.compiler.core.scope import Scope
from dqlang.compiler.python.code import Identifier, commas, py
from dqlang.compiler.python.statements import Assign, Evaluate, If, Return
from dqlang.compiler.values.flows import collected, first
from dqlang.compiler.values.forms import Value
from dqlang.compiler.values.types import Type
from dqlang.schematron.compiling.contexts import ContextTests, context_tests
from dqlang.schematron.compiling.emitting import RuleSetUnit, on_node
from dqlang.schematron.compiling.guards import Guard, guard_of
from dqlang.schematron.compiling.nodes import DOCUMENT
from dqlang.schematron.compiling.sharing import Lets, Rewriter, RuleVariable
from dqlang.schematron.compiling.shortcuts import as_test
from dqlang.schematron.model import Assertion, ContextRule, SchematronSchema, ValidationPhase
from dqlang.schematron.running.dispatch import Candidate, GuardedRule, RuleDispatcher
from dqlang.schematron.running.rule_set import CompiledPhase, CompiledRuleSet
from dqlang.schematron.running.validation import CompiledAssertion
from dqlang.semantics.effects import EffectAnalysis
from dqlang.semantics.model import checked_model
from dqlang.semantics.scopes import VariableKey, focus_use
from dqlang.semantics.symbols import SymbolTable


def compile_schema(schema: SchematronSchema, *, optimize: bool = True) -> CompiledRuleSet:
    """`optimize=False` gives the plain translation, against which tests hold the optimizations."""
    compiled: dict[int, CompiledPhase] = {}
    for group in _groups({id(phase): phase for phase in schema.phases.values()}.values()):
        compiled |= _GroupCompiler(group, optimize).compile()
    return CompiledRuleSet({name: compiled[id(phase)] for name, phase in schema.phases.items()}, schema.phase_errors)


@dataclass
class _Group:
    """Phases in which no name of a variable has two meanings."""

    phases: list[ValidationPhase] = field(default_factory=list)
    variables: dict[VariableKey, ast.VariableDecl] = field(default_factory=dict)

    def take(self, phase: ValidationPhase) -> bool:
        own = {found.name.expanded: found for found in phase.prolog.declarations if isinstance(found, ast.VariableDecl)}
        if any(self.variables.get(name, found) is not found for name, found in own.items()):
            return False
        self.phases.append(phase)
        self.variables |= own
        return True

    @property
    def prolog(self) -> ast.Module:
        declarations = {id(found): found for phase in self.phases for found in phase.prolog.declarations}
        return replace(self.phases[0].prolog, declarations=tuple(map(_on_document, declarations.values())))


def _groups(phases: Iterable[ValidationPhase]) -> list[_Group]:
    groups: list[_Group] = []
    for phase in phases:
        if not any(group.take(phase) for group in groups):
            groups.append(_Group())
            groups[-1].take(phase)
    return groups


def _on_document(declaration: ast.Declaration) -> ast.Declaration:
    """Gives a global variable its focus. That it then depends on the message has it computed for each document."""
    if isinstance(declaration, ast.VariableDecl) and declaration.value and focus_use(declaration.value):
        return replace(declaration, value=ast.SimpleMap(DOCUMENT, declaration.value))
    return declaration


class _WrittenRule(NamedTuple):
    """The names of a rule's functions."""

    contexts: list[tuple[ContextTests, Identifier | None, Identifier | None]]
    unguarded: Identifier
    guarded: list[tuple[Guard, Identifier]]

    def candidates(self, function_named: Callable[[Identifier], Any]) -> Iterator[Candidate]:
        rule = function_named(self.unguarded)
        if self.guarded:
            rule = GuardedRule(rule, [(guard, function_named(name)) for guard, name in self.guarded]).run
        for tests, *names in self.contexts:
            by_name, remainder = (function_named(name) if name else None for name in names)
            yield Candidate(tests.classes, tests.own, tests.parent, by_name, remainder, rule)


class _GroupCompiler:
    def __init__(self, group: _Group, optimize: bool) -> None:
        self._group = group
        query = ast.Query(group.prolog, ast.SequenceExpr())
        model = checked_model(EffectAnalysis(SymbolTable(query)), "double")
        self._unit = RuleSetUnit(model, optimize=optimize)
        self._scope = Scope(self._unit, self._unit.prolog(query.body))
        self._rewriter = Rewriter(model.effects, optimize=optimize)
        self._w = self._unit.writer

    def compile(self) -> dict[int, CompiledPhase]:
        """Returns the compiled phases by the identity of their models."""
        patterns = {id(pattern): pattern for phase in self._group.phases for pattern in phase.patterns}
        written = {key: list(map(self._rule, pattern.rules)) for key, pattern in patterns.items()}
        function_named = module.load(self._unit)
        loaded = {
            key: [each for rule in rules for each in rule.candidates(function_named)] for key, rules in written.items()
        }
        return {
            id(phase): CompiledPhase(
                RuleDispatcher([loaded[id(each)] for each in phase.patterns]), _prefixes(phase.prolog)
            )
            for phase in self._group.phases
        }

    def _rule(self, rule: ContextRule) -> _WrittenRule:
        optimize, self._w.position = self._unit.optimize, rule.position
        contexts = [
            (tests, self._test(tests.by_name, Type(tests.classes)), self._test(tests.remainder, Type(tests.classes)))
            for tests in context_tests(rule.context, optimize=optimize)
        ]
        node = Type(frozenset[type]().union(*(tests.classes for tests, _, _ in contexts)))
        lets = self._variables(rule)
        by_guard: dict[Guard | None, dict[int, Assertion]] = {None: {}}
        for place, assertion in enumerate(rule.assertions):
            by_guard.setdefault(guard_of(assertion) if optimize else None, {})[place] = assertion
        functions = {guard: self._assertions(assertions, node, lets) for guard, assertions in by_guard.items()}
        return _WrittenRule(contexts, functions[None], [(guard, name) for guard, name in functions.items() if guard])

    def _test(self, test: ast.Expr | None, node: Type) -> Identifier | None:
        if test is None:
            return None
        with self._w.function(1) as function:
            scope = on_node(self._scope, Value.of(function.parameters[0], node))
            self._w.add(Return(condition(scope, self._rewriter.expression(test, {}))))
        return function.name

    def _variables(self, rule: ContextRule) -> Lets:
        lets: dict[VariableKey, RuleVariable] = {}
        for let in rule.variables:
            value = let.value
            if let.variable.type:
                value = ast.Flwor((let,), ast.VariableRef(let.variable.name))
            lets[let.variable.name.expanded] = self._rewriter.variable(value, lets)
        return lets

    def _assertions(self, assertions: Mapping[int, Assertion], node: Type, lets: Lets) -> Identifier:
        with self._w.function(1) as function:
            scope = on_node(self._scope, Value.of(function.parameters[0], node))
            for place, assertion in assertions.items():
                self._assertion(scope, place, assertion, lets)
        return function.name

    def _assertion(self, scope: Scope, place: int, assertion: Assertion, lets: Lets) -> None:
        w, rewritten = self._w, self._rewriter.expression
        keyword = "report" if assertion.is_report else "assert"
        compiled = CompiledAssertion(
            place, keyword, assertion.id or "", assertion.flag or "", assertion.role or "", assertion.position
        )
        w.add(Assign(py("ev.assertion"), w.constant(compiled)))
        holds = condition(scope, rewritten(as_test(assertion.test), lets))
        with w.block(If(holds if assertion.is_report else py("not ({})", holds))):
            details = [text_or_empty(w, single_atomic(scope, rewritten(assertion.message, lets), "a message"))]
            if assertion.subject:
                details.append(collected(w, first(w, scope.result(rewritten(assertion.subject, lets)))).code)
            w.add(Evaluate(py("ev.report({})", commas(details))))


def _prefixes(prolog: ast.Module) -> dict[str, str]:
    """The first prefix that the rule set declares for each namespace."""
    declared = (found for found in reversed(prolog.declarations) if isinstance(found, ast.NamespaceDecl))
    return {found.uri: found.prefix for found in declared}
