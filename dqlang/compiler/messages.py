"""The trigger and the history as values. A message is parsed only where something looks into it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from dqlang import ast
from dqlang.compiler import types
from dqlang.compiler.conversions import key_or_empty, single_atomic
from dqlang.compiler.extracts import Extract
from dqlang.compiler.scope import Read, Scope
from dqlang.compiler.steps import Selector
from dqlang.compiler.types import Order
from dqlang.compiler.values import MESSAGE, Form, Kind, Value, computed, on_demand
from dqlang.runtime.summaries import Count, Summary
from dqlang.xdm.nodes import Document, Element

_DOCUMENTS = types.many([Document], Order.PEERS)
HISTORY = ast.VariableRef(ast.Name("", "the history"))
"""Stands for a part of the history in expressions that the compiler makes up. No user can write this name."""


def trigger(scope: Scope) -> Value | None:
    if not scope.unit.is_application:
        return None
    w = scope.w
    root = on_demand(w, lambda: "ev.root()")
    makers = {Kind.MESSAGE: lambda: "ev.message", Kind.ROOT: root, Kind.ITEM: lambda: w.call(Document, root())}
    return (Extract if scope.optimize else Value).in_forms(types.DOCUMENT, makers)


def documents(messages: Callable[[], str]) -> Value:
    """The value of some messages, given the code for their sequence."""
    makers = {
        Kind.MESSAGE: messages,
        Kind.ROOT: lambda: f"ev.roots({messages()})",
        Kind.ITEM: lambda: f"ev.documents({messages()})",
    }
    return Value.in_forms(_DOCUMENTS, makers)


@dataclass
class Series:
    """One slice or queue, at the place where a rule names it."""

    scope: Scope
    read: Read
    key: str
    """The code for the slice's key, or for a queue the empty string."""
    messages: Callable[[], str]
    _states: dict[Summary, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._hole = self.scope.w.hole()

    def all(self, how: str = Read.SCAN) -> Value:
        def messages() -> str:
            self.read.ways.add(how)
            return self.messages()

        return documents(messages)

    def state(self, summary: Summary, how: str) -> str:
        """The code that gives a summary's state."""
        self.read.ways.add(how)
        return f"ev.history.summary({self.scope.w.constant(summary)}, {self.key}, ev)"

    def shared_state(self, summary: Summary, how: str) -> str:
        """The name of the state of a summary that cannot fail, which is fetched once for all who ask."""
        if summary not in self._states:
            with self.scope.w.inside(self._hole):
                self._states[summary] = self.scope.w.let(self.state(summary, how))
        return self._states[summary]


class Selection(Value):
    """What a path of plain steps selects in all messages of a series. Texts and markup come from its projection."""

    def __init__(self, series: Series, steps: tuple[ast.Step, ...]) -> None:
        self.series = series
        self.steps = steps
        self._hole = series.scope.w.hole()
        self._whole = series.all()
        type = types.many(Selector.of(steps[-1]).type.classes, Order.PEERS) if steps else _DOCUMENTS
        projected = (Kind.MARKUP, Kind.TEXT) if type.is_only(Element) else (Kind.TEXT,)
        super().__init__(type, (*projected, Kind.ITEM) if steps else self._whole.kinds, self._in_form)

    def size(self) -> str:
        if not self.steps:
            return f"len({self.series.all('its size').form(MESSAGE)})"
        scope = self.series.scope
        count = scope.unit.summaries.counting(scope, Count(self.series.read.name), self.path_from(ast.ContextItem()))
        assert count, "plain steps depend on nothing but the message"
        return self.series.shared_state(count, "a running count")

    def character_data(self) -> str:
        return self._column(None)

    def path_from(self, head: ast.Expr) -> ast.Expr:
        for step in self.steps:
            head = ast.Path(head, step, position=step.position)
        return head

    def _in_form(self, form: Form) -> str:
        scope = self.series.scope
        if not self.steps:
            return self._whole.form(form)
        if form.kind is Kind.ITEM:
            with scope.w.inside(self._hole):
                return scope.binding(HISTORY.name, self._whole).value(self.path_from(HISTORY)).code
        return self._column(form)

    def _column(self, form: Form | None) -> str:
        summaries = self.series.scope.unit.summaries
        projection, column = summaries.column(self.series.read.name, self.path_from(ast.ContextItem()), form)
        return f"{self.series.shared_state(projection, Read.PROJECTION)}[{column}]"


def is_plain(step: ast.Expr) -> bool:
    """Whether a step selects elements, attributes or texts just below its node, with nothing that could fail."""
    if not isinstance(step, ast.Step) or step.predicates or step.axis not in ("child", "attribute"):
        return False
    return isinstance(step.test, ast.NameTest) or step.test == ast.KindTest("text")


def slice_key(scope: Scope, *arguments: ast.Expr) -> Value | None:
    if arguments or scope.slicing is None:
        return None
    return computed(scope.w, f"ev.message.keys[{scope.w.constant(scope.slicing)}]", types.STRING)


def named_history(scope: Scope, node: ast.Expr) -> Read | None:
    """What a call reads, if it is known here."""
    if not (scope.unit.is_application and isinstance(node, ast.FunctionCall) and node.name.uri == ast.QS):
        return None
    match node.name.local, node.arguments:
        case "slice", () if scope.slicing:
            return Read(scope.slicing, is_queue=False, position=node.position)
        case ("slice", (_, ast.Literal(str(name)))) | ("queue", (ast.Literal(str(name)),)):
            return Read(name, is_queue=node.name.local == "queue", position=node.position)
    return None


def history(scope: Scope, node: ast.FunctionCall, read: Read) -> Selection:
    w = scope.w
    scope.traits.reads.append(read)
    name = w.constant(read.name)
    if read.is_queue:
        return Selection(Series(scope, read, '""', on_demand(w, lambda: f"ev.history.queue({name})")), ())
    given = slice_key(scope, *node.arguments) or single_atomic(scope, node.arguments[0], "the key of a slice")
    key = w.let(key_or_empty(w, given))
    return Selection(Series(scope, read, key, on_demand(w, lambda: f"ev.history.slice({name}, {key})")), ())
