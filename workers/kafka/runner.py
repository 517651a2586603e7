"""The thread that runs one task for as long as its worker owns it."""

import enum
import logging
import threading
from time import monotonic
from typing import NamedTuple

from topology.formats.plan import Address
from topology.formats.records import Progress
from topology.kafka.connection import Cluster, ClusterError, Partition
from topology.kafka.deployment import DeploymentWatch
from topology.kafka.reading import Reader
from topology.kafka.rolling import SegmentRoller
from workers.kafka.active_task import ActiveTask, WorkerContext
from workers.kafka.cluster_watch import ClusterState
from workers.kafka.log import KafkaLog
from workers.kafka.startup_checks import require_intact

_IDLE_WAIT = 0.5
_RECOVERY_PAUSE = 1.0
"""Long enough for a worker that was fenced to learn that the task is no longer its own."""

_log = logging.getLogger("demaq.worker")


class Phase(enum.Enum):
    """Restoring leads to running, an error from either back to restoring, and all to stopped."""

    RESTORING = "restoring"
    RUNNING = "running"
    STOPPED = "stopped"


class Rest(NamedTuple):
    """A moment at which a task had processed all input below these offsets, and had nothing else to do."""

    time: float
    positions: dict[Partition, int]


class Runner(threading.Thread):
    """Only its own thread writes its attributes. Any thread may read them."""

    def __init__(
        self, cluster: Cluster, watch: DeploymentWatch, shared: WorkerContext, address: Address, outside: ClusterState
    ) -> None:
        super().__init__(name=f"task {address}", daemon=True)
        self.address = address
        self.phase = Phase.RESTORING
        self.failure: BaseException | None = None
        """Why it has stopped for good, if it was not asked to."""
        self.last_error = ""
        """Why it last started over, if it has not committed since."""
        self.committed: dict[Partition, int] = {}
        """The next offset of each input, as of the last commit."""
        self.progress = Progress()
        self.restarts = 0
        self.commit_seconds = 0.0
        self.restored_records = 0
        self.restore_remaining = 0
        self.progressed_at = monotonic()
        """When it last committed, or restored a record."""
        self.rest: Rest | None = None
        self._cluster = cluster
        self._shared = shared
        self._watch = watch
        self._outside = outside
        self._roller = SegmentRoller({} if outside.is_draining else outside.segment_seconds)
        self._stopping = threading.Event()

    def stop(self) -> None:
        """Asks it to commit what it has and end."""
        self._stopping.set()

    def run(self) -> None:
        try:
            while not self._stopping.is_set():
                try:
                    self._hold_tenure()
                except ClusterError as error:
                    # An abort, a commit of unknown outcome and being fenced all end here: the log knows the truth.
                    _log.warning("task %s starts over: %s", self.address, error)
                    self.phase, self.last_error = Phase.RESTORING, str(error)
                    self.restarts += 1
                    self._stopping.wait(_RECOVERY_PAUSE)
        except BaseException as error:
            self.failure = error
        finally:
            self.phase = Phase.STOPPED

    def _hold_tenure(self) -> None:
        if self.restarts:
            self._watch.is_draining(fresh=True)  # A task that a migration has fenced ends here.
        _log.info("task %s is restoring", self.address)
        host = self._shared.host
        require_intact(self._cluster, self._watch, host, [self.address], self._stopping, reads_records=True)
        if self._stopping.is_set():
            return
        topics = self._shared.deployment.topics
        log = KafkaLog(self._cluster, topics, self.address, host.application.limits, self._outside)
        tenure = ActiveTask(self._shared, self.address, self._outside, log)
        self._restore(tenure)
        if not self._stopping.is_set():
            with Reader(self._cluster, topics.consumer_group(self.address.group), follows=True) as reader:
                self._serve(tenure, log, reader)

    def _restore(self, tenure: ActiveTask) -> None:
        started, before = monotonic(), self.restored_records
        for count, self.restore_remaining in tenure.restore():
            if self._stopping.is_set():
                return
            if count:
                self.restored_records += count
                self.progressed_at = monotonic()
        restored, self.restore_remaining = self.restored_records - before, 0
        _log.info("task %s has restored %d records in %.2f s", self.address, restored, monotonic() - started)

    def _serve(self, tenure: ActiveTask, log: KafkaLog, reader: Reader) -> None:
        feed = tenure.open_feed(self._cluster, reader)
        self.committed, self.progress, self.phase = tenure.positions(), tenure.progress, Phase.RUNNING
        rolled = self._rolled_partitions()
        while not self._stopping.is_set():
            self._roller.roll(rolled, log.write_and_abort)
            if tenure.work(feed, _IDLE_WAIT):
                started = monotonic()
                tenure.commit()
                self.committed, self.progressed_at, self.last_error = tenure.positions(), monotonic(), ""
                self.commit_seconds += self.progressed_at - started
            elif reached := feed.exhausted_at():
                self.rest = Rest(monotonic(), reached)

    def _rolled_partitions(self) -> set[Partition]:
        """Its inputs, and its partition of each topic of its group. An outbox has one, which is the first task's."""
        deployment, number = self._shared.deployment, self.address.partition
        topics = self._outside.segment_seconds.keys() - self._shared.in_topics.keys()
        if number:
            topics &= set(deployment.layout_topics())
        return {*self.committed, *((topic, number) for topic in topics)}
