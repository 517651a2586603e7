"""Executes a rule symbolically, as the paper's Figure 4 does, to find the keys of what it reads and writes."""

import dataclasses
from collections import deque
from collections.abc import Iterable, Mapping
from functools import singledispatchmethod
from itertools import count
from typing import NamedTuple, TypeVar

from dqlang import ast
from dqlang.functions.traits import OWN_SLICING, Dependency
from dqlang.semantics.effects import BuiltinUse, EffectAnalysis, builtin_use, node_effects
from dqlang.semantics.scopes import VariableKey, bound_by, scoped_children
from topology.formats.messages import DYNAMIC
from topology.keys.accesses import HistoryRead, RuleTrace, Write
from topology.keys.conditions import Conditions
from topology.keys.constructors import as_direct
from topology.keys.focus import is_in_trigger, only_items, relative_to
from topology.keys.terms import (
    KNOWN_TO_ROUTES,
    ROOT_ELEMENT,
    TRIGGER,
    TRIGGER_JSON,
    UNKNOWN,
    Item,
    Slice,
    Spelling,
    as_text,
    bounded,
    is_guard,
    plain_steps,
    qs,
    with_named_slicing,
)

_MAX_INLINED_CALLS = 200
_MAX_CALL_DEPTH = 8
_CAST_ALIKE = ("string", "integer", "decimal", "double", "int", "long", "date", "dateTime", "boolean")
"""The types for which passing an argument gives what a cast gives."""
_TRANSPARENT = (
    *(ast.Literal, ast.SequenceExpr, ast.Logical, ast.Comparison, ast.Arithmetic, ast.Unary, ast.Concatenation),
    *(ast.Cast, ast.Castable, ast.SetOperation, ast.KindTest),
    *(ast.StringConstructor, ast.DirectAttribute, ast.Enclosed, ast.NamespaceAttribute),
    *(ast.MapConstructor, ast.MapEntry),
)
"""The term of such a node is the node itself, with terms for its children."""

_Node = TypeVar("_Node", bound=ast.Node)


class _Scope(NamedTuple):
    variables: Mapping[VariableKey, ast.Expr]
    focus: ast.Expr
    calls: tuple[int, ...] = ()
    """The functions that are being inlined."""
    conditions: Conditions = Conditions()

    def bind(self, name: ast.Name, value: ast.Expr) -> "_Scope":
        return self._replace(variables={**self.variables, name.expanded: bounded(value)})

    def hide(self, names: Iterable[ast.Name]) -> "_Scope":
        """Binds variables whose values are unknown."""
        hidden = {name.expanded: UNKNOWN for name in names}
        return self._replace(variables={**self.variables, **hidden}) if hidden else self

    def branch(self, choice: int, number: int) -> "_Scope":
        return self._replace(conditions=self.conditions.in_branch(choice, number))

    def given(self, condition: ast.Expr) -> "_Scope":
        return self._replace(conditions=self.conditions.given(condition))


class Tracer:
    """Traces one rule, or one key's expression."""

    def __init__(self, effects: EffectAnalysis, spelling: Spelling, slicing: str | None = None) -> None:
        self.trace = RuleTrace()
        self._effects = effects
        self._symbols = effects.symbols
        self._spelling = spelling
        self._slicing = slicing
        self._bindings = count()
        self._inlined_calls = 0
        self._opaque: set[int] = set()
        self._pending: deque[ast.Node] = deque()
        """The definitions that `_trace_opaque` is working on."""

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
            return UNKNOWN if node_effects(node).depends else term
        if isinstance(node, ast.InlineFunction):
            scope = scope._replace(focus=UNKNOWN)
        for child, names in scoped_children(node):
            self._visit(child, scope := scope.hide(names))
        return UNKNOWN

    @_visit.register
    def _reference(self, node: ast.FunctionRef, scope: _Scope) -> ast.Node:
        if Dependency.HISTORY in node_effects(node).depends:
            self.trace.reads.append(HistoryRead(None, UNKNOWN, node.position))
        self._trace_opaque(self._symbols.direct_definitions(node))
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
        body = self._term(node.body, scope)
        term = ast.TryCatch(body, tuple(self._children(each, scope.hide(bound_by(each))) for each in node.catches))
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
    def _lookup(self, node: ast.Lookup, scope: _Scope) -> ast.Node:
        term = self._children(node, scope)
        return term if term.base else ast.Lookup(scope.focus, term.key)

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
        if (variable := self._symbols.variables.get(node.name.expanded)) is None:
            return UNKNOWN
        self._trace_opaque([variable])
        return UNKNOWN if self._effects.of(variable).depends else self._children(node, scope)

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
        if ast.is_call(expression, ast.FN, "last", arity=0):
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
                scope = scope.hide(bound)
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
        self._visit(clause, scope)
        return scope.hide(bound_by(clause))

    @_visit.register
    def _call(self, node: ast.FunctionCall, scope: _Scope) -> ast.Node:
        arguments = tuple(self._term(argument, scope) for argument in node.arguments)
        if use := builtin_use(node):
            return self._builtin_call(use, arguments, scope)
        call = ast.FunctionCall(self._spelling.function(node.name), arguments)
        if isinstance(function := self._symbols.function(node), ast.FunctionDecl):
            result = self._inline(function, arguments, scope)
            return call if UNKNOWN in ast.walk(result) and self._returns_key(function) else result
        return UNKNOWN if function is None or node_effects(node).depends else call

    def _builtin_call(self, use: BuiltinUse, arguments: tuple[ast.Expr, ...], scope: _Scope) -> ast.Node:
        builtin, node = use
        if Dependency.FUNCTION_LOOKUP in builtin.depends:
            return self._visit(ast.FunctionRef(node.name, node.arity, position=node.position), scope)
        if builtin.names == OWN_SLICING and self._slicing:
            named = with_named_slicing(builtin, self._slicing)
            return self._visit(dataclasses.replace(named, position=node.position), scope)
        if Dependency.HISTORY in builtin.depends:
            return self._history(use, arguments)
        if builtin.focus or builtin.names == OWN_SLICING or use.effects.depends & ~KNOWN_TO_ROUTES:
            return UNKNOWN
        if builtin.of_node:
            if arguments[-1] != TRIGGER:
                return UNKNOWN
            arguments = arguments[:-1]
        elif builtin.context:  # A node needs no `fn:string`, since passing it converts it.
            is_passed = builtin.context == "item" or is_in_trigger(scope.focus)
            arguments += (scope.focus if is_passed else self._fn("string", scope.focus),)
        elif ast.is_call(node, ast.QS, "json") and arguments in ((TRIGGER,), (ROOT_ELEMENT,)):
            return TRIGGER_JSON
        return ast.FunctionCall(self._spelling.function(node.name), arguments)

    def _history(self, use: BuiltinUse, arguments: tuple[ast.Expr, ...]) -> ast.Expr:
        """Notes a read of history, and gives its term. The key of a dynamic queue is its name."""
        names, name, position = use.builtin.names, use.name or None, use.node.position
        place = names and (names.place if names.kind == "queue" else names.key_place)
        key = UNKNOWN if place is None else only_items(arguments[place])
        if names and names.kind == "queue":
            self.trace.reads.append(HistoryRead(None if name else DYNAMIC, key, position, whole_queue=name))
            return UNKNOWN
        is_of_table = Dependency.TABLES in use.builtin.depends
        self.trace.reads.append(HistoryRead(name, key, position, is_of_table=is_of_table))
        return Slice(name, key) if name else UNKNOWN

    def _returns_key(self, function: ast.FunctionDecl) -> bool:
        """Whether a call may stand for the result. One that builds a message tells more with its body in its place."""
        is_builder = any(isinstance(part, ast.DirectElement | ast.ComputedNode) for part in ast.walk(function))
        return not (is_builder or self._effects.of(function).depends)

    def _inline(self, function: ast.FunctionDecl, arguments: tuple[ast.Expr, ...], caller: _Scope) -> ast.Expr:
        self._inlined_calls += 1
        is_affordable = self._inlined_calls <= _MAX_INLINED_CALLS and len(caller.calls) < _MAX_CALL_DEPTH
        if function.body is None or id(function) in caller.calls or not is_affordable:
            self._trace_opaque([function])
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
            return self._fn("data", value)
        if name.local in _CAST_ALIKE and declared.occurrence in ("", "?"):
            return ast.Cast(value, self._spelling.name(name), optional=True)
        return UNKNOWN

    def _fn(self, name: str, argument: ast.Expr) -> ast.Expr:
        return ast.FunctionCall(self._spelling.function(ast.Name(ast.FN, name)), (argument,))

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

    def _trace_opaque(self, definitions: Iterable[ast.Node]) -> None:
        """Notes the reads and writes of definitions that are not inlined, whatever their arguments may be.

        Those that they use in turn wait in a queue, since a chain of them may be longer than the stack allows.
        """
        is_nested = bool(self._pending)
        for definition in definitions:
            effects = self._effects.of(definition)
            if id(definition) not in self._opaque and (Dependency.HISTORY in effects.depends or effects.queues_written):
                self._opaque.add(id(definition))
                self._pending.append(definition)
        while self._pending and not is_nested:
            calls = (id(self._pending[0]),) * _MAX_CALL_DEPTH
            self._visit(self._pending[0], _Scope({}, UNKNOWN, calls, Conditions().repeated()))
            self._pending.popleft()
