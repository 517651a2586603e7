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
from topology.fingerprints.terms import require_same_terms
from topology.formats.plan import Address
from topology.kafka.connection import Cluster, ClusterError, Partition
from topology.kafka.deployment import DeploymentWatch, require_deployment
from topology.kafka.trimming import InputTrimmer
from topology.plans.folder import PlanFolder
from topology.plans.secrets import require_secrets
from workers.engine.context import TaskContext
from workers.engine.crashes import CrashMarks
from workers.engine.task import Observer
from workers.kafka.active_task import WorkerContext
from workers.kafka.changelogged_task import open_copies
from workers.kafka.cluster_watch import ClusterState, survey
from workers.kafka.runner import Phase, Runner
from workers.kafka.startup_checks import require_histories, require_intact, within_topic_limits
from workers.kafka.watchdog import STALL_SECONDS, Stalled, Watchdog

_POLL_SECONDS = 0.25
_HOUSEKEEPING_SECONDS = 5
_REPUBLISH_SECONDS = 3600
"""Kafka forgets the offsets that a group has not committed for some days."""
_HAND_OVER_SECONDS = 20
"""Within the 30 s that Kubernetes grants after SIGTERM."""

_log = logging.getLogger("demaq.worker")


class Worker:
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
        host = TaskContext(folder.host_program(group), plan, variables)
        intake = TaskContext(folder.application, plan, variables) if group == plan.intake else host
        require_secrets(host.compiled, runs_rules=True)
        require_secrets(intake.compiled, runs_rules=False)
        self.group = group
        self.deployment = require_deployment(cluster, plan)
        require_same_terms(self.deployment.outline, folder.application, host.compiled)
        require_histories(host, group, self.deployment)
        host, intake = (within_topic_limits(each, cluster, self.deployment, variables) for each in (host, intake))
        self.runners: dict[int, Runner] = {}
        self.cluster = cluster
        self._inbox = self.deployment.topics.inbox(group)
        database, self._crash_marks = open_copies(data), CrashMarks(data)
        self._shared = WorkerContext(
            self.deployment, group, host, intake, database, observers, crash_marks=self._crash_marks
        )
        self._watch = DeploymentWatch(cluster, self.deployment)
        self._outside = ClusterState({}, {})
        self._published: dict[Partition, int] = {}
        self._published_at = monotonic()
        self._trimmed: dict[Partition, int] = {}
        self._trimmer = InputTrimmer(cluster, self.deployment.topics.is_worker_group)
        self._watchdog = Watchdog(stall_seconds + host.application.limits.max_rule_seconds)
        self._has_joined = False
        self._stopping = threading.Event()

    @property
    def is_ready(self) -> bool:
        """Whether it has joined its group and restored all its tasks."""
        return self._has_joined and all(runner.phase is Phase.RUNNING for runner in list(self.runners.values()))

    def stop(self) -> None:
        """Makes `run` commit, hand its partitions over and return. Safe in a signal handler."""
        self._stopping.set()

    def run(self) -> None:
        with closing(self._shared.database), closing(self._crash_marks):
            self._look_outside()
            name = self.deployment.topics.consumer_group(self.group)
            member = self.cluster.consumer(name, {"partition.assignment.strategy": "cooperative-sticky"})
            with closing(member):
                member.subscribe([self._inbox], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._lost)
                try:
                    self._supervise(member)
                finally:
                    self._stopping.set()
                    self._stop_tasks(list(self.runners))

    def _supervise(self, member: Consumer) -> None:
        tidied_at = monotonic()
        while not self._stopping.is_set():
            event = member.poll(_POLL_SECONDS)
            if event is not None and (error := event.error()):
                self._note_obstacle(f"the consumer group of {self.group} reports: {error.str()}")
            try:
                self._adapt(self._outside._replace(is_draining=self._watch.is_draining()))
                if self._has_joined and monotonic() - tidied_at > _HOUSEKEEPING_SECONDS:
                    tidied_at = monotonic()
                    self._keep_house(member)
            except ClusterError as error:
                self._note_obstacle(str(error))
            self._watchdog.check(self.runners.values())

    def _note_obstacle(self, obstacle: str) -> None:
        self._watchdog.obstacle = obstacle
        _log.warning("%s", obstacle)

    def _assigned(self, member: Consumer, partitions: list[TopicPartition]) -> None:
        """The member itself reads nothing; each task has a reader of its own."""
        member.incremental_assign([TopicPartition(self._inbox, given.partition, OFFSET_END) for given in partitions])
        member.pause(partitions)
        self._start_tasks(given.partition for given in partitions)
        self._has_joined = True
        if not self.runners:
            _log.info("this worker of %s has no partition now, and stands by", self.group)

    def _revoked(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._stop_tasks([taken.partition for taken in partitions])

    def _lost(self, member: Consumer, partitions: list[TopicPartition]) -> None:
        """A task may still finish its commit: that succeeds only if no successor has fenced it."""
        self._has_joined = False
        self._note_obstacle(f"this worker has dropped out of the consumer group of {self.group}, and is joining again")
        self._revoked(member, partitions)

    def _start_tasks(self, partitions: Iterable[int]) -> None:
        for partition in partitions:
            runner = Runner(self.cluster, self._watch, self._shared, Address(self.group, partition), self._outside)
            self.runners[partition] = runner
            runner.start()

    def _stop_tasks(self, partitions: Sequence[int]) -> None:
        runners = [self.runners.pop(partition) for partition in partitions if partition in self.runners]
        for runner in runners:
            runner.stop()
        deadline = monotonic() + _HAND_OVER_SECONDS + self._shared.host.application.limits.max_rule_seconds
        for runner in runners:
            runner.join(deadline - monotonic())
            if runner.is_alive():
                raise Stalled(f"task {runner.address} gets no answer from Kafka; its successor will settle its commit")
            _log.info("task %s has stopped", runner.address)

    def _keep_house(self, member: Consumer) -> None:
        self._look_outside()
        runners = list(self.runners.values())
        committed = {partition: at for runner in runners for partition, at in runner.committed.items()}
        inboxes = {partition: at for partition, at in committed.items() if partition[0] == self._inbox}
        # Another program's open transaction on a foreign topic is its own affair.
        ends = self.cluster.ends(inboxes) | self.cluster.stable_ends(committed.keys() - inboxes.keys())
        self._watchdog.confirm(runners, ends)
        self._publish(member, committed)
        self._trim(inboxes)
        owned = self._watch.latest.own_inputs.items() & self._outside.topic_ids.items()
        self._trimmer.trim(committed, dict(owned))

    def _look_outside(self) -> None:
        shared, watch = self._shared, self._watch
        tasks = [task for task in self.deployment.plan.addresses() if task.group == self.group]
        require_intact(self.cluster, watch, shared.host, tasks, self._stopping, reads_records=False)
        outside = survey(self.cluster, watch.latest, self.group, shared.in_topics, shared.out_topics.values())
        self._adapt(outside._replace(is_draining=watch.is_draining()))

    def _adapt(self, outside: ClusterState) -> None:
        if outside != self._outside:
            self._outside, owned = outside, list(self.runners)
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
