"""Tells a worker that has nothing to do from one that is stuck."""

import logging
from collections.abc import Iterable, Mapping
from time import monotonic

from dqlang.errors import Error
from topology.kafka.connection import Partition
from workers.kafka.task_thread import Phase, TaskThread

STALL_SECONDS = 300.0
"""A worker that makes no progress for this long, beyond its rules' time limit, ends."""
_WARNINGS = 5
"""The number of warnings before it ends."""

_log = logging.getLogger("demaq.worker")


class Stalled(Error):
    """The worker makes no progress and gives up, so that its supervisor restarts it or alerts someone."""


class Watchdog:
    """A watchdog ends a worker that makes no progress. A task counts as idle only if Kafka has nothing for it."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._confirmed_at = self._warned_at = monotonic()
        self._idle_at: dict[TaskThread, float] = {}
        self.obstacle = "it has not been able to join its consumer group"
        """The reason to give if the worker as a whole makes no progress."""

    def confirm(self, threads: Iterable[TaskThread], ends: Mapping[Partition, int]) -> None:
        """Notes that the worker is a member of its group, and that Kafka has just given these ends of its inputs."""
        self._confirmed_at = monotonic()
        self._idle_at = {thread: self._idle_at.get(thread, 0) for thread in threads}
        for thread in self._idle_at:
            mark = thread.idle_mark
            if mark and all(at >= ends.get(partition, 0) for partition, at in mark.positions.items()):
                self._idle_at[thread] = mark.time

    def check(self, threads: Iterable[TaskThread]) -> None:
        """Raises the error that has ended a task, or `Stalled`."""
        self._check_since(self._confirmed_at, "the worker", self.obstacle)
        for thread in threads:
            if thread.failure:
                raise thread.failure
            if thread.phase is Phase.HALTED:  # A restart would only halt it again, and interrupt the other tasks.
                continue
            since = max(thread.progressed_at, self._idle_at.get(thread, 0))
            reason = thread.last_error or f"it is {thread.phase.value}, but Kafka does not answer or holds input back"
            self._check_since(since, f"task {thread.address}", reason)

    def _check_since(self, since: float, who: str, reason: str) -> None:
        now = monotonic()
        problem = f"{who} has made no progress for {now - since:.0f} s: {reason}"
        if now - since > self._timeout:
            raise Stalled(problem)
        if now - max(since, self._warned_at) > self._timeout / (_WARNINGS + 1):
            self._warned_at = now
            _log.warning("%s", problem)
