"""Shares the embedded runtime between the thread that runs its rules and the threads that serve callers."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from topology.formats.plan import Address
from workers.embedded.runtime import Embedded
from workers.engine.effects import Observer, TaskEffects


class SharedRuntime:
    """A shared runtime lets other threads in between two steps, and tells them of each commit."""

    def __init__(self, runtime: Embedded) -> None:
        self._runtime = runtime
        self._turnstile = threading.RLock()
        """Locks are not fair, so without it a busy engine would take the runtime's lock again and again.

        Like that lock it is re-entrant, since a signal handler may call the application in the middle of a call.
        """
        self.withdrawn: set[int] = set()
        """The numbers of the messages that an erasure has taken out of their outboxes. A gateway may have them."""
        self._observers: dict[object, Observer] = {}
        runtime.observers.append(self._notify)

    def step(self) -> bool:
        with self._turnstile:
            pass
        return self._runtime.step()

    @contextmanager
    def between_steps(self) -> Iterator[Embedded]:
        """The runtime, which begins no further step meanwhile."""
        with self._turnstile:
            yield self._runtime

    def observe(self, observer: Observer) -> Callable[[], object]:
        """Calls the observer after each commit, in the thread that steps. Gives the function that ends this."""
        self._observers[token := object()] = observer
        return lambda: self._observers.pop(token, None)

    def _notify(self, task: Address, effects: TaskEffects) -> None:
        for observer in self._observers.copy().values():
            observer(task, effects)
