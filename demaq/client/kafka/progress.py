"""Measures how much work waits in a deployment."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from demaq.client.interface import ApplicationProgress
from demaq.client.kafka.connection import DeploymentConnection
from topology.formats.deployment import Stage
from topology.formats.plan import Address
from topology.formats.state import Progress
from topology.kafka.outboxes import undelivered_counts
from topology.kafka.progress import ProgressMonitor

_COUNTED_EXACTLY = 10_000
"""Up to this many offsets, a lag is read and counted, which leaves out the markers of transactions."""


class ProgressReader:
    """A progress reader compares the tasks' committed positions with the ends of their inputs."""

    def __init__(self, connection: DeploymentConnection) -> None:
        self._connection = connection
        self._cluster = connection.cluster
        self._topics = topics = connection.topics
        self._plan = connection.context.plan
        self._inboxes = {task: (topics.inbox(task.group), task.partition) for task in self._plan.addresses()}

    @cached_property
    def monitor(self) -> ProgressMonitor:
        connection = self._connection
        inputs = self._topics.input_queues(connection.context.compiled, connection.deployment.fingerprint.renames)
        return ProgressMonitor(
            self._cluster, connection.deployment, connection.reader, inputs, connection.outbox_queues
        )

    def read(self) -> ApplicationProgress:
        connection, committed = self._connection, self.monitor.progress()
        lags = self._lags(committed)
        return ApplicationProgress(
            tasks={task: (progress, lags[task]) for task, progress in committed.items()},
            workers={
                group.name: self._cluster.member_count(self._topics.consumer_group(group.name))
                for group in self._plan.groups
            },
            undelivered=undelivered_counts(self._cluster, connection.reader, self._topics, connection.outbox_queues),
            is_migrating=connection.deployment.stage is not Stage.RUNNING,
        )

    def backlog(self) -> int:
        """An upper bound, exact above the limit. Workers trim their inboxes, whose length is cheap to ask for."""
        ends = self._cluster.ends(self._inboxes.values())
        bound = sum(ends.values()) - sum(self._cluster.starts(ends).values())
        if bound < self._connection.application.limits.max_backlog:
            return bound
        # The last offset of an inbox may be a transaction's marker, which no task ever passes.
        return sum(
            max(0, ends[self._inboxes[task]] - progress.inbox - 1) + progress.waiting
            for task, progress in self.monitor.progress().items()
        )

    def _lags(self, committed: Mapping[Address, Progress]) -> Counter[Address]:
        positions = self.monitor.positions(committed)
        ends, lowest = self._cluster.stable_ends(positions), self._cluster.starts(positions)
        offsets = {partition: ends[partition] - max(at, lowest[partition]) for partition, at in positions.items()}
        counts = Counter({partition: count for partition, count in offsets.items() if count > _COUNTED_EXACTLY})
        for batch in self._connection.reader.between(positions, {p: end for p, end in ends.items() if p not in counts}):
            counts.update((record.topic, record.partition) for record in batch)
        groups = {self._topics.inbox(group.name): group for group in self._plan.groups}
        lags: Counter[Address] = Counter()
        for (topic, number), count in counts.items():
            group = groups.get(topic) or self._plan.group(self._plan.intake)
            lags[Address(group.name, number % group.partitions)] += count
        return lags
