"""Runs a rule on terms in place of values, as the paper's Figure 4 does, and notes what it reads and writes."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import singledispatchmethod
from itertools import count
from typing import NamedTuple, TypeVar

from dqlang import ast
from dqlang.errors import Position
from topology.keys.binding import bound_by, is_in_trigger, only_items, relative_to
from topology.keys.conditions import Conditions
from topology.keys.constructors import as_direct
from topology.keys.stability import are_stable, is_stable
from topology.keys.terms import (
    ROOT_ELEMENT,
    TRIGGER,
    UNKNOWN,
    Item,
    Slice,
    Spelling,
    as_text,
    bounded,
    is_call,
    is_guard,
    plain_steps,
    qs,
)
from topology.model.application import DYNAMIC
from topology.model.reach import Definition, Reach, looks_up_functions

_MAX_INLINED_CALLS = 200
_MAX_CALL_DEPTH = 8
_ON_THE_FOCUS = ("string", "data", "name", "local-name", "namespace-uri", "normalize-space", "number", "root")
_ON_THE_MESSAGE = ("message", "id", "property", "slicekey")
_CAST_ALIKE = ("string", "integer", "decimal", "double", "int", "long", "date", "dateTime", "boolean")
"""The types for which passing an argument gives what a cast gives."""
_TRANSPARENT = (
    *(ast.Literal, ast.SequenceExpr, ast.Logical, ast.Comparison, ast.Arithmetic, ast.Unary, ast.Concatenation),
    *(ast.Cast, ast.Castable, ast.SetOperation, ast.KindTest),
    *(ast.StringConstructor, ast.DirectAttribute, ast.Enclosed, ast.NamespaceAttribute),
)
"""Their terms are themselves, with terms for children."""

_Node = TypeVar("_Node", bound=ast.Node)


class Read(NamedTuple):
    """One access to the history."""

    slicing: str | None
    """`DYNAMIC` for a dynamic queue; `None` where there is no telling which slicing, or for a whole queue."""
    key: ast.Expr
    position: Position | None
    whole_queue: str | None = None


class Write(NamedTuple):
    """One `enqueue`, or the creation or destruction of a dynamic queue."""

    queue: str
    message: ast.Expr
    properties: Mapping[str, ast.Expr]
    position: Position | None
    conditions: Conditions = Conditions()
    changes_queue: bool = False


@dataclass
class Trace:
    reads: list[Read] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)


class _Scope(NamedTuple):
    variables: Mapping[tuple[str, str], ast.Expr]
    focus: ast.Expr
    calls: tuple[int, ...] = ()
    """The functions that are being inlined."""
    conditions: Conditions = Conditions()

    def bind(self, name: ast.Name, value: ast.Expr) -> "_Scope":
        return self._replace(variables={**self.variables, name.expanded: bounded(value)})

    def branch(self, choice: int, number: int) -> "_Scope":
        return self._replace(conditions=self.conditions.in_branch(choice, number))

    def given(self, condition: ast.Expr) -> "_Scope":
        return self._replace(conditions=self.conditions.given(condition))


class Tracer:
    """Traces one rule, or one key's expression."""

    def __init__(self, reach: Reach, spelling: Spelling, slicing: str | None = None) -> None:
        self.trace = Trace()
        self._reach = reach
        self._spelling = spelling
        self._slicing = slicing
        self._bindings = count()
        self._inlined_calls = 0
        self._seen_blindly: set[int] = set()
        self._stable_globals: dict[tuple[str, str], bool] = {}

    def term(self, expression: ast.Expr) -> ast.Expr:
        return bounded(self._term(expression, _Scope({}, TRIGGER)))

    def _term(self, expression: ast.Expr, scope: _Scope) -> ast.Expr:
        term = self._visit(expression, scope)
        assert isinstance(term, ast.Expr)
        return term

    def _children(self, parent: _Node, scope: _Scope) -> _Node:
        return ast.map_children(parent, lambda child: self._visit(child, scope))

    @singledispatchmethod
    def _visit(self, node: ast.Node, scope: _Scope) -> ast.Node:
        if isinstance(node, _TRANSPARENT):
            term = self._children(node, scope)
            return UNKNOWN if isinstance(term, ast.Cast | ast.Castable) and term.type_name.local == "QName" else term
        if isinstance(node, ast.InlineFunction):
            scope = scope._replace(focus=UNKNOWN)
        for name in bound_by(node):
            scope = scope.bind(name, UNKNOWN)
        self._children(node, scope)
        return UNKNOWN

    @_visit.register
    def _reference(self, node: ast.FunctionRef, scope: _Scope) -> ast.Node:
        if looks_up_functions(node) or node.name.expanded in ((ast.QS, "slice"), (ast.QS, "queue")):
            self.trace.reads.append(Read(None, UNKNOWN, node.position))
        self._see_blindly(self._reach.definitions(node))
        return UNKNOWN

    @_visit.register
    def _name(self, node: ast.Name | ast.NameTest, scope: _Scope) -> ast.Node:
        return self._spelling.name(node)

    @_visit.register
    def _constructor(self, node: ast.DirectElement | ast.ComputedNode, scope: _Scope) -> ast.Node:
        if element := as_direct(node):
            return self._children(element, scope)
        self._children(node, scope)
        return UNKNOWN

    @_visit.register
    def _try(self, node: ast.TryCatch, scope: _Scope) -> ast.Node:
        term = ast.TryCatch(self._term(node.body, scope), tuple(self._children(each, scope) for each in node.catches))
        if plain_steps(term.body) is not None:  # It cannot fail.
            return term.body
        return term if is_guard(term) else UNKNOWN

    @_visit.register
    def _if(self, node: ast.IfExpr, scope: _Scope) -> ast.Node:
        choice, branches = next(self._bindings), []
        for number, branch in enumerate(node.branches, 1):
            condition = self._term(branch.condition, scope)
            inside = scope.branch(choice, number).given(condition)
            branches.append(ast.Branch(condition, self._term(branch.result, inside)))
        return ast.IfExpr(tuple(branches), self._term(node.otherwise, scope.branch(choice, 0)))

    @_visit.register
    def _switch(self, node: ast.Switch, scope: _Scope) -> ast.Node:
        choice, operand = next(self._bindings), self._term(node.operand, scope)
        cases = tuple(self._children(case, scope.branch(choice, number)) for number, case in enumerate(node.cases, 1))
        return ast.Switch(operand, cases, self._term(node.default, scope.branch(choice, 0)))

    @_visit.register
    def _typeswitch(self, node: ast.Typeswitch, scope: _Scope) -> ast.Node:
        choice, operand = next(self._bindings), self._term(node.operand, scope)
        for number, case in enumerate((*node.cases, node.default)):
            matched = self._matched(operand, case)
            inside = scope.branch(choice, number)
            self._term(case.result, inside.bind(case.variable, matched) if case.variable else inside)
        return UNKNOWN

    def _matched(self, operand: ast.Expr, case: ast.TypeCase) -> ast.Expr:
        """The operand as a case's variable. Naming the root element shows that the cases exclude each other."""
        match case.types:
            case (ast.SequenceType(ast.KindTest("element", ast.Name() as name)),) if operand == ROOT_ELEMENT:
                return ast.Path(TRIGGER, ast.Step("child", self._spelling.name(ast.NameTest(*name.expanded))))
        return operand

    @_visit.register
    def _focus(self, node: ast.ContextItem, scope: _Scope) -> ast.Node:
        return scope.focus

    @_visit.register
    def _root(self, node: ast.Root, scope: _Scope) -> ast.Node:
        return TRIGGER if is_in_trigger(scope.focus) else UNKNOWN

    @_visit.register
    def _variable(self, node: ast.VariableRef, scope: _Scope) -> ast.Node:
        if (value := scope.variables.get(node.name.expanded)) is not None:
            return value
        if (name := node.name.expanded) not in self._stable_globals:
            definitions = self._reach.definitions(node)
            self._stable_globals[name] = bool(definitions) and are_stable(definitions)
            self._see_blindly(definitions)
        return self._children(node, scope) if self._stable_globals[name] else UNKNOWN

    @_visit.register
    def _step(self, node: ast.Step, scope: _Scope) -> ast.Node:
        return self._along(scope.focus, node, scope)

    @_visit.register
    def _path(self, node: ast.Path | ast.SimpleMap, scope: _Scope) -> ast.Node:
        left = self._term(node.left, scope)
        if isinstance(node, ast.Path) and isinstance(node.right, ast.Step):
            return self._along(left, node.right, scope)
        return type(node)(left, self._for_each(left, node.right, scope))

    @_visit.register
    def _filter(self, node: ast.Filter, scope: _Scope) -> ast.Node:
        base = self._term(node.base, scope)
        return ast.Filter(base, self._for_each(base, node.predicate, scope))

    def _along(self, start: ast.Expr, step: ast.Step, scope: _Scope) -> ast.Expr:
        bare = self._children(ast.Step(step.axis, step.test), scope)
        predicates = tuple(self._for_each(ast.Path(start, bare), predicate, scope) for predicate in step.predicates)
        return ast.Path(start, dataclasses.replace(bare, predicates=predicates))

    def _for_each(self, items: ast.Expr, expression: ast.Expr, scope: _Scope) -> ast.Expr:
        """The term of an expression that has each of the items as its focus, relative to that focus again."""
        if is_call(expression, ast.FN, "last") and not expression.arguments:
            return ast.FunctionCall(self._spelling.function(expression.name))
        focus = Item(bounded(items), next(self._bindings))
        return relative_to(focus, bounded(self._term(expression, scope._replace(focus=focus))))

    @_visit.register
    def _flwor(self, node: ast.Flwor, scope: _Scope) -> ast.Node:
        bound: list[ast.Name] = []
        for clause in node.clauses:
            scope = self._clause(clause, scope)
            bound += bound_by(clause)
            if isinstance(clause, ast.GroupByClause):
                for name in bound:
                    scope = scope.bind(name, UNKNOWN)
        result = self._term(node.result, scope)
        return result if all(isinstance(clause, ast.LetClause) for clause in node.clauses) else UNKNOWN

    def _clause(self, clause: ast.Clause, scope: _Scope) -> _Scope:
        if isinstance(clause, ast.LetClause):
            return scope.bind(clause.variable.name, self._term(clause.value, scope))
        if isinstance(clause, ast.ForClause):
            item = Item(self._term(clause.source, scope), next(self._bindings))
            scope = scope.bind(clause.variable.name, item)
            scope = scope._replace(conditions=scope.conditions.for_each(item.source, clause.allowing_empty))
            return scope.bind(clause.at, UNKNOWN) if clause.at else scope
        if isinstance(clause, ast.WhereClause):
            return scope.given(self._term(clause.condition, scope))
        if isinstance(clause, ast.WindowClause):
            scope = scope._replace(conditions=scope.conditions.repeated())
        for name in bound_by(clause):
            scope = scope.bind(name, UNKNOWN)
        self._children(clause, scope)
        return scope

    @_visit.register
    def _call(self, node: ast.FunctionCall, scope: _Scope) -> ast.Node:
        arguments = tuple(self._term(argument, scope) for argument in node.arguments)
        if not arguments and is_call(node, ast.FN, *_ON_THE_FOCUS):
            arguments = (scope.focus,)
        call = ast.FunctionCall(self._spelling.function(node.name), arguments)
        if node.name.uri == ast.QS:
            return self._queue_function(node, arguments)
        reference = ast.FunctionRef(node.name, len(arguments), position=node.position)
        if looks_up_functions(node):
            return self._visit(reference, scope)
        definitions = self._reach.definitions(reference)
        if definitions and isinstance(function := definitions[0], ast.FunctionDecl):
            result = self._inline(function, arguments, scope)
            return call if UNKNOWN in ast.walk(result) and _returns_key(function, definitions) else result
        return call if is_stable(call) and (arguments or is_call(call, ast.FN, "true", "false")) else UNKNOWN

    def _inline(self, function: ast.FunctionDecl, arguments: tuple[ast.Expr, ...], caller: _Scope) -> ast.Expr:
        self._inlined_calls += 1
        is_affordable = self._inlined_calls <= _MAX_INLINED_CALLS and len(caller.calls) < _MAX_CALL_DEPTH
        if function.body is None or id(function) in caller.calls or not is_affordable:
            self._see_blindly([function])
            return UNKNOWN
        scope = _Scope({}, UNKNOWN, (*caller.calls, id(function)), caller.conditions)
        for parameter, argument in zip(function.parameters, arguments, strict=True):
            scope = scope.bind(parameter.name, self._passed_as(parameter.type, argument))
        return bounded(self._passed_as(function.returns, self._term(function.body, scope)))

    def _passed_as(self, declared: ast.SequenceType | None, value: ast.Expr) -> ast.Expr:
        if declared is None or not isinstance(declared.item, ast.AtomicType) or value == UNKNOWN:
            return value
        name = declared.item.name
        if name.local == "anyAtomicType":
            return ast.FunctionCall(self._spelling.function(ast.Name(ast.FN, "data")), (value,))
        if name.local in _CAST_ALIKE and declared.occurrence in ("", "?"):
            return ast.Cast(value, self._spelling.name(name), optional=True)
        return UNKNOWN

    def _queue_function(self, node: ast.FunctionCall, arguments: tuple[ast.Expr, ...]) -> ast.Expr:
        name = node.name.local
        written = node.arguments[-1] if node.arguments else ast.Literal(self._slicing or "")
        literal = written.value if isinstance(written, ast.Literal) and isinstance(written.value, str) else None
        if name == "slice":
            key = only_items(arguments[0]) if arguments else qs("slicekey", literal or "")
            self.trace.reads.append(Read(literal or None, key, node.position))
            return Slice(literal, key) if literal else UNKNOWN
        if name == "queue" and arguments:
            self.trace.reads.append(
                Read(None if literal else DYNAMIC, only_items(arguments[0]), node.position, literal)
            )
        if name == "key":
            return dataclasses.replace(qs(name), arguments=arguments)
        if name == "slicekey" and not arguments:
            return qs(name, literal) if literal else UNKNOWN
        own_arity = 0 if name in ("message", "id") else 1
        if name in _ON_THE_MESSAGE and arguments[own_arity:] in ((), (TRIGGER,)):
            return dataclasses.replace(qs(name), arguments=arguments[:own_arity])
        return UNKNOWN

    @_visit.register
    def _enqueue(self, node: ast.EnqueueExpr, scope: _Scope) -> ast.Node:
        properties = {"correlation": qs("property", "correlation")} | {
            option.name: self._text(option.value, scope) for option in node.properties
        }
        if isinstance(node.target, ast.Ref):
            queue, properties["queue"] = node.target.name, ast.Literal(node.target.name)
        else:
            queue, properties["queue"] = DYNAMIC, self._text(node.target, scope)
        message = self._term(node.message, scope)
        self.trace.writes.append(Write(queue, message, properties, node.position, scope.conditions))
        return UNKNOWN

    @_visit.register
    def _queue_change(self, node: ast.CreateQueueExpr | ast.DestroyQueueExpr, scope: _Scope) -> ast.Node:
        name = {"queue": self._text(node.name, scope)}
        self.trace.writes.append(Write(DYNAMIC, UNKNOWN, name, node.position, scope.conditions, changes_queue=True))
        return UNKNOWN

    def _text(self, expression: ast.Expr, scope: _Scope) -> ast.Expr:
        return as_text(only_items(self._term(expression, scope)))

    def _see_blindly(self, definitions: Iterable[Definition]) -> None:
        """Notes what functions and global variables do, whatever their arguments may be."""
        for definition in definitions:
            if id(definition) not in self._seen_blindly:
                self._seen_blindly.add(id(definition))
                calls = (id(definition),) * _MAX_CALL_DEPTH
                self._visit(definition, _Scope({}, UNKNOWN, calls, Conditions().repeated()))


def _returns_key(function: ast.FunctionDecl, definitions: Iterable[Definition]) -> bool:
    """Whether a call may stand for the result. One that builds a message tells more with its body in its place."""
    return are_stable(definitions) and not any(
        isinstance(part, ast.DirectElement | ast.ComputedNode) for part in ast.walk(function)
    )
