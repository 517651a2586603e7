"""Limits the CPU time of a rule, on the clock of its own thread.

A rule reads no clock. One watchdog thread does, a few times a second while rules run, and marks the budget of a rule
that has spent it. The loops of generated code test that mark. Anywhere else the watchdog interrupts the rule.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from weakref import WeakSet

from msgspec import Struct

from dqlang.limits.interruption import interrupt

_TICK_SECONDS = 0.05


class CpuBudget(Struct, gc=False):
    """The CPU time that one evaluation may take."""

    seconds: float
    ends_at: float | None = None
    """On the thread's clock. The watchdog sets it when it first sees the budget, so a quick rule never has one."""
    is_spent: bool = False

    def is_overdue(self, now: float) -> bool:
        """Starts the budget, or checks it. Only the watchdog calls this."""
        ends_at = self.ends_at
        if ends_at is None:
            self.ends_at = now + self.seconds
        return ends_at is not None and now > ends_at


class WatchedThread:
    """A thread that runs rules, with its CPU clock and the budget of its running rule."""

    def __init__(self) -> None:
        self.budget: CpuBudget | None = None
        """That of the rule which the thread is running."""
        self._id = threading.get_ident()
        has_own_clock = hasattr(time, "pthread_getcpuclockid")
        self._clock = time.pthread_getcpuclockid(self._id) if has_own_clock else time.CLOCK_PROCESS_CPUTIME_ID

    def seconds_left(self) -> float | None:
        """Returns `None` outside a rule."""
        budget = self.budget
        if budget is None:
            return None
        return budget.seconds if budget.ends_at is None else budget.ends_at - self._now()

    def refund(self, seconds: float) -> None:
        if self.budget and self.budget.ends_at is not None:
            self.budget.ends_at += seconds

    def charge(self, seconds: float) -> None:
        """Counts the time that another process has worked for the running rule."""
        if self.budget and self.budget.ends_at is None:
            self.budget.seconds -= seconds
        else:
            self.refund(-seconds)

    @contextmanager
    def uncharged(self) -> Iterator[None]:
        """Runs a block without charging the running rule. Code that is entered in it gets budgets of its own."""
        budget, self.budget = self.budget, None
        started = self._now() if budget and budget.ends_at is not None else None
        try:
            yield
        finally:
            if budget and budget.ends_at is not None and started is not None:
                budget.ends_at += self._now() - started
            self.budget = budget

    def enforce(self) -> None:
        """Starts or checks the running rule's budget. Only the watchdog calls this."""
        budget, now = self.budget, self._now()
        if budget is not None and budget is self.budget and budget.is_overdue(now):
            budget.is_spent = True
            interrupt(self._id, lambda: self.budget is budget)

    def _now(self) -> float:
        return time.clock_gettime(self._clock)


class _Local(threading.local):
    def __init__(self, watchdog: "CpuWatchdog") -> None:
        self.thread = watchdog.watched()


class CpuWatchdog:
    """The watchdog enforces all budgets. Its thread starts with the first rule, and sleeps while none runs."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Starts afresh, also in the child of a fork, which has lost the thread."""
        self.is_asleep = True
        self._lock = threading.Lock()
        self._alarm = threading.Event()
        self._is_started = False
        self._threads: WeakSet[WatchedThread] = WeakSet()
        self.local = _Local(self)

    def watched(self) -> WatchedThread:
        with self._lock:
            self._threads.add(thread := WatchedThread())
        return thread

    def wake(self) -> None:
        with self._lock:
            if not self._is_started:
                threading.Thread(target=self._watch, name="rule-watchdog", daemon=True).start()
            self._is_started, self.is_asleep = True, False
        self._alarm.set()

    def _watch(self) -> None:
        while True:
            self._alarm.clear()
            self.is_asleep = True  # Before looking, so that a rule which starts meanwhile sounds the alarm.
            if self._enforce():
                self.is_asleep = False
            else:
                self._alarm.wait()
            time.sleep(_TICK_SECONDS)

    def _enforce(self) -> bool:
        """Whether any rule is running."""
        with self._lock:
            running = [thread for thread in self._threads if thread.budget]
        for thread in running:
            with suppress(OSError):  # The thread has ended, and its clock with it.
                thread.enforce()
        return bool(running)


WATCHDOG = CpuWatchdog()
os.register_at_fork(after_in_child=WATCHDOG.reset)
