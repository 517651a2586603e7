"""Follows selections of the history through variables and calls, and specializes the functions that they pass through.

A function has one specialization for each kind of call, however large it is and however many calls lead to it.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeGuard

from dqlang import ast
from dqlang.compiler.history.nodes import Selection, Source, SourceParameter, Specialization
from dqlang.compiler.values import types
from dqlang.functions.traits import Demand, Dependency
from dqlang.semantics.declared_types import sequence_type
from dqlang.semantics.effects import EffectAnalysis, builtin_use
from dqlang.semantics.results import is_partial
from dqlang.semantics.scopes import VariableKey, bound_by
from dqlang.xdm.nodes import Attribute, Document, Element, Text

MAX_SPECIALIZATIONS = 64
"""How many one call may add for one rule. Functions that each pass two paths on would double them at every level."""
READING = Dependency.HISTORY | Dependency.SUFFIX


@dataclass(frozen=True, slots=True)
class Environment:
    """An environment holds what is known about the history at one place in a tree."""

    slicing: str | None = None
    is_condition: bool = False
    variables: Mapping[VariableKey, Selection | None] = field(default_factory=dict)
    """All local variables, each with the selection whose key it holds."""

    @classmethod
    def inside(cls, function: Specialization) -> "Environment":
        names = (parameter.name.expanded for parameter in function.original.parameters)
        return cls(function.slicing, function.is_condition, dict(zip(names, function.parameters, strict=True)))

    def binding(self, names: Iterable[ast.Name], selection: Selection | None = None) -> "Environment":
        return replace(self, variables={**self.variables, **{name.expanded: selection for name in names}})


class SelectionAnalysis:
    """Tells which expressions are selections. Without `optimize`, those are only the calls that name a source."""

    def __init__(self, effects: EffectAnalysis, *, optimize: bool) -> None:
        self._effects = effects
        self._optimize = optimize
        self._specializations: dict[object, Specialization] = {}
        self._added = Counter[int]()

    def start_body(self) -> None:
        """Renews the allowance of specializations, for the next rule or definition."""
        self._added.clear()

    def selection(self, node: ast.Expr, env: Environment) -> Selection | None:
        steps: list[ast.Step] = []
        while self._optimize and isinstance(node, ast.Path) and is_plain(node.right):
            steps.append(node.right)
            node = node.left
        head = self._head(node, env)
        return head and Selection(head.source, (*head.steps, *reversed(steps)))

    def environments(self, flwor: ast.Flwor, env: Environment) -> list[Environment]:
        """Returns the environment of each clause, and last that of the result."""
        found = [env]
        # `group by` concatenates the values of a variable, which no one key can stand for.
        last_group = max((n for n, each in enumerate(flwor.clauses) if isinstance(each, ast.GroupByClause)), default=-1)
        for index, clause in enumerate(flwor.clauses):
            selection = None
            if self._optimize and isinstance(clause, ast.LetClause) and index > last_group:
                selection = _matching(self.selection(clause.value, env), clause.variable.type)
            found.append(env := env.binding(bound_by(clause), selection))
        return found

    def generic(self, function: ast.FunctionDecl) -> Specialization:
        """Returns the specialization that serves any call."""
        return self._specialization(function, Environment(), [None] * len(function.parameters), Demand.NODES)

    def callee(
        self, call: ast.FunctionCall, env: Environment, demand: Demand | None
    ) -> tuple[Specialization, list[Selection | None]] | None:
        """Returns the specialization for a call that involves the history, and the selections that the call passes.

        Without a demand, the function returns a key if its result is a selection.
        """
        function = self._effects.symbols.function(call)
        if not (self._optimize and isinstance(function, ast.FunctionDecl)) or is_partial(call):
            return None
        is_recursive = self._effects.is_recursive(function)
        arguments = [
            _matching(self.selection(argument, env), parameter.type)
            for argument, parameter in zip(call.arguments, function.parameters, strict=True)
        ]
        if is_recursive:  # A path that grows with each call would never stop giving new specializations.
            arguments = [None if each and _has_grown(each) else each for each in arguments]
        if not (any(arguments) or self._effects.of(function).depends & READING):
            return None
        found = self._specialization(function, env, arguments, Demand.NODES if is_recursive else demand, call)
        return found, [argument if taken else None for argument, taken in zip(arguments, found.parameters, strict=True)]

    def _head(self, node: ast.Expr, env: Environment) -> Selection | None:
        match node:
            case ast.VariableRef(name):
                return env.variables.get(name.expanded)
            case ast.Flwor(clauses, result) if self._optimize and all(isinstance(c, ast.LetClause) for c in clauses):
                return self.selection(result, self.environments(node, env)[-1])
            case ast.FunctionCall() if source := named_source(node, env):
                return Selection(source)
            case ast.FunctionCall() if found := self.callee(node, env, None):
                returned, arguments = found[0].result, found[1]
                if returned and isinstance(origin := returned.source.origin, SourceParameter):
                    passed = arguments[origin.index]
                    return passed and Selection(passed.source, returned.steps)
                return returned
        return None

    def _specialization(
        self,
        function: ast.FunctionDecl,
        env: Environment,
        arguments: Sequence[Selection | None],
        demand: Demand | None,
        call: ast.FunctionCall | None = None,
    ) -> Specialization:
        effects = self._effects.of(function)
        slicing = env.slicing if effects.reads_own_slice else None
        is_condition = env.is_condition and Dependency.SUFFIX in effects.depends
        shapes = tuple(each and (each.source.name, each.source.is_queue, each.steps) for each in arguments)
        key = id(function), slicing, is_condition, shapes, demand
        if key in self._specializations:
            return self._specializations[key]
        self._added[id(call)] += any(arguments)
        if any(arguments) and self._added[id(call)] > MAX_SPECIALIZATIONS:
            found = self._specialization(function, env, [None] * len(arguments), demand)
        else:
            parameters = tuple(each and _as_parameter(each, index) for index, each in enumerate(arguments))
            found = Specialization(function, slicing, is_condition, parameters, demand or Demand.NODES)
            if demand is None and function.body:
                found.result = _matching(self.selection(function.body, Environment.inside(found)), function.returns)
        self._specializations[key] = found
        return found


def named_source(call: ast.FunctionCall, env: Environment) -> Source | None:
    """Returns the queue or the slicing that a call of a built-in function reads, if that is known before it runs."""
    use = builtin_use(call)
    if not (use and use.builtin.names and Dependency.HISTORY in use.builtin.depends) or is_partial(call):
        return None
    name = env.slicing if use.effects.reads_own_slice else use.name
    return None if name is None else Source(name, use.builtin.names.kind == "queue", call.position)


def is_plain(step: ast.Expr) -> TypeGuard[ast.Step]:
    """Whether a step selects elements, attributes or texts just below its node, with nothing that could fail."""
    if not isinstance(step, ast.Step) or step.predicates or step.axis not in ("child", "attribute"):
        return False
    return isinstance(step.test, ast.NameTest) or step.test == ast.KindTest("text")


def node_class(selection: Selection) -> type:
    """Returns the class of the selected nodes."""
    if not selection.steps:
        return Document
    last = selection.steps[-1]
    return Text if isinstance(last.test, ast.KindTest) else Attribute if last.axis == "attribute" else Element


def _matching(selection: Selection | None, type: ast.SequenceType | None) -> Selection | None:
    """Returns the selection, unless its nodes would have to be checked against the type or converted to it."""
    return selection if selection and types.many([node_class(selection)]).conforms_to(sequence_type(type)) else None


def _as_parameter(argument: Selection, index: int) -> Selection:
    return Selection(argument.source._replace(origin=SourceParameter(index, len(argument.steps))), argument.steps)


def _has_grown(selection: Selection) -> bool:
    origin = selection.source.origin
    return isinstance(origin, SourceParameter) and len(selection.steps) > origin.step_count
