"""Evaluates expressions on schema nodes in place of messages, and records what each step meets and matches."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from dqlang import ast
from dqlang.functions.registry import Builtin
from dqlang.functions.traits import Dependency, NameArgument, Passes
from dqlang.paths.graph import SchemaNode, along
from dqlang.paths.node_tests import matching
from dqlang.semantics.results import is_partial, outcomes
from dqlang.semantics.scopes import VariableKey, bound_by, scoped_children
from dqlang.semantics.symbols import SymbolTable

Nodes = tuple[SchemaNode, ...] | None
"""The nodes that an expression may give. `None` means that it may give any, and then no step is judged."""

_MAX_CONTEXTS = 64
_MAX_CALL_DEPTH = 16
"""Beyond these two, a function is evaluated once more, with unknown arguments."""


class EntryPoint(NamedTuple):
    """An entry point is an expression of a statement, with the messages on which it is evaluated."""

    expression: ast.Node
    trigger: Nodes
    slice: Nodes = None
    """The messages of `qs:slice()` and `qs:history()`."""
    each: ast.Expr | None = None
    """Gives the context items, if the trigger is not the context item itself."""


@dataclass
class StepRecord:
    """A step record holds what one step has met and matched, in all contexts in which it is evaluated."""

    contexts: dict[SchemaNode, None] = field(default_factory=dict)
    is_open: bool = False
    """Whether it has met nodes of which no schema tells."""
    matches_declared: bool = False
    matches_wildcard: bool = False

    @property
    def is_undeclared(self) -> bool:
        """Whether it matches nothing, or only what a wildcard allows."""
        return bool(self.contexts) and not (self.is_open or self.matches_declared)

    @property
    def is_dead(self) -> bool:
        return self.is_undeclared and not self.matches_wildcard


class _Frame(NamedTuple):
    trigger: Nodes = None
    slice: Nodes = None
    focus: Nodes = None
    variables: Mapping[VariableKey, Nodes] = {}

    def bind(self, names: Iterable[ast.Name], value: Nodes = None) -> "_Frame":
        bound = {name.expanded: value for name in names}
        return self._replace(variables={**self.variables, **bound}) if bound else self


def union(values: Iterable[Nodes]) -> Nodes:
    found: dict[SchemaNode, None] = {}
    for value in values:
        if value is None:
            return None
        found.update(dict.fromkeys(value))
    return tuple(found)


class PathInterpreter:
    """An abstract interpreter of paths. It takes every branch, and follows each call into its function."""

    def __init__(self, symbols: SymbolTable, history: Callable[[str], Nodes], *, with_imported_roots: bool) -> None:
        """`history` gives the documents of a queue or a slicing."""
        self._symbols = symbols
        self._history = history
        self._with_imported_roots = with_imported_roots
        self._records: dict[int, StepRecord] = {}
        self._results: dict[object, Nodes] = {}
        self._contexts = Counter[int]()
        self._depth = 0
        self._escaped: dict[int, ast.FunctionDecl] = {}
        """The functions that have an unknown caller."""

    def run(self, entries: Iterable[EntryPoint]) -> dict[int, StepRecord]:
        """Returns the record of each step, by the step's identity."""
        for expression, trigger, own_slice, each in entries:
            frame = _Frame(trigger, own_slice, focus=trigger)
            self._value(expression, frame._replace(focus=self._value(each, frame)) if each else frame)
        evaluated: set[int] = set()
        while pending := [function for key, function in self._escaped.items() if key not in evaluated]:
            evaluated.update(self._escaped)
            for function in pending:
                self._children(function, _Frame())
        return self._records

    def _value(self, node: ast.Node, frame: _Frame) -> Nodes:
        match node:
            case ast.Step():
                return self._step(node, frame)
            case ast.Path(left, right) | ast.SimpleMap(left, right):
                return self._value(right, frame._replace(focus=self._value(left, frame)))
            case ast.Filter(base, predicate):
                self._value(predicate, frame._replace(focus=(nodes := self._value(base, frame))))
                return nodes
            case ast.ContextItem():
                return frame.focus
            case ast.Root():
                return self._roots(frame.focus)
            case ast.VariableRef(name):
                return frame.variables.get(name.expanded)
            case ast.Treat(operand):
                return self._value(operand, frame)
            case ast.SetOperation(operator, left, right):
                operands = [self._value(left, frame), self._value(right, frame)]
                return union(operands) if operator == "union" else operands[0]
            case ast.Flwor(clauses, result) | ast.Quantified(_, clauses, result):
                for clause in clauses:
                    frame = self._clause(clause, frame)
                return self._value(result, frame)
            case ast.Typeswitch(operand, cases, default):
                nodes = self._value(operand, frame)
                return union([self._value(one.result, frame.bind(bound_by(one), nodes)) for one in (*cases, default)])
            case ast.FunctionCall() | ast.FunctionRef():
                return self._function(node, frame)
            case ast.InlineFunction():
                frame = frame._replace(focus=None)
        values = self._children(node, frame)
        if (parts := outcomes(node)) is not None:
            return union([values[id(part)] for part in parts])
        return None

    def _children(self, parent: ast.Node, frame: _Frame) -> dict[int, Nodes]:
        """Evaluates the outermost expressions inside a node, and returns their values by their identities."""
        values: dict[int, Nodes] = {}
        for child, names in scoped_children(parent):
            frame = frame.bind(names)
            if isinstance(child, ast.Expr):
                values[id(child)] = self._value(child, frame)
            else:
                values |= self._children(child, frame)
        return values

    def _clause(self, clause: ast.Clause, frame: _Frame) -> _Frame:
        values, frame = self._children(clause, frame), frame.bind(bound_by(clause))
        match clause:
            case ast.ForClause(variable, source) | ast.LetClause(variable, source):
                return frame.bind([variable.name], values[id(source)])
            case ast.WindowClause(_, variable, source):
                return frame.bind([variable.name], values[id(source)])
        return frame

    def _step(self, step: ast.Step, frame: _Frame) -> Nodes:
        record, nodes = self._records.setdefault(id(step), StepRecord()), None
        if frame.focus is None:
            record.is_open = True
        else:
            nodes = tuple(matching(step, along(step.axis, frame.focus)))
            record.contexts.update(dict.fromkeys(frame.focus))
            record.matches_declared |= any(not node.wildcard for node in nodes)
            record.matches_wildcard |= any(node.wildcard for node in nodes)
        for predicate in step.predicates:
            self._value(predicate, frame._replace(focus=nodes))
        return nodes

    def _roots(self, nodes: Nodes) -> Nodes:
        if nodes is None:
            return None
        graphs = dict.fromkeys(node.graph for node in nodes)
        return union(tuple(graph.documents(with_imported_roots=self._with_imported_roots)) for graph in graphs)

    def _function(self, use: ast.FunctionCall | ast.FunctionRef, frame: _Frame) -> Nodes:
        function = self._symbols.function(use)
        arguments = [self._value(one, frame) for one in use.arguments] if isinstance(use, ast.FunctionCall) else []
        if isinstance(function, Builtin) and Dependency.FUNCTION_LOOKUP in function.depends:
            self._escaped |= {id(declared): declared for declared in self._symbols.functions.values()}
        if isinstance(use, ast.FunctionRef) or is_partial(use):
            if isinstance(function, ast.FunctionDecl):
                self._escaped[id(function)] = function
            return None
        if isinstance(function, ast.FunctionDecl):
            return self._call(function, arguments, frame)
        return self._builtin(function, use, arguments, frame) if isinstance(function, Builtin) else None

    def _call(self, function: ast.FunctionDecl, arguments: list[Nodes], caller: _Frame) -> Nodes:
        key = id(function), caller.trigger, caller.slice, *arguments
        if function.body and key not in self._results:
            if self._contexts[id(function)] == _MAX_CONTEXTS or self._depth == _MAX_CALL_DEPTH:
                self._escaped[id(function)] = function
                return None
            self._results[key] = None  # The result of a recursive call with the same arguments.
            self._contexts[id(function)] += 1
            self._depth += 1
            variables = {name.expanded: value for name, value in zip(bound_by(function), arguments, strict=True)}
            self._results[key] = self._value(function.body, _Frame(caller.trigger, caller.slice, None, variables))
            self._depth -= 1
        return self._results.get(key)

    def _builtin(self, function: Builtin, call: ast.FunctionCall, arguments: list[Nodes], frame: _Frame) -> Nodes:
        if function.raises:
            return ()
        if function.passes is Passes.ITEMS or function.name in ("fn:innermost", "fn:outermost"):
            return arguments[0]
        if function.name == "fn:root":
            return self._roots(arguments[0] if arguments else frame.focus)
        if function.name == "qs:message":
            return frame.trigger
        if function.name == "qs:history":
            return frame.slice
        if function.names and Dependency.HISTORY in function.depends:
            return self._named_history(function.names, call, frame)
        return None

    def _named_history(self, names: NameArgument, call: ast.FunctionCall, frame: _Frame) -> Nodes:
        if names.place is None:
            return frame.slice
        name = call.arguments[names.place]
        return self._history(str(name.value)) if isinstance(name, ast.Literal) else None
