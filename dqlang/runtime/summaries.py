"""Summaries and indexes of a slice or a queue, which a store keeps up to date one message at a time.

Each summary has a function of one message, its part. States hold only what MessagePack can store, and never change.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any, ClassVar, Protocol, cast

from dqlang import host
from dqlang.context import Evaluation, StaticContext
from dqlang.errors import XQueryError
from dqlang.functions import aggregates
from dqlang.limits.time_limit import WATCHDOG
from dqlang.xdm import arithmetic
from dqlang.xdm.atomic import ATOMIC_TYPES, STRING_CLASSES, Atomic, Untyped, lexical, type_of
from dqlang.xdm.casting import caster

State = Any
Memo = tuple[int, State]
"""The state for the messages up to a seqno."""

_MAX_PROJECTED_MESSAGES = 16
_MAX_PROJECTED_CHARACTERS = 8192
_MAX_INDEXED_CHARACTERS = 200
_TEXTS = STRING_CLASSES | {Untyped}


class Derived:
    """The base of summaries and indexes, which are derived from each message of the slicing or the queue `name`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.digest = 0
        """Differs whenever the part may."""
        self.code: Callable[[Evaluation], Any]

    @property
    def identity(self) -> tuple[object, ...]:
        """All that its stored state depends on, apart from the part."""
        return type(self).__name__, self.name

    def part(self, message: host.HostMessage, ev: Evaluation | None) -> Any:
        """Evaluates the part for one message.

        A message that is parsed only for this takes none of the rule's time, since the result serves all later rules
        too.
        """
        if ev is not None and message is ev.message:
            own = Evaluation(message, None, 0, ev.content)
            try:
                return self.code(own)
            finally:
                ev.content = own.content
        root = ev.known_root(message) if ev else None
        if ev is None or root is not None:
            return self.code(Evaluation(message, None, 0, root))
        with WATCHDOG.local.thread.uncharged():
            return self.code(Evaluation(message, None, 0))


class Summary(Derived, ABC):
    """A summary folds the parts of a list of messages into a state."""

    empty: State
    max_messages: ClassVar[float] = float("inf")
    """The state of a longer list is not kept."""

    @abstractmethod
    def added(self, state: State, message: host.HostMessage, ev: Evaluation | None) -> State: ...

    def removed(self, memo: Memo, message: host.HostMessage) -> Memo | None:
        """Takes a message out of a memo. Returns `None` if the state has to be rebuilt."""
        return None

    def is_final(self, state: State) -> bool:
        """Whether later messages leave it as it is."""
        return False

    def weight(self, state: State) -> int | None:
        """Estimates a state's bytes in memory. Returns `None` if it is too large to keep."""
        return 200

    def over(self, messages: Iterable[host.HostMessage], ev: Evaluation) -> State:
        """Computes the state by a scan, whose time counts as the rule's."""
        state = self.empty
        for message in messages:
            if self.is_final(state):
                break
            ev.root_of(message)
            state = self.added(state, message, ev)
        return state


class Projection(Summary):
    """The texts and the markup that rules take from the messages: for each path a tuple of strings, or one string."""

    max_messages = _MAX_PROJECTED_MESSAGES

    def added(self, state: State, message: host.HostMessage, ev: Evaluation | None) -> State:
        part = self.part(message, ev)
        return self._joined([state, part]) if any(state) else part

    def weight(self, state: State) -> int | None:
        size = 0
        for column in state:
            size += len(column) if isinstance(column, str) else sum(map(len, column)) + 60 * len(column)
        return None if size > _MAX_PROJECTED_CHARACTERS else size + 60 * len(state) + 200

    def over(self, messages: Iterable[host.HostMessage], ev: Evaluation) -> State:
        parts = [self.empty]
        for message in messages:
            ev.root_of(message)
            parts.append(self.part(message, ev))
        return self._joined(parts)

    def _joined(self, parts: Sequence[State]) -> State:
        columns = zip(*parts, strict=True)
        return tuple("".join(cells) if isinstance(cells[0], str) else tuple(chain(*cells)) for cells in columns)


class Count(Summary):
    """A running count of the items of a part."""

    empty = 0

    def added(self, state: State, message: host.HostMessage, ev: Evaluation | None) -> State:
        return state + self.part(message, ev)

    def removed(self, memo: Memo, message: host.HostMessage) -> Memo | None:
        return memo[0], memo[1] - self.part(message, None)


class Total(Summary):
    """A running sum, average, minimum or maximum.

    The state is the number of values, the result's type and text, and whether all the values had that type.
    """

    FUNCTIONS = ("sum", "avg", "min", "max")
    empty = (0, "", "", True)

    def __init__(self, name: str, function: str, static: StaticContext) -> None:
        super().__init__(name)
        self._function = function
        self._is_sum = function in ("sum", "avg")
        self._static = static
        self._parse_number = static.parse_number

    @property
    def identity(self) -> tuple[object, ...]:
        return *super().identity, self._function, self._static.untyped_numbers

    def added(self, state: State, message: host.HostMessage, ev: Evaluation | None) -> State:
        values = self._values(message, ev)
        if not values:
            return state
        count, type_name, text, is_uniform = state
        if type_name == "decimal" and len(values) == 1 and type(values[0]) is Decimal and self._is_sum:
            return count + 1, type_name, str(arithmetic.add_decimals(Decimal(text), values[0])), is_uniform
        result = self._combined([self._value(state), *values] if count else values)
        kind = type(result)
        is_uniform = is_uniform and all(type(value) is kind for value in values)
        new_name = type_of(result).name
        return count + len(values), new_name, lexical(result), is_uniform and type_name in ("", new_name)

    def removed(self, memo: Memo, message: host.HostMessage) -> Memo | None:
        """An exact sum can be undone, and an extreme stands unless it is the one that goes."""
        seqno, state = memo
        count, type_name, text, is_uniform = state
        values = self._values(message, None)
        if not values or len(values) == count:
            return (seqno, self.empty) if values else memo
        if not is_uniform:
            return None
        gone = self._combined(values)
        if not self._is_sum:
            is_kept = lexical(self._combined([gone, self._value(state)])) != lexical(gone)
            return (seqno, (count - len(values), type_name, text, True)) if is_kept else None
        if type_name not in ("integer", "decimal"):
            return None
        return seqno, (count - len(values), type_name, lexical(arithmetic.subtract(self._value(state), gone)), True)

    def result(self, state: State) -> Atomic | None:
        if not state[0]:
            return 0 if self._function == "sum" else None
        return arithmetic.divide(self._value(state), state[0]) if self._function == "avg" else self._value(state)

    def is_exact(self, state: State) -> bool:
        """Whether the state is independent of the order of the values."""
        return state[1] not in ("double", "float")

    def _values(self, message: host.HostMessage, ev: Evaluation | None) -> Sequence[Atomic]:
        values: Sequence[Atomic] = self.part(message, ev)
        if len(values) != 1:
            return aggregates.untyped_as_numbers(self._static, values)
        return (self._parse_number(values[0]),) if type(values[0]) is Untyped else values

    def _value(self, state: State) -> Atomic:
        return Decimal(state[2]) if state[1] == "decimal" else caster(ATOMIC_TYPES[state[1]])(state[2])

    def _combined(self, values: Sequence[Atomic]) -> Atomic:
        extreme = {"min": aggregates.minimum, "max": aggregates.maximum}.get(self._function)
        result = extreme(self._static, values) if extreme else aggregates.total(self._static, values)
        assert result is not None, "there are values"
        return result


class End(Summary):
    """The seqnos of the few messages that decide what the first or the last item of a result is.

    A message whose part fails counts as one with items, so that the rule's own code meets the error.
    """

    empty = ()

    def _outcome(self, message: host.HostMessage, ev: Evaluation | None) -> bool | None:
        """Whether the message has items; `None` for an error."""
        try:
            return bool(self.part(message, ev))
        except XQueryError as error:
            if error.code.startswith("DQLM"):  # The rule's own code might stay within the limit, and find no item.
                raise
            return None


class First(End):
    """The seqno of the first message whose part has items."""

    def added(self, state: State, message: host.HostMessage, ev: Evaluation | None) -> State:
        return state or (() if self._outcome(message, ev) is False else (message.seqno,))

    def removed(self, memo: Memo, message: host.HostMessage) -> Memo | None:
        return (message.seqno, ()) if message.seqno in memo[1] else memo

    def is_final(self, state: State) -> bool:
        return bool(state)


class Last(End):
    """The seqno of the last message whose part has items, preceded by that of the first one that fails, if any."""

    def added(self, state: State, message: host.HostMessage, ev: Evaluation | None) -> State:
        outcome = self._outcome(message, ev)
        if outcome is False:
            return state
        failed = tuple(state[:-1]) or (() if outcome else (message.seqno,))
        return (*failed, message.seqno)

    def removed(self, memo: Memo, message: host.HostMessage) -> Memo | None:
        return None if message.seqno in memo[1] else memo


class Index(Derived):
    """Finds the messages of a queue that may pass a test for equality with a string. The test itself still runs."""

    IRREGULAR = "!"
    """The entry of messages whose value is no string, or an error: every search finds them."""

    def __init__(self, name: str, *, is_general: bool) -> None:
        super().__init__(name)
        self._is_general = is_general

    @property
    def identity(self) -> tuple[object, ...]:
        return *super().identity, self._is_general

    def entries(self, message: host.HostMessage, ev: Evaluation | None) -> set[str]:
        try:
            with WATCHDOG.local.thread.uncharged():  # What is stored must not depend on the time that a rule has left.
                entries = _entries(self.part(message, ev))
        except XQueryError:
            entries = None
        return {self.IRREGULAR} if entries is None else entries

    def candidates(self, ev: Evaluation, values: Sequence[Atomic]) -> Sequence[host.HostMessage]:
        history = history_of(ev)
        entries = _entries(values) if self._is_general or len(values) <= 1 else None
        return history.queue(self.name) if entries is None else history.indexed(self, {self.IRREGULAR, *entries}, ev)


class SummarizedHistory(host.HostHistory, Protocol):
    """A history that also keeps the summaries and the indexes of the compiled program."""

    def summary(self, summary: Summary, key: str, ev: Evaluation) -> State:
        """Returns what `summary.over` would give for the slice with this key or, with the empty key, for the queue."""

    def indexed(self, index: Index, entries: Collection[str], ev: Evaluation) -> Sequence[host.HostMessage]:
        """Returns at least those messages of the index's queue that have one of the entries."""


def history_of(ev: Evaluation) -> SummarizedHistory:
    assert ev.history, "only rules and conditions read the history"
    return cast(SummarizedHistory, ev.history)


def _entries(values: Sequence[Atomic]) -> set[str] | None:
    if not all(type(value) in _TEXTS for value in values):
        return None
    return {f"={lexical(value)[:_MAX_INDEXED_CHARACTERS]}" for value in values}
