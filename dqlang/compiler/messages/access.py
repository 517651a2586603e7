"""Compiles the nodes of the history pass. Each has one translation, so nothing is chosen here."""

from collections.abc import Callable

from dqlang import ast, functions
from dqlang.compiler.core.conversions import atomic_sequence, key_or_empty, single_atomic
from dqlang.compiler.core.invariants import computed_once
from dqlang.compiler.core.scope import Scope, compiles
from dqlang.compiler.history import nodes
from dqlang.compiler.history.nodes import HistoryEdge, Source
from dqlang.compiler.messages import summaries
from dqlang.compiler.messages.trigger import slice_key
from dqlang.compiler.python.code import EV, Code, py
from dqlang.compiler.python.writer import Writer
from dqlang.compiler.values import types
from dqlang.compiler.values.flows import Result
from dqlang.compiler.values.forms import ITEM, MARKUP, TEXT, Form, FormKind, Value, computed, on_demand, sequence
from dqlang.compiler.values.results import result_type
from dqlang.compiler.values.types import Order, Type
from dqlang.runtime import stand_ins
from dqlang.runtime.requirements import suffix_state, suffix_total
from dqlang.runtime.summaries import Count, First, Index, Last, Summary, Total
from dqlang.xdm.atomic import Untyped
from dqlang.xdm.nodes import Document, Element, Text

_SUFFIX = "the suffix"
"""No queue or slicing has this name, so no store keeps a summary of it."""


class _Series(Value):
    """The key of a slice or a queue. All accesses that get this very value share what is fetched for it."""

    def __init__(self, w: Writer, source: Source, key: Code) -> None:
        super().__init__(types.STRING, (FormKind.ITEM,), lambda _: key)
        assert source.name is not None, "only a dynamic scan has a computed name"
        self.name = source.name
        self.messages = on_demand(w, lambda: _fetch(w, source, key))
        self._w = w
        self._hole = w.hole()
        self._states: dict[object, Code] = {}

    def state(self, summary: Summary) -> Code:
        return py("ev.history.summary({}, {}, ev)", self._w.constant(summary), self.code)

    def shared_state(self, summary: Summary) -> Code:
        """Returns the name of the state of a summary that cannot fail, which is fetched where the key is computed."""
        identity = summary.digest or summary  # A projection has no digest until its columns are known.
        if identity not in self._states:
            with self._w.inside(self._hole):
                self._states[identity] = self._w.let(self.state(summary))
        return self._states[identity]


def _fetch(w: Writer, source: Source, key: Code) -> Code:
    name = w.constant(source.name)
    return py("ev.history.queue({})", name) if source.is_queue else py("ev.history.slice({}, {})", name, key)


def _series(scope: Scope, node: nodes.HistoryAccess) -> _Series:
    key = scope.value(node.key)
    return key if isinstance(key, _Series) else _Series(scope.w, node.source, scope.w.let(key.code))


def _documents(messages: Callable[[], Code]) -> Value:
    """Returns the value of some messages, given the code for their sequence."""
    makers = {
        FormKind.MESSAGE: messages,
        FormKind.ROOT: lambda: py("ev.roots({})", messages()),
        FormKind.ITEM: lambda: py("ev.documents({})", messages()),
    }
    return Value.in_forms(types.many([Document], Order.PEERS), makers)


@compiles(nodes.SourceKey)
def _source_key(scope: Scope, node: nodes.SourceKey) -> Value:
    w, source = scope.w, node.source
    if source.is_queue:
        return _Series(w, source, py('""'))
    assert source.name is not None
    key = single_atomic(scope, node.value, "the key of a slice") if node.value else slice_key(scope, source.name)
    return _Series(w, source, w.let(key_or_empty(w, key)))


@compiles(nodes.Scan)
def _scan(scope: Scope, node: nodes.Scan) -> Value:
    return _documents(_series(scope, node).messages)


@compiles(nodes.DynamicScan)
def _dynamic_scan(scope: Scope, node: nodes.DynamicScan) -> Result:
    return scope.result(node.expression)


class _Projected(Value):
    """The columns of a projection. Its items are copies, for a consumer that cannot work on texts or markup."""

    def __init__(self, scope: Scope, node: nodes.Project) -> None:
        w, series = scope.w, _series(scope, node)
        strings = (MARKUP, TEXT) if node.kind is Element else (TEXT,)

        def column(form: Form | None) -> Code:
            projection, index = summaries.column(scope.unit, series.name, node.steps, form)
            return py("{}[{}]", series.shared_state(projection), index)

        items = on_demand(w, lambda: w.call(stand_ins.copies, w.constant(node.kind), self.form(strings[0])))
        kinds = (*(form.kind for form in strings), FormKind.ITEM)
        super().__init__(
            types.many([node.kind], Order.PEERS), kinds, lambda form: items() if form == ITEM else column(form)
        )
        self._column = column

    def character_data(self) -> Code:
        return self._column(None)


compiles(nodes.Project)(_Projected)


class _Counted(Value):
    """Nodes of which only the number is known. Its items are placeholders."""

    def __init__(self, scope: Scope, node: nodes.Occurrences) -> None:
        w, series = scope.w, _series(scope, node)
        if node.steps:
            self._size = series.shared_state(summaries.with_count(scope, Count(series.name), node.steps))
        else:
            self._size = py("len({})", series.messages())
        items = on_demand(w, lambda: w.call(stand_ins.placeholders, self._size))
        super().__init__(types.many([Text], Order.PEERS), (FormKind.ITEM,), lambda _: items())

    def size(self) -> Code:
        return self._size


compiles(nodes.Occurrences)(_Counted)


@compiles(nodes.Aggregate)
def _aggregate(scope: Scope, node: nodes.Aggregate) -> Value:
    def running(inner: Scope) -> Value:
        w, series = inner.w, _series(inner, node)
        if node.function.local == "count":
            return computed(w, series.state(summaries.with_count(inner, Count(series.name), node.part)), types.INTEGER)
        total, values = summaries.with_values(
            inner, Total(series.name, node.function.local, inner.prolog.static), node.part
        )
        return computed(
            w, py("{}.result({})", w.constant(total), series.state(total)), _total_type(node.function, values)
        )

    return computed_once(scope, node, running)


@compiles(nodes.SuffixAggregate)
def _suffix_aggregate(scope: Scope, node: nodes.SuffixAggregate) -> Result:
    """A suffix grows at its front, so only values whose order has no say in the result can be added to a total."""
    w, function, static = scope.w, node.call.name, scope.prolog.static
    if function.local == "count":
        count = summaries.with_count(scope, Count(_SUFFIX), node.part)
        return computed(w, w.call(suffix_state, EV, w.constant(count)), types.INTEGER)
    total, values = summaries.with_values(scope, Total(_SUFFIX, function.local, static), node.part)
    if not values.within(types.DECIMALS | {Untyped} if static.untyped_numbers == "decimal" else types.DECIMALS):
        return scope.result(node.call)
    return computed(w, w.call(suffix_total, EV, w.constant(total)), _total_type(function, values))


def _total_type(function: ast.Name, values: Type) -> Type:
    return result_type(functions.overloads(*function.expanded)[1], [values])


@compiles(nodes.EdgeLookup)
def _edge_lookup(scope: Scope, node: nodes.EdgeLookup) -> Value:
    series, is_first = _series(scope, node), node.edge is HistoryEdge.FIRST
    if node.part:
        summary = summaries.with_count(scope, (First if is_first else Last)(series.name), node.part)
        messages = scope.w.let(py("ev.history.with_seqnos({})", series.state(summary)))
    else:
        messages = scope.w.let(py("{}[:1]" if is_first else "{}[-1:]", series.messages()))
    return _documents(lambda: messages)


@compiles(nodes.IndexLookup)
def _index_lookup(scope: Scope, node: nodes.IndexLookup) -> Value:
    w, series = scope.w, _series(scope, node)
    index, _ = summaries.with_values(scope, Index(series.name, is_general=node.is_general), node.part)
    values = sequence(w, atomic_sequence(scope, node.values))
    messages = w.let(py("{}.candidates(ev, {})", w.constant(index), values))
    return _documents(lambda: messages)
