"""The history as a retried rule sees it: with its trigger, and without later messages of the queues that trigger it."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import count
from typing import overload

from msgspec.structs import replace

from dqlang.context import Evaluation
from dqlang.runtime.summaries import Index, State, Summary
from topology.formats.messages import DYNAMIC, Message
from topology.model.application import Application, Rule
from workers.store.history import History, Messages

_LOOK_AHEAD = 32
"""Timestamps rise with seqnos only roughly after a migration, so a search by time looks at this many later ones."""
_MAX_PREFIXES = 1000

Prefixes = dict[tuple[Summary, str], tuple[int, int, State]]
"""For a summary of a list: `History.cut_bytes` when its state was made, how many messages that covers, and the state.

Errors are retried oldest first, so each retry can go on from the one before.
"""


class RetryView:
    """A retry view shows a retried rule the history as it was when the rule failed, as far as that still exists."""

    def __init__(
        self,
        history: History,
        application: Application,
        trigger: Message,
        rule: Rule,
        class_of: Callable[[str], str | None],
        prefixes: Prefixes,
    ) -> None:
        self._history = history
        self._slicings = application.slicings
        self._rule = rule
        self._class_of = class_of
        self._prefixes = prefixes
        self._frozen = frozenset(rule.queues) - rule.queues_fed
        """The queues that the rule sees as they were when the trigger was admitted."""
        seqno, self._first_later = self._place(trigger)
        self.trigger = replace(trigger, seqno=seqno)
        """It has a seqno that fits today's history, since a migration may have given its own to another message."""

    def slice(self, slicing: str, key: str) -> Sequence[Message]:
        today, queues = self._history.slice(slicing, key), self._slicings[slicing].queues
        return self._seen(today, queues, self.trigger.queue in queues and self.trigger.keys.get(slicing) == key)

    def queue(self, name: str) -> Sequence[Message]:
        return self._seen(self._history.queue(name), (name,), self.trigger.queue == name)

    def dynamic_queue(self, name: str) -> Sequence[Message]:
        queues = (DYNAMIC,) if self._class_of(name) == self._rule.queue_class else ()
        return self._seen(self._history.dynamic_queue(name), queues, self.trigger.dynamic_queue == name)

    def summary(self, summary: Summary, key: str, ev: Evaluation) -> State:
        messages = self.slice(summary.name, key) if summary.name in self._slicings else self.queue(summary.name)
        if not isinstance(messages, _Chosen):
            return self._history.summary(summary, key, ev)
        if len(messages) > summary.max_messages:
            return summary.over(messages, ev)
        earlier = bisect_left(messages.seqnos, min(self.trigger.seqno, self._first_later))
        version, covered, state = self._prefixes.get((summary, key), (None, 0, None))
        if version != self._history.cut_bytes or covered > earlier:
            covered, state = 0, summary.empty
        state = _added(summary, state, messages.seqnos[covered:earlier], self._load, ev)
        if len(self._prefixes) >= _MAX_PREFIXES:
            self._prefixes.clear()
        if summary.weight(state) is not None:
            self._prefixes[summary, key] = self._history.cut_bytes, earlier, state
        return _added(summary, state, messages.seqnos[earlier:], self._load, ev)

    def with_seqnos(self, seqnos: Iterable[int]) -> list[Message]:
        return [message for seqno in dict.fromkeys(seqnos) if (message := self._find(seqno))]

    def indexed(self, index: Index, entries: Collection[str], ev: Evaluation) -> list[Message]:
        found = (message.seqno for message in self._history.indexed(index, entries, ev))
        seqnos = {seqno for seqno in found if seqno < self._first_later or index.name not in self._frozen}
        return self.with_seqnos(sorted(seqnos | {self.trigger.seqno} if index.name == self.trigger.queue else seqnos))

    def _seen(self, today: Messages, queues: Collection[str], holds_trigger: bool) -> Sequence[Message]:
        """`queues` are those whose messages the list may hold."""
        frozen = self._frozen.intersection(queues)
        if not (frozen or holds_trigger):
            return today
        seqnos = today.seqnos_below(self._first_later)
        if len(frozen) < len(queues):
            seqnos += (later.seqno for later in today.since(self._first_later) if later.queue not in frozen)
        at = bisect_left(seqnos, self.trigger.seqno)
        if holds_trigger and seqnos[at : at + 1] != [self.trigger.seqno]:
            seqnos.insert(at, self.trigger.seqno)
        return (
            today if len(seqnos) == len(today) and seqnos == today.seqnos_below(None) else _Chosen(seqnos, self._load)
        )

    def _place(self, trigger: Message) -> tuple[int, int]:
        """The trigger's seqno, and the seqno from which on messages are later. No seqno is below its timestamp."""
        history = self._history
        if _is_same(history.find(trigger.seqno), trigger):
            return trigger.seqno, trigger.seqno + 1
        first_later = trigger.time
        for queue in self._rule.queues:
            for message in _until_later(history.queue(queue).since(trigger.time), trigger.time):
                if _is_same(message, trigger):
                    return message.seqno, message.seqno + 1
                first_later = max(first_later, message.seqno + 1)
        return next(seqno for seqno in count(first_later) if not history.find(seqno)), first_later

    def _find(self, seqno: int) -> Message | None:
        return self.trigger if seqno == self.trigger.seqno else self._history.find(seqno)

    def _load(self, seqno: int) -> Message:
        message = self._find(seqno)
        assert message is not None, "the history does not change while a rule runs"
        return message


class _Chosen(Sequence[Message]):
    """The messages with these seqnos, read as they are used."""

    def __init__(self, seqnos: list[int], load: Callable[[int], Message]) -> None:
        self.seqnos = seqnos
        self._load = load

    def __len__(self) -> int:
        return len(self.seqnos)

    @overload
    def __getitem__(self, at: int) -> Message: ...
    @overload
    def __getitem__(self, at: slice) -> list[Message]: ...
    def __getitem__(self, at: int | slice) -> Message | list[Message]:
        return list(map(self._load, self.seqnos[at])) if isinstance(at, slice) else self._load(self.seqnos[at])


def _is_same(message: Message | None, trigger: Message) -> bool:
    return message is not None and (message.id, message.queue) == (trigger.id, trigger.queue)


def _until_later(messages: Iterable[Message], time: int) -> Iterator[Message]:
    """Those of the messages whose timestamps are not after `time`."""
    later = 0
    for message in messages:
        if message.time <= time:
            yield message
        elif (later := later + 1) == _LOOK_AHEAD:
            return


def _added(
    summary: Summary, state: State, seqnos: Iterable[int], load: Callable[[int], Message], ev: Evaluation
) -> State:
    for seqno in seqnos:
        if summary.is_final(state):
            break
        state = summary.added(state, load(seqno), ev)
    return state
