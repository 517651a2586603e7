"""Keeps the cost of a rule from growing with the history.

Many expressions over a slice or a queue treat each message by itself. Such an expression has a part for each message,
which a summary or an index keeps up to date as messages come and go.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from dqlang import ast
from dqlang.compiler import types
from dqlang.compiler.analysis import focus_uses, is_call, is_positional
from dqlang.compiler.chains import Link, are_itemwise, linked, unlinked
from dqlang.compiler.conversions import atomic_sequence
from dqlang.compiler.flows import Result
from dqlang.compiler.messages import HISTORY, Selection, Series, documents, is_plain, named_history
from dqlang.compiler.scope import Scope
from dqlang.compiler.types import Type
from dqlang.compiler.values import MESSAGE, Value, computed, sequence
from dqlang.runtime.requirements import suffix_state, suffix_total
from dqlang.runtime.summaries import Count, End, First, Index, Total
from dqlang.xdm.atomic import Untyped
from dqlang.xdm.collations import CODEPOINT

_NO_LIST = "the suffix"
"""No queue or slicing has this name, so no store keeps a summary of it."""
_NO_STRING = ast.Catch((ast.NameTest(None, None),), ast.Literal(0))


class Chain(NamedTuple):
    """An expression as the part of the history that it starts from, and its links, the innermost first."""

    name: str
    is_queue: bool
    series: Callable[[], Series]
    """Compiles the start."""
    links: list[Link]

    @property
    def part(self) -> ast.Expr:
        return linked(ast.ContextItem(), self.links)

    def over(self, scope: Scope, messages: str) -> Result:
        """Compiles the expression as it is, but for these messages only."""
        return scope.binding(HISTORY.name, documents(lambda: messages)).result(linked(HISTORY, self.links))


def _chain(scope: Scope, node: ast.Expr) -> Chain | None:
    if not scope.optimize:
        return None
    head, links = unlinked(node)
    bound = scope.variables.get(head.name.expanded) if isinstance(head, ast.VariableRef) else None
    if isinstance(bound, Selection):
        series, (_, steps) = bound.series, unlinked(bound.path_from(HISTORY))
        return Chain(series.read.name, series.read.is_queue, lambda: series, steps + links)
    if (read := named_history(scope, head)) is None:
        return None

    def compiled() -> Series:
        selection = scope.result(head)
        assert isinstance(selection, Selection)
        return selection.series

    return Chain(read.name, read.is_queue, compiled, links)


def _itemwise_chain(scope: Scope, node: ast.Expr) -> Chain | None:
    chain = _chain(scope, node)
    return chain if chain and are_itemwise(scope, chain.links) else None


def _part_of_suffix(scope: Scope, node: ast.Expr) -> ast.Expr | None:
    """What the expression takes from each message, if it is about `qs:history()` in a `require` condition."""
    head, links = unlinked(node)
    is_itemwise_suffix = is_call(head, ast.QS, "history", 0) and links and are_itemwise(scope, links)
    return linked(ast.ContextItem(), links) if scope.optimize and scope.is_condition and is_itemwise_suffix else None


def running_count(scope: Scope, node: ast.Expr) -> Value | None:
    w = scope.w
    if (part := _part_of_suffix(scope, node)) and (
        so_far := scope.unit.summaries.counting(scope, Count(_NO_LIST), part)
    ):
        return computed(w, w.call(suffix_state, "ev", w.constant(so_far)), types.INTEGER)
    chain = _itemwise_chain(scope, node)
    count = chain and chain.links and scope.unit.summaries.counting(scope, Count(chain.name), chain.part)
    return computed(scope.w, chain.series().state(count, "a running count"), types.INTEGER) if chain and count else None


def running_total(scope: Scope, function: str, node: ast.Expr) -> tuple[str, Type] | None:
    """The code for `sum`, `avg`, `min` or `max`, and the type of the values."""
    w, summaries, static = scope.w, scope.unit.summaries, scope.prolog.static
    if part := _part_of_suffix(scope, node):
        found = summaries.of_values(scope, Total(_NO_LIST, function, static), part, function)
        exact = types.DECIMALS | {Untyped} if static.untyped_numbers == "decimal" else types.DECIMALS
        if found and found[1].within(exact):
            return w.call(suffix_total, "ev", w.constant(found[0])), found[1]
    if (chain := _itemwise_chain(scope, node)) is None:
        return None
    found = summaries.of_values(scope, Total(chain.name, function, static), chain.part, function)
    if found is None:
        return None
    state = chain.series().state(found[0], f"a running {function}")
    return f"{scope.w.constant(found[0])}.result({state})", found[1]


def near_an_end(scope: Scope, node: ast.Expr, end: type[End]) -> Result:
    """The expression's result, or enough of it to hold its first or its last item."""
    w, chain = scope.w, _itemwise_chain(scope, node)
    how = "its first message" if end is First else "its last message"
    if chain and not chain.links:
        messages = chain.series().all(how).form(MESSAGE)
        return chain.over(scope, w.let(f"{messages}[:1]" if end is First else f"{messages}[-1:]"))
    summary = chain and scope.unit.summaries.counting(scope, end(chain.name), chain.part)
    if not (chain and summary):
        return scope.result(node)
    series = chain.series()
    seqnos = series.state(summary, how.replace("message", "match"))
    return chain.over(scope, w.let(f"ev.history.with_seqnos({seqnos})"))


def for_existence(scope: Scope, node: ast.Expr) -> Result:
    """The expression's result, or enough of it to tell whether it is empty. A selection knows that by itself."""
    is_selection = all(isinstance(link, ast.Path) and is_plain(link.right) for link in unlinked(node)[1])
    return scope.result(node) if is_selection else near_an_end(scope, node, First)


def through_an_index(scope: Scope, node: ast.Expr) -> Result | None:
    """For a queue whose first predicate compares something in the message with a value from elsewhere."""
    chain = _chain(scope, node)
    if not (chain and chain.is_queue and scope.prolog.static.collation() is CODEPOINT):
        return None
    steps, test = _first_test(chain.links)
    if test is None:
        return None
    own, other = (test.left, test.right) if focus_uses(test.left) else (test.right, test.left)
    if focus_uses(other) or not focus_uses(own):
        return None
    if test.operator == "eq":
        own = ast.FunctionCall(ast.Name(ast.FN, "zero-or-one"), (ast.FunctionCall(ast.Name(ast.FN, "data"), (own,)),))
    index = Index(chain.name, is_general=test.operator == "=")
    found = scope.unit.summaries.of_values(
        scope, index, ast.SimpleMap(linked(ast.ContextItem(), steps), own), test.operator
    )
    if found is None:
        return None
    w = scope.w
    chain.series().read.ways.add("an index")
    atomized = ast.FunctionCall(ast.Name(ast.FN, "data"), (other,))
    values = sequence(w, atomic_sequence(scope, ast.TryCatch(atomized, (_NO_STRING,))))
    return chain.over(scope, w.let(f"{w.constant(found[0])}.candidates(ev, {values})"))


def _first_test(links: Sequence[Link]) -> tuple[list[Link], ast.Comparison | None]:
    """The steps up to the first predicate, and the test for equality that it starts with."""
    steps: list[Link] = []
    for link in links:
        if isinstance(link, ast.Path) and isinstance(link.right, ast.Step):
            steps.append(replace(link, right=replace(link.right, predicates=())))
            predicates = link.right.predicates
        elif isinstance(link, ast.Filter):
            predicates = (link.predicate,)
        else:
            break
        if predicates:
            test = predicates[0]
            while isinstance(test, ast.Logical) and test.operator == "and":
                test = test.operands[0]
            is_equality = isinstance(test, ast.Comparison) and test.operator in ("=", "eq")
            return steps, test if isinstance(test, ast.Comparison) and is_equality and not is_positional(
                predicates[0]
            ) else None
    return steps, None
