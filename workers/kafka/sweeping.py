"""Removes what a worker would otherwise keep beyond `qs:erase-within`, in its data folder and in its topics."""

import logging
import math
from collections.abc import Collection, Mapping
from time import monotonic

from topology.formats.plan import Address
from topology.kafka.connection import Cluster, Partition
from topology.kafka.expiry import expire
from topology.kafka.integrity import TopicsDamaged
from topology.kafka.reading import Reader
from topology.kafka.writing import Sender
from topology.units import SECOND
from workers.kafka.checkpointed_store import is_outdated, require_replaceable, stored_checkpoint
from workers.kafka.worker_context import WorkerContext
from workers.requests.records import OUTCOMES

_LONGEST_PAUSE_SECONDS = 3600

_log = logging.getLogger("demaq.worker")


class Sweeper:
    """A sweeper runs in the thread that starts and stops the tasks, so none begins meanwhile."""

    def __init__(self, cluster: Cluster, worker: WorkerContext) -> None:
        self._cluster = cluster
        self._worker = worker
        self._swept_at = -math.inf

    def sweep_if_due(self, tasks: Collection[Address], retentions: Mapping[str, int], erase_seconds: int) -> None:
        """`tasks` are those that the worker runs. `retentions` has the topics whose records it has to expire."""
        slack = erase_seconds / 28
        if monotonic() - self._swept_at > min(slack, _LONGEST_PAUSE_SECONDS):
            self._swept_at = monotonic()
            for task in set(self._worker.database.tasks()).difference(tasks):
                self._wipe_if_outdated(task)
            # Within the slack Kafka expires a busy topic by itself, which spares a tombstone for each record.
            ages = {topic: retention + round(slack * SECOND) for topic, retention in retentions.items()}
            self._expire({where: age for topic, age in ages.items() for where in self._partitions(topic, tasks)})

    def _wipe_if_outdated(self, task: Address) -> None:
        """The store of a task that has moved away is kept for as long as the task could go on from it."""
        worker = self._worker
        store = worker.database.store(task)
        if (checkpoint := stored_checkpoint(store, worker)) is None:
            return
        is_current = checkpoint.incarnation == worker.deployment.incarnation
        if is_current and not is_outdated(checkpoint, worker):
            return
        rows = worker.deployment.topics.rows
        changelog = [(topic, 0 if topic == rows else task.partition) for topic in checkpoint.offsets if is_current]
        try:
            require_replaceable(
                checkpoint, {topic: end for (topic, _), end in self._cluster.ends(changelog).items()}, worker
            )
        except TopicsDamaged as reason:
            _log.warning("the rows of task %s are not removed: %s", task, reason)
            return
        store.wipe()
        worker.database.commit([store])

    def _partitions(self, topic: str, tasks: Collection[Address]) -> list[Partition]:
        if topic == self._worker.deployment.topics.requests:
            return [(topic, OUTCOMES) for task in tasks if not task.partition]
        return [(topic, task.partition) for task in tasks]

    def _expire(self, ages: Mapping[Partition, int]) -> None:
        if ages:
            cluster, worker = self._cluster, self._worker
            sender = Sender(cluster, worker.context.application.limits)
            with Reader(cluster, worker.deployment.topics.reader_group) as reader:
                for partition, age in ages.items():
                    expire(cluster, reader, sender, partition, worker.clock() - age)
