"""Shares the outboxes of a deployment among its gateways."""

from confluent_kafka import OFFSET_END, Consumer, TopicPartition

from demaq.client.kafka.connection import DeploymentConnection
from topology.kafka.outboxes import gateway_group


class GatewayMembership:
    """A member of the gateways' consumer group, which only decides who delivers which outbox.

    Safety does not rest on it, but on the transactional ids of the outboxes.
    """

    def __init__(self, connection: DeploymentConnection) -> None:
        self._connection = connection
        self._queues = {connection.topics.outbox(queue): queue for queue in connection.outbox_queues}
        self._member: Consumer | None = None

    def close(self) -> None:
        if self._member is not None:
            self._member.close()

    def poll(self) -> frozenset[str]:
        """The queues that are assigned to this process. The first call joins the group."""
        if not self._queues:
            return frozenset()
        if self._member is None:
            settings = {"partition.assignment.strategy": "cooperative-sticky"}
            self._member = self._connection.cluster.consumer(gateway_group(self._connection.topics), settings)
            self._member.subscribe(list(self._queues), on_assign=_assign_paused)
        self._member.poll(0)
        return frozenset(self._queues[assigned.topic] for assigned in self._member.assignment())


def _assign_paused(member: Consumer, partitions: list[TopicPartition]) -> None:
    member.incremental_assign([TopicPartition(assigned.topic, 0, OFFSET_END) for assigned in partitions])
    member.pause(partitions)  # Each outbox has a reader of its own.
