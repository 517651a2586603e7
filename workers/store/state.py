"""What a task must remember beside its history. On Kafka, the state topic holds the same keys and values."""

from collections.abc import Iterator

from topology.formats.rows import RowKind
from topology.formats.state import ordered, unordered
from workers.store.database import Store

_ROW_OVERHEAD_BYTES = 1000


class StateStore:
    """A state store holds a task's rows by `StateKind`, and notes their changes for the changelog."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._changes: dict[bytes, bytes | None] = {}

    def get(self, key: bytes) -> bytes | None:
        return self._store.get(RowKind.STATE + key)

    def set(self, key: bytes, value: bytes | None) -> None:
        self._store.overlay[RowKind.STATE + key] = self._changes[key] = value

    def pop(self, key: bytes) -> bytes:
        """Removes a row that exists, and gives its value."""
        value = self.get(key)
        assert value, "the row exists"
        self.set(key, None)
        return value

    def scan(self, kind: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        return self._store.scan(RowKind.STATE + kind, start)

    def take_changes(self) -> dict[bytes, bytes | None]:
        changes, self._changes = self._changes, {}
        return changes


class TimerStore:
    """A timer store holds values of one `StateKind`, each with a time at which it is due."""

    def __init__(self, state: StateStore, kind: bytes) -> None:
        self._state = state
        self._kind = kind
        self.next_due = self._first_due(b"")
        """After a `pop`, it may be too early until `refresh_next_due`."""
        self._has_lost_first = False

    def add(self, due: int, name: bytes, value: bytes) -> bytes:
        """Gives the value's key within its kind."""
        key = ordered(due) + name
        self._state.set(self._kind + key, value)
        if self.next_due is None or due < self.next_due:
            self.next_due = due
        return key

    def pop(self, key: bytes) -> bytes:
        """Removes a value that exists, and gives it."""
        self._has_lost_first |= unordered(key) == self.next_due
        return self._state.pop(self._kind + key)

    def refresh_next_due(self) -> None:
        if self._has_lost_first and self.next_due is not None:
            self.next_due = self._first_due(ordered(self.next_due))
        self._has_lost_first = False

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

    def _first_due(self, start: bytes) -> int | None:
        return next((unordered(key) for key, _ in self._state.scan(self._kind, start)), None)
