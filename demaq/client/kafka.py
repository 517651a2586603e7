"""Sends to a deployment on Kafka, and reads from it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

from topology.fingerprints.catalog import Catalog
from topology.fingerprints.terms import require_same_keys
from topology.formats.records import Message, Record
from topology.kafka.connection import Cluster, ClusterError, Partition
from topology.kafka.deployment import DeploymentWatch, require_deployment
from topology.kafka.progress import ProgressMonitor
from topology.kafka.reading import Reader
from topology.kafka.strays import message_in
from topology.kafka.writing import Sender
from topology.messages.validator import Checked
from topology.model.application import DYNAMIC
from topology.plans.folder import PlanFolder
from topology.units import wall_clock
from workers.engine.context import TaskContext
from workers.kafka.startup_checks import within_topic_limits
from workers.requests.records import outcome_records
from workers.requests.tracking import retries_among

DRAIN_SECONDS = 120.0


class Client:
    """Any thread may `submit`. The other methods are for one thread at a time."""

    def __init__(self, folder: PlanFolder, cluster: Cluster, variables: Mapping[str, object] | None = None) -> None:
        host = TaskContext(folder.application, folder.plan, variables)
        self.cluster = cluster
        self.deployment = require_deployment(cluster, folder.plan)
        self.intake = within_topic_limits(host, cluster, self.deployment, variables)
        self.watch = DeploymentWatch(cluster, self.deployment)
        self._has_checked_keys = False
        self._inboxes = {group.name: self.deployment.topics.inbox(group.name) for group in folder.plan.groups}
        self.sender = Sender(cluster, self.intake.application.limits)
        self._reader = Reader(cluster, self.deployment.topics.reader_group)

    def close(self) -> None:
        self._reader.close()
        self.cluster.release()

    def now(self) -> int:
        return wall_clock()

    @cached_property
    def observer(self) -> ProgressMonitor:
        foreign = self.deployment.topics.foreign(self.intake.compiled, "incoming").values()
        outgoing = (queue.name for queue in self.intake.application.queues.values() if queue.has_outbox)
        return ProgressMonitor(self.cluster, self.deployment, self._reader, foreign, outgoing)

    @cached_property
    def catalog(self) -> Catalog:
        plan, outline = self.deployment.plan, self.deployment.outline
        assumed = {} if outline.terms else self.intake.compiled.retentions
        return Catalog(plan.application, plan.epoch, self.deployment.histories, outline, assumed)

    def submit(self, messages: Iterable[Checked]) -> None:
        if not self._has_checked_keys:  # A client that only looks needs no variables.
            require_same_keys(self.deployment.outline, self.intake.application, self.intake.compiled.configuration)
            self._has_checked_keys = True
        self.watch.require_open()
        messages = list(messages)
        try:
            self.sender.send([self.inbox_record(checked) for checked in messages])
            if self.deployment.plan.reply_queues and (retries := retries_among(messages)):
                self.sender.send(outcome_records(self.deployment, (), retries))
        except ClusterError:
            self.watch.require_open(fresh=True)
            raise

    def inbox_record(self, checked: Checked) -> Record:
        group, partition = self.intake.router.address(*checked)
        return Record(self._inboxes[group], partition, None, self.intake.codec.encode(checked.message))

    def drain(self, timeout: float | None = None) -> None:
        self._require_current_layout()
        self.observer.wait_until_drained(DRAIN_SECONDS if timeout is None else timeout)

    def messages(self, queue: str) -> list[Message]:
        self._require_current_layout()
        return self.select(queue, self.history_partitions(queue), lambda _: True)

    def select(
        self, queue: str, partitions: Iterable[Partition], condition: Callable[[Message], bool]
    ) -> list[Message]:
        """The queue's messages in these partitions of its history. Only those that meet the condition are held."""
        held: dict[bytes | None, Message] = {}
        for key, message in self._history(queue, partitions):
            if message and not message.is_mirror and condition(message):
                held[key] = message
            else:
                held.pop(key, None)
        return self.catalog.visible(held.values(), self.now())

    def arrivals(self, queue: str) -> list[Message]:
        """Like `messages`, with those that have left the history and that Kafka has not yet compacted away."""
        self._require_current_layout()
        arrived = {key: message for key, message in self._history(queue, self.history_partitions(queue)) if message}
        return sorted(arrived.values(), key=lambda message: message.seqno)

    def history_partitions(self, queue: str) -> list[Partition]:
        holder, plan = self.intake.holder_of(queue), self.intake.plan
        if not holder.keeps_history:
            return []
        topic = self.deployment.topics.history(holder.name)
        placement = plan.placements[holder.name]
        numbers = [placement.partition] if holder.is_broadcast else range(plan.group(placement.group).partitions)
        return [(topic, number) for number in numbers]

    def _require_current_layout(self) -> None:
        self.watch.is_draining(fresh=True)

    def _history(self, queue: str, partitions: Iterable[Partition]) -> Iterator[tuple[bytes | None, Message | None]]:
        for record in self._reader.everything(partitions):
            message = message_in(record, self.intake.codec, self.intake.application.queues) if record.value else None
            if message is None or message.queue != DYNAMIC or queue in (DYNAMIC, message.shown_queue):
                yield record.key, message
