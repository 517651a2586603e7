"""What a task must remember beside its history. On Kafka, the state topic holds the same keys and values."""

from collections.abc import Iterable, Iterator

from dqlang.xdm.shapes import Content
from topology.formats.records import Codec, Message, StateKind, ordered, unordered
from topology.units import MEBIBYTE
from workers.store.database import Row, Store

_KEPT_TREES = 1000
_KEPT_TREE_BYTES = 4 * MEBIBYTE
"""Of the text. A tree takes several times as much."""
_ROW_OVERHEAD_BYTES = 1000

Entry = tuple[Message, Content | None]


class StateStore:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._changes: dict[bytes, bytes | None] = {}

    def get(self, key: bytes) -> bytes | None:
        return self._store.get(Row.STATE + key)

    def set(self, key: bytes, value: bytes | None) -> None:
        self._store.overlay[Row.STATE + key] = self._changes[key] = value

    def pop(self, key: bytes) -> bytes:
        """Removes a row that exists, and gives its value."""
        value = self.get(key)
        assert value, "the row exists"
        self.set(key, None)
        return value

    def scan(self, kind: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        return self._store.scan(Row.STATE + kind, start)

    def take_changes(self) -> dict[bytes, bytes | None]:
        changes, self._changes = self._changes, {}
        return changes


class TimerStore:
    """Values of one kind, each with a time at which it is due."""

    def __init__(self, state: StateStore, kind: bytes) -> None:
        self._state = state
        self._kind = kind
        self.next_due = next((unordered(key) for key, _ in state.scan(kind)), None)

    def add(self, due: int, name: bytes, value: bytes) -> None:
        self._state.set(self._kind + ordered(due) + name, value)
        if self.next_due is None or due < self.next_due:
            self.next_due = due

    def take_due(self, now: int, max_bytes: int) -> list[tuple[bytes, bytes]]:
        """Removes and gives names and values, earliest first, until they exceed `max_bytes`."""
        taken: list[tuple[bytes, bytes]] = []
        if self.next_due is None or self.next_due > now:
            return taken
        # Starting at the first live row skips the tombstones of all that went before.
        rows = self._state.scan(self._kind, ordered(self.next_due))
        self.next_due = None
        for key, value in rows:
            if unordered(key) > now or max_bytes < 0:
                self.next_due = unordered(key)
                break
            self._state.set(self._kind + key, None)
            taken.append((key[8:], value))
            max_bytes -= len(value) + _ROW_OVERHEAD_BYTES
        return taken


class PendingQueue:
    """The messages that a task has made for itself and not yet processed, each at a numbered place.

    Most come and go within one transaction. Those that are left at a commit move from memory into the state.
    """

    def __init__(self, state: StateStore, codec: Codec) -> None:
        self._state = state
        self._codec = codec
        self._unsaved: dict[int, Entry] = {}
        self.unsaved_bytes = 0
        self.size = self._front = self._end = 0
        for key, _ in state.scan(StateKind.WAITING):
            self._front = self._front if self.size else unordered(key)
            self._end = unordered(key) + 1
            self.size += 1

    def join(self, message: Message, content: Content | None) -> None:
        self._unsaved[self._end] = message, None if content is None or self._is_crowded() else content
        self._end += 1
        self.size += 1
        self.unsaved_bytes += len(message.body)

    def jump(self, message: Message, content: Content | None) -> None:
        self._front -= 1
        self._unsaved[self._front] = message, None if content is None or self._is_crowded() else content
        self.size += 1
        self.unsaved_bytes += len(message.body)

    def take(self) -> Entry:
        if entry := self._unsaved.pop(self._front, None):  # The usual case, which is spared a call.
            self._front += 1
            self.size -= 1
            self.unsaved_bytes -= len(entry[0].body)
            return entry
        while not (entry := self._take_from(self._front)):
            assert self._front < self._end, "the line is not empty"
            self._front += 1
        self._front += 1
        return entry

    def take_predecessors(self, update: Message, trigger: Message) -> Iterable[Entry]:
        """Takes out the messages that `update` must not overtake when it goes to the front."""
        return ()

    def save(self) -> None:
        """Lets go of each message as it is encoded, so that a large output is not in memory twice."""
        for place in list(self._unsaved):
            self._state.set(StateKind.WAITING + ordered(place), self._codec.encode(self._unsaved.pop(place)[0]))
        self._unsaved, self.unsaved_bytes = {}, 0

    def _is_crowded(self) -> bool:
        """Whether a further message has to wait without its tree."""
        return self.unsaved_bytes >= _KEPT_TREE_BYTES or len(self._unsaved) >= _KEPT_TREES

    def _take_from(self, place: int) -> Entry | None:
        """`None` if the place is a gap, whose message has gone to the front."""
        if entry := self._unsaved.pop(place, None):
            self.unsaved_bytes -= len(entry[0].body)
        elif record := self._state.get(key := StateKind.WAITING + ordered(place)):
            self._state.set(key, None)
            entry = self._codec.envelope(record), None
        else:
            return None
        self.size -= 1
        return entry

    def _saved(self) -> Iterator[tuple[int, Message]]:
        return ((unordered(key), self._codec.envelope(value)) for key, value in self._state.scan(StateKind.WAITING))
