"""Follows queues by observing the commits of the embedded runtime."""

import threading
from collections import deque
from collections.abc import Collection
from time import perf_counter

from demaq.client.embedded.shared_runtime import SharedRuntime
from demaq.client.subscription import Arrival
from dqlang.errors import Error
from topology.formats.plan import Address
from workers.engine.effects import TaskEffects

_MAX_UNREAD_COMMITS = 10_000


class EmbeddedSubscription:
    """A subscription that buffers arrivals in memory. It fails rather than let a slow reader hold up the rules."""

    unobservable = ()

    def __init__(self, runtime: SharedRuntime, queues: Collection[str]) -> None:
        self._queues = frozenset(queues)
        self._unread: deque[list[Arrival]] = deque()
        self._reading_thread = threading.current_thread()
        self._has_overflowed = False
        self._arrived = threading.Event()
        self._stop_observing = runtime.observe(self._collect)

    def close(self) -> None:
        self._stop_observing()

    def poll(self, timeout: float) -> list[Arrival]:
        self._arrived.clear()
        if not self._unread:
            self._arrived.wait(timeout)
        return self.catch_up()

    def catch_up(self) -> list[Arrival]:
        if self._has_overflowed:
            raise Error("messages arrive faster than they are read")
        return [arrival for _ in range(len(self._unread)) for arrival in self._unread.popleft()]

    def _collect(self, _: Address, effects: TaskEffects) -> None:
        seen = perf_counter()
        if batch := [Arrival(message, seen) for message in effects.admitted if message.shown_queue in self._queues]:
            # A reader that runs the rules itself is not slow: it reads when they are done.
            if len(self._unread) >= _MAX_UNREAD_COMMITS and threading.current_thread() is not self._reading_thread:
                self._has_overflowed = True
            else:
                self._unread.append(batch)
            self._arrived.set()
