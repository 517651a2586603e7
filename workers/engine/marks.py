"""The ids that a task remembers so as to do something once: those of messages marked `once`, and of retried errors."""

from collections.abc import Collection, Iterable, Iterator

from topology.formats.records import Action, Codec, Message, StateKind, derived_id
from topology.model.application import ERRORS
from topology.units import SECOND
from workers.store.history import Change, History
from workers.store.state import StateStore, TimerStore

REMEMBER_IDS = 7 * 86_400 * SECOND
"""How long a message marked `once` keeps its repetitions out."""
REMEMBER_RETRIES = 3600 * SECOND
"""A retry mark lasts at least this long, since a second `demaq retry` may have read the error and not yet sent."""
_IDS_IN_A_NOTICE = 10_000


class Marks:
    def __init__(self, state: StateStore, codec: Codec) -> None:
        self._state = state
        self._codec = codec
        self._empty = codec.encode(None)
        self._forgetting = TimerStore(state, StateKind.FORGET)

    @property
    def next_due(self) -> int | None:
        return self._forgetting.next_due

    def is_repeated(self, message: Message, now: int) -> bool:
        """Whether the task has lately taken a message with this id. If not, it has now."""
        id = message.id.encode()
        if self._state.get(StateKind.SEEN + id):
            return True
        self._state.set(StateKind.SEEN + id, self._empty)
        self._forgetting.add(now + REMEMBER_IDS, id, self._empty)
        return False

    def was_retried(self, error_id: str) -> bool:
        return self._state.get(StateKind.RETRIED + error_id.encode()) is not None

    def mark_retried(self, error_id: str, now: int) -> None:
        self._state.set(StateKind.RETRIED + error_id.encode(), self._codec.encode(now))

    def undated_retries(self) -> set[str]:
        """The errors of the retry marks without a time. Such an error may have left without a notice."""
        return {id.decode() for id, value in self._state.scan(StateKind.RETRIED) if value == self._empty}

    def unmark(self, error_ids: Iterable[str], now: int) -> None:
        """Removes the retry marks of errors that have left the history."""
        for id in error_ids:
            key = StateKind.RETRIED + id.encode()
            if mark := self._state.get(key):
                if (due := (self._codec.time(mark) or 0) + REMEMBER_RETRIES) <= now:
                    self._state.set(key, None)
                else:
                    self._forgetting.add(due, key, self._empty)

    def forget(self, now: int, max_bytes: int) -> None:
        """Removes the marks whose time is up. An id is hexadecimal, so it never starts as the key of a retry mark."""
        for name, _ in self._forgetting.take_due(now, max_bytes):
            self._state.set(name if name.startswith(StateKind.RETRIED) else StateKind.SEEN + name, None)


def departed_errors(changes: Iterable[Change]) -> list[str]:
    return [message.id for message, record in changes if record is None and message.failed]


def notices(error_ids: Collection[str], action: Action, now: int) -> Iterator[Message]:
    """The records that tell of errors that have left the history. Any task may hold the mark of an error."""
    ids = sorted(error_ids)
    for start in range(0, len(ids), _IDS_IN_A_NOTICE):
        id, listed = derived_id(ids[start]), " ".join(ids[start : start + _IDS_IN_A_NOTICE])
        yield Message(id, ERRORS, f"<ids>{listed}</ids>".encode(), {"correlation": id}, {}, id, now, action=action)


def errors_in(notice: Message) -> list[str]:
    return notice.body.removeprefix(b"<ids>").removesuffix(b"</ids>").decode().split()


def remove_orphaned_marks(tasks: Collection[tuple[Marks, History]], now: int) -> None:
    """For a process that has all tasks at hand. It reads the histories only if there are marks without a time."""
    undated = [(marks, marks.undated_retries()) for marks, _ in tasks]
    orphans = set[str]().union(*(ids for _, ids in undated))
    for message in (held for _, history in tasks for queue in history.stored for held in history.queue(queue)):
        if not orphans:
            break
        orphans.discard(message.id)
    for marks, ids in undated:
        marks.unmark(ids & orphans, now)
        for id in ids - orphans:
            marks.mark_retried(id, 0)
