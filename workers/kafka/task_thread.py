"""The thread that runs one task for as long as its worker owns it."""

import enum
import logging
import threading
from contextlib import closing
from time import monotonic
from typing import NamedTuple, cast

from topology.formats.plan import Address
from topology.formats.state import Progress
from topology.formats.versions import LaterFormat
from topology.kafka.connection import Cluster, ClusterError, Partition
from topology.kafka.deployment import DeploymentWatch
from topology.kafka.reading import Reader
from topology.kafka.rolling import SegmentRoller
from topology.kafka.writing import TransactionalWriter
from workers.kafka.active_task import ActiveTask
from workers.kafka.changelogged_task import ChangeloggedTask, restore
from workers.kafka.clients import RestoreConsumer, task_producer
from workers.kafka.startup_checks import require_intact
from workers.kafka.topic_metadata import TopicMetadata
from workers.kafka.worker_context import WorkerContext
from workers.requests.records import OUTCOMES

_IDLE_WAIT = 0.5
_RECOVERY_PAUSE = 1.0
"""Long enough for a worker that was fenced to learn that the task is no longer its own."""
_REMINDER_SECONDS = 60

_log = logging.getLogger("demaq.worker")


class Phase(enum.Enum):
    """A phase is a state in the life of a task thread. `TRANSITIONS` lists the ways between them."""

    RESTORING = "restoring"
    """The task checks its topics, fences its predecessor and reads its changelog."""
    RUNNING = "running"
    HALTED = "halted"
    """The task has met a record of a later release. It leaves that to a successor, and the worker goes on."""
    STOPPED = "stopped"
    """The thread was asked to stop, or has failed in a way that ends the worker."""


TRANSITIONS = {
    Phase.RESTORING: {Phase.RESTORING, Phase.RUNNING, Phase.HALTED, Phase.STOPPED},
    Phase.RUNNING: {Phase.RESTORING, Phase.HALTED, Phase.STOPPED},  # Any error from Kafka leads to RESTORING.
    Phase.HALTED: {Phase.STOPPED},
    Phase.STOPPED: set(),
}


class IdleMark(NamedTuple):
    """An idle mark is a moment at which a task had processed all input below some offsets, and had no other work."""

    time: float
    positions: dict[Partition, int]


class TaskThread(threading.Thread):
    """A task thread restores and runs one task, and starts over after any error from Kafka.

    Only the thread itself writes its attributes. Any thread may read them.
    """

    def __init__(
        self, cluster: Cluster, watch: DeploymentWatch, worker: WorkerContext, address: Address, metadata: TopicMetadata
    ) -> None:
        super().__init__(name=f"task {address}", daemon=True)
        self.address = address
        self.phase = Phase.RESTORING
        self.failure: BaseException | None = None
        """The error that has ended the thread, and that ends the worker."""
        self.last_error = ""
        """The reason for the last restart, unless the task has committed since."""
        self.committed: dict[Partition, int] = {}
        """The next offset of each input, as of the last commit."""
        self.progress = Progress()
        self.restarts = 0
        self.commit_seconds = 0.0
        self.restored_records = 0
        self.restore_remaining = 0
        self.progressed_at = monotonic()
        """The time of the last commit or restored record."""
        self.idle_mark: IdleMark | None = None
        self._cluster = cluster
        self._worker = worker
        self._watch = watch
        self._metadata = metadata
        ages = {} if metadata.is_draining else metadata.segment_seconds
        self._roller = SegmentRoller(ages, writable=ages.keys() - worker.input_topics.keys())
        self._last_records = 0
        """The size of the last transaction. A step cannot be split, so one that has failed gets more time next."""
        self._stopping = threading.Event()

    def stop(self) -> None:
        """Asks the task to commit what it has and end."""
        self._stopping.set()

    def run(self) -> None:
        try:
            while not self._stopping.is_set():
                try:
                    self._restore_and_run()
                except ClusterError as error:
                    # An abort, a commit of unknown outcome and being fenced all end here. The restore settles them.
                    _log.warning("task %s starts over: %s", self.address, error)
                    self.last_error = str(error)
                    self._enter(Phase.RESTORING)
                    self.restarts += 1
                    self._stopping.wait(_RECOVERY_PAUSE)
        except LaterFormat as error:
            self._halt(error)
        except BaseException as error:
            self.failure = error
        finally:
            self._enter(Phase.STOPPED)

    def _halt(self, error: LaterFormat) -> None:
        """Reports the error until the thread is stopped. The task's committed position stays before the record."""
        self._enter(Phase.HALTED)
        while True:
            _log.error("task %s is halted: %s", self.address, error)
            if self._stopping.wait(_REMINDER_SECONDS):
                return

    def _enter(self, phase: Phase) -> None:
        assert phase in TRANSITIONS[self.phase], f"{self.phase} does not lead to {phase}"
        self.phase = phase

    def _restore_and_run(self) -> None:
        worker, cluster = self._worker, self._cluster
        if self.restarts:
            self._watch.is_draining(fresh=True)  # A task that a migration has fenced ends here.
        _log.info("task %s is restoring", self.address)
        require_intact(cluster, self._watch, worker.context, [self.address], self._stopping, reads_records=True)
        if self._stopping.is_set():
            return
        producer = task_producer(cluster, worker, self.address, self._metadata, self._last_records)
        group = worker.deployment.topics.consumer_group(worker.group)
        with RestoreConsumer(cluster, group) as consumer:
            restored = self._restore(producer, consumer)
        if restored and not self._stopping.is_set():
            with Reader(cluster, group, follows=True) as reader:
                try:
                    self._process(ActiveTask(worker, restored, self._metadata, cluster, reader), producer)
                finally:
                    self._last_records = producer.last_records or self._last_records

    def _restore(self, producer: TransactionalWriter, consumer: RestoreConsumer) -> ChangeloggedTask | None:
        """Gives `None` if the thread is asked to stop meanwhile."""
        started, before = monotonic(), self.restored_records
        with closing(restore(self._worker, self.address, self._metadata, producer, consumer)) as steps:
            while not self._stopping.is_set():
                try:
                    with self._worker.apart_from_rules():
                        count, self.restore_remaining = next(steps)
                except StopIteration as end:
                    count, self.restore_remaining = self.restored_records - before, 0
                    _log.info("task %s has restored %d records in %.2f s", self.address, count, monotonic() - started)
                    return cast(ChangeloggedTask, end.value)
                if count:
                    self.restored_records += count
                    self.progressed_at = monotonic()
        return None

    def _process(self, task: ActiveTask, producer: TransactionalWriter) -> None:
        self.committed, self.progress = task.positions(), task.progress
        self._enter(Phase.RUNNING)
        rolled = self._rolled_partitions()
        while not self._stopping.is_set():
            self._roller.roll(rolled, producer.write_and_abort)
            if task.work(_IDLE_WAIT):
                started = monotonic()
                task.commit()
                self.committed, self.progressed_at, self.last_error = task.positions(), monotonic(), ""
                self.commit_seconds += self.progressed_at - started
            elif reached := task.exhausted_at():
                self.idle_mark = IdleMark(monotonic(), reached)

    def _rolled_partitions(self) -> set[Partition]:
        """The task's inputs and changelog, and its partition of each topic of its group. The first rolls the others."""
        deployment, number = self._worker.deployment, self.address.partition
        topics = self._metadata.segment_seconds.keys() - self._worker.input_topics.keys() - {deployment.topics.rows}
        if number:
            topics &= set(deployment.layout_topics())
        own = ((topic, OUTCOMES if topic == deployment.topics.requests else number) for topic in topics)
        return {*self.committed, *self._worker.changelog(self.address), *own}
