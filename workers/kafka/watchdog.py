"""Tells a worker that has nothing to do from one that is stuck."""

import logging
from collections.abc import Iterable, Mapping
from time import monotonic

from dqlang.errors import Error
from topology.kafka.connection import Partition
from workers.kafka.runner import Runner

STALL_SECONDS = 300.0
"""A worker that makes no progress for this long, beyond its rules' time limit, ends."""
_WARNINGS = 5
"""How often it says so before."""

_log = logging.getLogger("demaq.worker")


class Stalled(Error):
    """A worker gives up, so that whatever supervises it starts it afresh or tells someone."""


class Watchdog:
    """A task's word that it is idle counts only if Kafka confirms that there was nothing to read."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._in_touch_at = self._warned_at = monotonic()
        self._idle_at: dict[Runner, float] = {}
        self.obstacle = "it has not been able to join its consumer group"
        """Why the worker as a whole is out of touch, when it is."""

    def confirm(self, runners: Iterable[Runner], ends: Mapping[Partition, int]) -> None:
        """The worker is a member of its group, and Kafka has just given these ends of its tasks' inputs."""
        self._in_touch_at = monotonic()
        self._idle_at = {runner: self._idle_at.get(runner, 0) for runner in runners}
        for runner in self._idle_at:
            rest = runner.rest
            if rest and all(at >= ends.get(partition, 0) for partition, at in rest.positions.items()):
                self._idle_at[runner] = rest.time

    def check(self, runners: Iterable[Runner]) -> None:
        """Raises what has ended a task, or `Stalled`."""
        self._check_since(self._in_touch_at, "the worker", self.obstacle)
        for runner in runners:
            if runner.failure:
                raise runner.failure
            since = max(runner.progressed_at, self._idle_at.get(runner, 0))
            reason = runner.last_error or f"it is {runner.phase.value}, but Kafka does not answer or holds input back"
            self._check_since(since, f"task {runner.address}", reason)

    def _check_since(self, since: float, who: str, reason: str) -> None:
        now = monotonic()
        problem = f"{who} has made no progress for {now - since:.0f} s: {reason}"
        if now - since > self._patience:
            raise Stalled(problem)
        if now - max(since, self._warned_at) > self._patience / (_WARNINGS + 1):
            self._warned_at = now
            _log.warning("%s", problem)
