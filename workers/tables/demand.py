"""The indexes that look-ups ask for, as opposed to those that compiled code declares."""

import time
from collections.abc import Callable, Collection

MAX_ON_DEMAND = 8
"""The most indexes that look-ups get for one table."""
IDLE_SECONDS = 600
"""When a table has that many, a new one replaces one that no look-up has used for this long."""


class IndexDemand:
    """Index demand carries the wishes of readers, on any thread, to the thread that writes a store."""

    def __init__(self) -> None:
        self.wanted: dict[tuple[str, tuple[int, ...]], None] = {}
        """The ids of tables, with the columns of an index."""
        self.on_request: Callable[[], object] = lambda: None
        """Is called on a reader's thread, so that it can wake the writer."""
        self._last_used: dict[tuple[str, tuple[int, ...]], float] = {}
        self._started = time.monotonic()

    def request(self, table_id: str, columns: Collection[int]) -> None:
        wish = (table_id, tuple(sorted(columns)))
        if wish not in self.wanted:
            self.wanted[wish] = None
            self.on_request()

    def note_use(self, table_id: str, leading: tuple[int, ...]) -> None:
        self._last_used[table_id, leading] = time.monotonic()

    def idle_seconds(self, table_id: str, leading: tuple[int, ...]) -> float:
        return time.monotonic() - self._last_used.get((table_id, leading), self._started)
