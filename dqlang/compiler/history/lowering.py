"""Replaces each expression that reads the history by the cheapest access that gives the same result.

Many expressions over a slice or a queue treat each message by itself. Such an expression has a part for each message,
which a summary or an index keeps up to date as messages come and go. So its cost does not grow with the history.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, TypeVar

from dqlang import ast
from dqlang.compiler.history import nodes
from dqlang.compiler.history.chains import (
    Link,
    are_itemwise,
    edge_selected_by,
    leading_equality,
    linked,
    step_links,
    unlinked,
)
from dqlang.compiler.history.demands import Demands
from dqlang.compiler.history.nodes import HistoryEdge, PartExpr, Selection, Source, Specialization
from dqlang.compiler.history.selections import Environment, SelectionAnalysis, named_source, node_class
from dqlang.functions.traits import Demand
from dqlang.runtime.summaries import Total
from dqlang.semantics.effects import EffectAnalysis, builtin_use
from dqlang.semantics.prolog import Prolog
from dqlang.semantics.results import AtomicResults
from dqlang.semantics.scopes import focus_use, free_variables, scoped_children
from dqlang.xdm.collations import CODEPOINT
from dqlang.xdm.nodes import Attribute

_Node = TypeVar("_Node", bound=ast.Node)
_NO_STRING = ast.Catch((ast.NameTest(None, None),), ast.Literal(0))
"""A value that cannot be computed makes an index give all messages, so that the predicate itself meets the error."""


class _Chain(NamedTuple):
    """An expression that starts at a source. Its links include the steps of the selection at its head."""

    source: Source
    head: ast.Expr
    links: list[Link]


@dataclass(frozen=True)
class Lowering:
    """Lowers the body of one rule or definition. `request` is told of each specialization that the result calls."""

    effects: EffectAnalysis
    atomic: AtomicResults
    selections: SelectionAnalysis
    prolog: Prolog
    demands: Demands
    request: Callable[[Specialization], None]
    optimize: bool

    def lowered(self, node: ast.Expr, env: Environment) -> ast.Expr:
        if isinstance(node, nodes.HistoryAccess):
            return node
        demand = self.demands.get(id(node), Demand.NODES) if self.optimize else Demand.NODES
        if selection := self.selections.selection(node, env):
            return self._selected(node, selection, demand, env)
        if self.optimize and (summarized := self._summarized(node, demand, env)):
            return summarized
        if isinstance(node, ast.FunctionCall) and (call := self._specialized(node, demand, env)):
            return call
        rebuilt = self._rebuilt(node, env)
        sources = _dynamic_sources(node, env)
        return nodes.DynamicScan(sources, rebuilt, position=node.position) if sources else rebuilt

    def key(self, node: ast.Expr, env: Environment) -> ast.Expr:
        """Lowers a selection to the expression for the key of its source."""
        while isinstance(node, ast.Path):
            node = node.left
        if isinstance(node, ast.Flwor):
            return self._flwor(node, env, self.key)
        if not isinstance(node, ast.FunctionCall):
            return node
        if (source := named_source(node, env)) and (use := builtin_use(node)):
            value = use.key_argument and self.lowered(use.key_argument, env)
            return nodes.SourceKey(source, value, position=node.position)
        call = self._specialized(node, None, env)
        assert call, "any other selection is the result of a declared function"
        return call

    def part(self, links: Sequence[Link], env: Environment) -> PartExpr | None:
        """Returns the links as a part, if they treat each message by itself and depend on nothing else."""
        return self._independent(linked(ast.ContextItem(), links), env) if are_itemwise(links, self.atomic) else None

    def _independent(self, expression: ast.Expr, env: Environment) -> PartExpr | None:
        is_closed = free_variables(expression).isdisjoint(env.variables)
        return PartExpr(expression) if is_closed and self.effects.of(expression).is_constant else None

    def _selected(self, node: ast.Expr, selection: Selection, demand: Demand, env: Environment) -> ast.Expr:
        source, key, kind = selection.source, self.key(node, env), node_class(selection)
        links = step_links(selection.steps)
        steps = PartExpr(linked(ast.ContextItem(), links)) if links else None
        if demand <= Demand.COUNT:
            return nodes.Occurrences(source, key, steps, position=node.position)
        # A projection does not hold the names of attributes, which a copy would need.
        if steps and demand <= (Demand.TEXT if kind is Attribute else Demand.COPY):
            return nodes.Project(source, key, steps, kind, position=node.position)
        return linked(nodes.Scan(source, key, position=node.position), links)

    def _summarized(self, node: ast.Expr, demand: Demand, env: Environment) -> ast.Expr | None:
        """Tries the accesses that need a summary or an index."""
        if ast.is_call(node, ast.FN, "count", *Total.FUNCTIONS, arity=1):
            return self._aggregate(node, env)
        if ast.is_call(node, ast.FN, "exists", "empty", "head", arity=1):
            is_counted = node.name.local != "head" and self.selections.selection(node.arguments[0], env)
            found = None if is_counted else self._at_edge(node.arguments[0], HistoryEdge.FIRST, env)
            return found and replace(node, arguments=(found,))
        if isinstance(node, ast.Filter) and (edge := edge_selected_by(node.predicate)):
            found = self._at_edge(node.base, edge, env)
            return found and replace(node, base=found)
        is_existence = demand is Demand.TRUTH and isinstance(node, ast.Path) and isinstance(node.right, ast.Step)
        if is_existence and (found := self._at_edge(node, HistoryEdge.FIRST, env)):
            return found
        return self._indexed(node, env) if isinstance(node, ast.Path | ast.Filter) else None

    def _chain(self, node: ast.Expr, env: Environment) -> _Chain | None:
        head, links = unlinked(node)
        selection = self.selections.selection(head, env)
        return selection and _Chain(selection.source, head, [*step_links(selection.steps), *links])

    def _aggregate(self, call: ast.FunctionCall, env: Environment) -> ast.Expr | None:
        head, links = unlinked(call.arguments[0])
        if env.is_condition and links and ast.is_call(head, ast.QS, "history", arity=0):
            part = self.part(links, env)
            return nodes.SuffixAggregate(call, part, position=call.position) if part else None
        chain = self._chain(call.arguments[0], env)
        if not chain or (call.name.local == "count" and not chain.links):
            return None
        if not (part := self.part(chain.links, env)):
            return None
        return nodes.Aggregate(chain.source, self.key(head, env), call.name, part, position=call.position)

    def _at_edge(self, node: ast.Expr, edge: HistoryEdge, env: Environment) -> ast.Expr | None:
        """Lowers an expression to one that has the same first or last item."""
        chain = self._chain(node, env)
        part = self.part(chain.links, env) if chain and chain.links else None
        if not chain or (chain.links and not part):
            return None
        messages = nodes.EdgeLookup(chain.source, self.key(chain.head, env), edge, part, position=node.position)
        return linked(messages, chain.links)

    def _indexed(self, node: ast.Expr, env: Environment) -> ast.Expr | None:
        """Serves a queue whose first predicate compares something in the message with a value from elsewhere."""
        chain = self._chain(node, env)
        if not (chain and chain.source.is_queue and self.prolog.static.collation() is CODEPOINT):
            return None
        if not (found := leading_equality(chain.links)):
            return None
        steps, test = found
        own, other = (test.left, test.right) if focus_use(test.left) else (test.right, test.left)
        if focus_use(other) or not focus_use(own):
            return None
        if test.operator == "eq":
            own = _call("zero-or-one", _call("data", own))
        if not (part := self._independent(ast.SimpleMap(linked(ast.ContextItem(), steps), own), env)):
            return None
        values = ast.TryCatch(_call("data", self.lowered(other, env)), (_NO_STRING,))
        key, is_general = self.key(chain.head, env), test.operator == "="
        messages = nodes.IndexLookup(chain.source, key, part, is_general, values, position=node.position)
        return self.lowered(linked(messages, chain.links), env)

    def _specialized(self, call: ast.FunctionCall, demand: Demand | None, env: Environment) -> ast.Expr | None:
        if not (found := self.selections.callee(call, env, demand and max(demand, Demand.COUNT))):
            return None
        function, passed = found
        self.request(function)
        arguments = tuple(
            self.key(argument, env) if selection else self.lowered(argument, env)
            for argument, selection in zip(call.arguments, passed, strict=True)
        )
        sources = tuple(selection and selection.source for selection in passed)
        return nodes.SpecializedCall(function, arguments, sources, position=call.position)

    def _rebuilt(self, node: ast.Expr, env: Environment) -> ast.Expr:
        return self._flwor(node, env, self.lowered) if isinstance(node, ast.Flwor) else self._with_children(node, env)

    def _with_children(self, parent: _Node, env: Environment) -> _Node:
        """Lowers all expressions inside a node."""
        children: list[ast.Node] = []
        for child, names in scoped_children(parent):
            env = env.binding(names) if names else env
            if ast.children(child):
                child = self.lowered(child, env) if isinstance(child, ast.Expr) else self._with_children(child, env)
            children.append(child)
        if all(map(operator.is_, children, ast.children(parent))):
            return parent
        remaining = iter(children)
        return ast.map_children(parent, lambda _: next(remaining))

    def _flwor(
        self, node: ast.Flwor, env: Environment, lower_result: Callable[[ast.Expr, Environment], ast.Expr]
    ) -> ast.Flwor:
        """A `let` of a selection binds the key, and each use of its variable becomes an access of its own."""
        environments, clauses = self.selections.environments(node, env), list[ast.Clause]()
        for clause, (before, after) in zip(node.clauses, pairwise(environments), strict=True):
            if isinstance(clause, ast.LetClause) and after.variables[clause.variable.name.expanded]:
                variable = replace(clause.variable, type=None)
                clauses.append(replace(clause, variable=variable, value=self.key(clause.value, before)))
            else:
                clauses.append(self._with_children(clause, before))
        return replace(node, clauses=tuple(clauses), result=lower_result(node.result, environments[-1]))


def _dynamic_sources(node: ast.Node, env: Environment) -> tuple[Source, ...]:
    """Returns all that a built-in function may read, where the pass has no access to put in its place."""
    if not (use := builtin_use(node)):
        return ()
    effects = use.effects
    slicings = [*effects.slicings_read, *[env.slicing] * effects.reads_own_slice]
    return (
        *(Source(name, True, node.position) for name in effects.queues_read),
        *(Source(name, False, node.position) for name in slicings),
    )


def _call(function: str, argument: ast.Expr) -> ast.Expr:
    return ast.FunctionCall(ast.Name(ast.FN, function), (argument,))
