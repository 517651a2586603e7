"""A worker process: a member of its group's consumer group, which runs a task for each partition that it is given.

The consumer group only decides who should run what. Safety rests on the transactional ids and on the positions in
the state topic, so a lost membership or lost group offsets cost time and nothing else.
"""

import logging
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from time import monotonic

from confluent_kafka import OFFSET_END, Consumer, KafkaException, TopicPartition

from dqlang.errors import Error, suggestion
from topology.fingerprints.comparison import require_same_fingerprint
from topology.formats.plan import Address
from topology.kafka.connection import Cluster, ClusterError, Partition
from topology.kafka.deployment import DeploymentWatch, require_deployment
from topology.kafka.trimming import InputTrimmer
from topology.model.schedules import overruled_schedules
from topology.plans.folder import PlanFolder
from topology.plans.secrets import require_secrets
from workers.engine.context import TaskContext
from workers.engine.crashes import CrashMarks
from workers.engine.effects import Observer
from workers.kafka.checkpointed_store import open_worker_database
from workers.kafka.startup_checks import fit_to_deployment, require_histories, require_intact
from workers.kafka.sweeping import Sweeper
from workers.kafka.task_thread import Phase, TaskThread
from workers.kafka.topic_metadata import TopicMetadata, fetch_metadata
from workers.kafka.watchdog import STALL_SECONDS, Stalled, Watchdog
from workers.kafka.worker_context import WorkerContext

_POLL_SECONDS = 0.25
_HOUSEKEEPING_SECONDS = 5
_REPUBLISH_SECONDS = 3600
"""Kafka forgets the offsets that a group has not committed for some days."""
_HAND_OVER_SECONDS = 20
"""Within the 30 s that Kubernetes grants after SIGTERM."""

_log = logging.getLogger("demaq.worker")


class Worker:
    """A worker keeps one task thread for each partition that its consumer group assigns to it."""

    def __init__(
        self,
        folder: PlanFolder,
        group: str,
        data: Path,
        cluster: Cluster,
        variables: Mapping[str, object] | None = None,
        observers: Sequence[Observer] = (),
        stall_seconds: float = STALL_SECONDS,
    ) -> None:
        plan = folder.plan
        if group not in (names := [known.name for known in plan.groups]):
            raise Error(f"the plan has no group {group}, only {', '.join(names)}{suggestion(group, names)}")
        context = TaskContext(folder.host_program(group), plan, variables, whole=folder.application)
        input_context = TaskContext(folder.application, plan, variables) if group == plan.intake else context
        require_secrets(context.compiled, runs_rules=True)
        require_secrets(input_context.compiled, runs_rules=False)
        self.group = group
        self.deployment = require_deployment(cluster, plan)
        require_same_fingerprint(self.deployment.fingerprint, folder.application, context.compiled)
        require_histories(context, group, self.deployment)
        for problem in overruled_schedules(input_context.compiled, self.deployment.schedules):
            _log.warning("%s", problem)
        context, input_context = (
            fit_to_deployment(each, cluster, self.deployment, variables) for each in (context, input_context)
        )
        self.threads: dict[int, TaskThread] = {}
        self.cluster = cluster
        self._inbox = self.deployment.topics.inbox(group)
        database, self._crash_marks = open_worker_database(data), CrashMarks(data)
        self._watch = DeploymentWatch(cluster, self.deployment)
        self._shared = WorkerContext(
            self.deployment,
            group,
            context,
            input_context,
            database,
            observers,
            crash_marks=self._crash_marks,
            tombstones=lambda: self._watch.latest.tombstones,
        )
        self._sweeper = Sweeper(cluster, self._shared)
        self._metadata = TopicMetadata({}, {})
        self._published: dict[Partition, int] = {}
        self._published_at = monotonic()
        self._trimmed: dict[Partition, int] = {}
        self._trimmer = InputTrimmer(
            cluster, self.deployment.topics.is_worker_group, self.deployment.topics.grace_group
        )
        self._watchdog = Watchdog(stall_seconds + context.application.limits.max_rule_seconds)
        self._has_joined = False
        self._stopping = threading.Event()

    @property
    def is_ready(self) -> bool:
        """Whether the worker has joined its group and restored all its tasks."""
        return self._has_joined and all(thread.phase is Phase.RUNNING for thread in list(self.threads.values()))

    def stop(self) -> None:
        """Makes `run` commit, hand its partitions over and return. Safe in a signal handler."""
        self._stopping.set()

    def run(self) -> None:
        with closing(self._shared.database), closing(self._crash_marks):
            self._refresh_metadata()
            name = self.deployment.topics.consumer_group(self.group)
            member = self.cluster.consumer(name, {"partition.assignment.strategy": "cooperative-sticky"})
            with closing(member):
                member.subscribe([self._inbox], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._lost)
                try:
                    self._supervise(member)
                finally:
                    self._stopping.set()
                    self._stop_tasks(list(self.threads))

    def _supervise(self, member: Consumer) -> None:
        housekept_at = monotonic()
        while not self._stopping.is_set():
            event = member.poll(_POLL_SECONDS)
            if event is not None and (error := event.error()):
                self._note_obstacle(f"the consumer group of {self.group} reports: {error.str()}")
            try:
                self._restart_if_changed(self._metadata._replace(is_draining=self._watch.is_draining()))
                if self._has_joined and monotonic() - housekept_at > _HOUSEKEEPING_SECONDS:
                    housekept_at = monotonic()
                    self._housekeeping(member)
            except ClusterError as error:
                self._note_obstacle(str(error))
            self._watchdog.check(self.threads.values())

    def _note_obstacle(self, obstacle: str) -> None:
        self._watchdog.obstacle = obstacle
        _log.warning("%s", obstacle)

    def _assigned(self, member: Consumer, partitions: list[TopicPartition]) -> None:
        """The member itself reads nothing; each task has a reader of its own."""
        member.incremental_assign([TopicPartition(self._inbox, given.partition, OFFSET_END) for given in partitions])
        member.pause(partitions)
        self._start_tasks(given.partition for given in partitions)
        self._has_joined = True
        if not self.threads:
            _log.info("this worker of %s has no partition now, and waits as a spare", self.group)

    def _revoked(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._stop_tasks([taken.partition for taken in partitions])

    def _lost(self, member: Consumer, partitions: list[TopicPartition]) -> None:
        """A task may still finish its commit: that succeeds only if no successor has fenced it."""
        self._has_joined = False
        self._note_obstacle(f"this worker has dropped out of the consumer group of {self.group}, and is joining again")
        self._revoked(member, partitions)

    def _start_tasks(self, partitions: Iterable[int]) -> None:
        for partition in partitions:
            thread = TaskThread(self.cluster, self._watch, self._shared, Address(self.group, partition), self._metadata)
            self.threads[partition] = thread
            thread.start()

    def _stop_tasks(self, partitions: Sequence[int]) -> None:
        threads = [self.threads.pop(partition) for partition in partitions if partition in self.threads]
        for thread in threads:
            thread.stop()
        deadline = monotonic() + _HAND_OVER_SECONDS + self._shared.context.application.limits.max_rule_seconds
        for thread in threads:
            thread.join(deadline - monotonic())
            if thread.is_alive():
                raise Stalled(f"task {thread.address} gets no answer from Kafka; its successor will settle its commit")
            _log.info("task %s has stopped", thread.address)

    def _housekeeping(self, member: Consumer) -> None:
        self._refresh_metadata()
        threads = list(self.threads.values())
        committed = {partition: at for thread in threads for partition, at in thread.committed.items()}
        inboxes = {partition: at for partition, at in committed.items() if partition[0] == self._inbox}
        # Another program's open transaction on an input topic does not count as a stall.
        ends = self.cluster.ends(inboxes) | self.cluster.stable_ends(committed.keys() - inboxes.keys())
        self._watchdog.confirm(threads, ends)
        self._publish(member, committed)
        self._trim(inboxes)
        latest = self._watch.latest
        self._shared.database.purger.start_if_due(latest.erase_seconds)
        self._sweeper.sweep_if_due([t.address for t in threads], self._metadata.retentions, latest.erase_seconds)
        owned = latest.own_inputs.items() & self._metadata.topic_ids.items()
        self._trimmer.trim(committed, dict(owned), latest.erase_seconds)

    def _refresh_metadata(self) -> None:
        shared, watch = self._shared, self._watch
        tasks = [task for task in self.deployment.plan.addresses() if task.group == self.group]
        require_intact(self.cluster, watch, shared.context, tasks, self._stopping, reads_records=False)
        metadata = fetch_metadata(
            self.cluster, watch.latest, self.group, shared.input_topics, shared.output_topics.values()
        )
        self._restart_if_changed(metadata._replace(is_draining=watch.is_draining()))

    def _restart_if_changed(self, metadata: TopicMetadata) -> None:
        if metadata != self._metadata:
            self._metadata, owned = metadata, list(self.threads)
            self._stop_tasks(owned)
            self._start_tasks(owned)

    def _publish(self, member: Consumer, positions: dict[Partition, int]) -> None:
        """Shows how far the tasks are: to tools that watch lag, and to other applications that trim their inputs."""
        if monotonic() - self._published_at > _REPUBLISH_SECONDS:
            self._published, self._published_at = {}, monotonic()
        if moved := _moved(positions, self._published):
            with suppress(KafkaException):
                member.commit(offsets=moved, asynchronous=True)
        self._published = positions

    def _trim(self, inboxes: dict[Partition, int]) -> None:
        if moved := [below for below in _moved(inboxes, self._trimmed) if below.offset]:
            self.cluster.trim(moved)
        self._trimmed = inboxes


def _moved(now: Mapping[Partition, int], before: Mapping[Partition, int]) -> list[TopicPartition]:
    return [TopicPartition(*partition, at) for partition, at in now.items() if at != before.get(partition)]
