"""The link to a deployment on Kafka, which any number of gateways may hold at once."""

from collections.abc import Sequence
from contextlib import ExitStack, closing

from confluent_kafka import OFFSET_END, Consumer, TopicPartition

from demaq.client.kafka import Client
from demaq.client.links import Status
from demaq.client.links.kafka_outbox import KafkaOutbox
from demaq.client.links.kafka_requests import KafkaRequests
from demaq.client.links.requests import Listener
from topology.kafka.connection import ClusterError
from topology.kafka.outboxes import gateway_group
from topology.messages.validator import Checked


class KafkaLink:
    """A consumer group only decides which gateway delivers which outbox. Safety rests on the transactional ids."""

    def __init__(self, client: Client) -> None:
        self.intake = client.intake
        self._client = client
        self._cluster = client.cluster
        topics = client.deployment.topics
        self._group = gateway_group(topics)
        self._requests: KafkaRequests | None = None
        self._inboxes = {task: (topics.inbox(task.group), task.partition) for task in self.intake.plan.addresses()}
        queues = self.intake.application.queues.values()
        self._outbox_queues = {topics.outbox(queue.name): queue.name for queue in queues if queue.has_outbox}
        self._resources = ExitStack()
        self._member = self._join() if self._outbox_queues else None

    def close(self) -> None:
        self._resources.close()

    def now(self) -> int:
        return self._client.now()

    def submit(self, messages: Sequence[Checked]) -> None:
        self._client.submit(messages)

    def survey(self) -> Status:
        """Raises `Superseded` once a migration has replaced the layout."""
        held = self._held()
        if self._requests:
            self._requests.maintain()
        try:
            self._client.watch.require_open()
            return Status(self._backlog(), held, trouble=self._trouble())
        except ClusterError as error:
            return Status(held=held, pause=str(error))

    def open_requests(self, listener: Listener) -> KafkaRequests:
        self._requests = KafkaRequests(self._client, listener)
        return self._requests

    def open_outbox(self, queue: str) -> KafkaOutbox:
        return KafkaOutbox(self._client, queue, self._group)

    def _trouble(self) -> str | None:
        is_loading = self._requests and not self._requests.is_loaded
        return self._client.sender.trouble() or ("it is reading the idempotency keys" if is_loading else None)

    def _join(self) -> Consumer:
        def assigned(member: Consumer, partitions: list[TopicPartition]) -> None:
            member.incremental_assign([TopicPartition(given.topic, 0, OFFSET_END) for given in partitions])
            member.pause(partitions)  # Each outbox has a reader of its own.

        member = self._cluster.consumer(self._group, {"partition.assignment.strategy": "cooperative-sticky"})
        self._resources.enter_context(closing(member)).subscribe(list(self._outbox_queues), on_assign=assigned)
        return member

    def _held(self) -> frozenset[str]:
        if self._member is None:
            return frozenset()
        self._member.poll(0)
        return frozenset(self._outbox_queues[given.topic] for given in self._member.assignment())

    def _backlog(self) -> int:
        """Workers trim their inboxes, whose length so bounds the backlog, and costs less to ask for."""
        ends = self._cluster.ends(self._inboxes.values())
        bound = sum(ends.values()) - sum(self._cluster.starts(ends).values())
        if bound < self.intake.application.limits.max_backlog:
            return bound
        # The last offset of an inbox may be a transaction's marker, which no task ever passes.
        return sum(
            max(0, ends[self._inboxes[task]] - progress.inbox - 1) + progress.waiting
            for task, progress in self._client.observer.progress().items()
        )
