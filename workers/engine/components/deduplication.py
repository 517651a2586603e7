"""Deduplication: the ids of idempotent messages, and a retry mark for each error that has been retried."""

from collections.abc import Collection, Iterable, Iterator

from topology.formats.commands import ForgetRetries
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.formats.state import StateKind
from topology.messages.dismissals import dismissal_of, marked_error
from topology.portions import portions
from topology.units import SECOND
from workers.engine.components.base import PUNCTUATION_BYTES, Component
from workers.engine.context import TaskContext
from workers.engine.effects import TaskEffects
from workers.store.history import History
from workers.store.state import StateStore, TimerStore

REMEMBER_IDS = 7 * 86_400 * SECOND
"""How long an idempotent message keeps its repetitions out."""
REMEMBER_RETRIES = 3600 * SECOND
"""A retry mark lasts at least this long, since a second `demaq retry` may have read the error and not yet sent."""
_IDS_IN_A_COMMAND = 10_000


class Deduplicator(Component):
    """A deduplicator remembers ids for a time, so that a task admits a message once and retries an error once."""

    def __init__(self, context: TaskContext, state: StateStore) -> None:
        self._plan = context.plan
        self._codec = context.codec
        self._state = state
        self._empty = context.codec.encode(None)
        self._expiries = TimerStore(state, StateKind.FORGET)
        self.next_due = self._expiries.next_due

    def has_seen(self, message_id: str) -> bool:
        return self._state.get(StateKind.SEEN + message_id.encode()) is not None

    def mark_seen_for_good(self, message_id: str) -> None:
        self._state.set(StateKind.SEEN + message_id.encode(), self._empty)

    def mark_seen(self, message_id: str, now: int) -> None:
        self.mark_seen_for_good(message_id)
        self._expire_at(now + REMEMBER_IDS, message_id.encode())

    def was_retried(self, error_id: str) -> bool:
        return self._state.get(StateKind.RETRIED + error_id.encode()) is not None

    def mark_retried(self, error_id: str, now: int) -> None:
        self._state.set(StateKind.RETRIED + error_id.encode(), self._codec.encode(now))

    def mark_dismissed(self, error_ids: Iterable[str], now: int) -> None:
        for id in error_ids:
            self.mark_retried(dismissal_of(id), now)

    def undated_retries(self) -> set[str]:
        """The names of the retry marks without a time. Their errors may have left the history unannounced."""
        return {id.decode() for id, value in self._state.scan(StateKind.RETRIED) if self._codec.time(value) is None}

    def forget_retries(self, error_ids: Iterable[str], now: int) -> None:
        """Removes the retry marks of errors that have left the history, each as soon as it is old enough."""
        for name in (name for id in error_ids for name in (id, dismissal_of(id))):
            key = StateKind.RETRIED + name.encode()
            if mark := self._state.get(key):
                if (due := (self._codec.time(mark) or 0) + REMEMBER_RETRIES) <= now:
                    self._state.set(key, None)
                else:
                    self._expire_at(due, key)

    def announcements(self, error_ids: Collection[str]) -> list[tuple[Address, ForgetRetries]]:
        """Tells all tasks that errors are gone. The task's own inbox is one of them, where retries may be waiting."""
        return [(task, ForgetRetries(ids)) for ids in in_portions(error_ids) for task in self._plan.addresses()]

    def punctuate(self, now: int) -> None:
        """A message's id is hexadecimal, so it never starts as the key of a retry mark does."""
        for name, _ in self._expiries.take_due(now, PUNCTUATION_BYTES):
            self._state.set(name if name.startswith(StateKind.RETRIED) else StateKind.SEEN + name, None)
        self.next_due = self._expiries.next_due

    def flush(self, effects: TaskEffects) -> None:
        gone = [message.id for message, record in effects.history if record is None and _may_be_retried(message)]
        effects.hops[:0] = self.announcements(gone)

    def _expire_at(self, due: int, name: bytes) -> None:
        self._expiries.add(due, name, self._empty)
        self.next_due = self._expiries.next_due


def _may_be_retried(message: Message) -> bool:
    """The error about a failed view names no message, and so has no failed step."""
    return message.is_error and not message.is_mirror


def in_portions(error_ids: Collection[str]) -> Iterator[tuple[str, ...]]:
    """Splits ids into as many as one command takes."""
    return map(tuple, portions(sorted(error_ids), _IDS_IN_A_COMMAND))


def remove_orphaned_marks(tasks: Collection[tuple[Deduplicator, History]], now: int) -> None:
    """For a process that has all tasks at hand. It reads the histories only if there are retry marks without a time."""
    undated = [(deduplicator, deduplicator.undated_retries()) for deduplicator, _ in tasks]
    orphans = {marked_error(name) for _, names in undated for name in names}
    for message in (held for _, history in tasks for queue in history.stored for held in history.queue(queue)):
        if not orphans:
            break
        orphans.discard(message.id)
    for deduplicator, names in undated:
        for name in names:
            if (id := marked_error(name)) in orphans:
                deduplicator.forget_retries([id], now)
            else:
                deduplicator.mark_retried(name, 0)
