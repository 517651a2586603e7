"""Seeds a new request ledger with the keys and replies that other topics hold."""

from collections.abc import Iterator
from contextlib import closing

from confluent_kafka import TopicPartition

from demaq.client.kafka.connection import DeploymentConnection
from demaq.client.requests import first_claims, has_live_key, posted_queues
from topology.formats.codec import ANY_LAYOUT
from topology.formats.messages import Message
from topology.formats.requests import Claim
from topology.kafka.connection import TIMEOUT, Partition
from topology.kafka.decoding import message_in
from topology.units import wall_clock
from workers.requests.ledger import LIFETIME

_REPLY_OFFSETS = 100_000


def past_requests(connection: DeploymentConnection) -> Iterator[Message | Claim]:
    """The replies, then the claims. The last of these marks the ledger as seeded."""
    now, topics = wall_clock(), connection.topics
    if connection.deployment.plan.reply_queues:
        ends = connection.cluster.stable_ends([(topics.replies, 0)])
        yield from _with_keys(connection, {partition: end - _REPLY_OFFSETS for partition, end in ends.items()}, now)
    partitions = [p for queue in posted_queues(connection.application) for p in connection.history_partitions(queue)]
    yield from first_claims(_with_keys(connection, _offsets_at(connection, partitions, now - LIFETIME), now), now)


def _offsets_at(connection: DeploymentConnection, partitions: list[Partition], time: int) -> dict[Partition, int]:
    """The offset of the first record since that time, in each partition that has one."""
    if not (partitions := [partition for partition, end in connection.cluster.ends(partitions).items() if end]):
        return {}
    consumer = connection.cluster.consumer(connection.topics.reader_group)
    with closing(consumer), connection.cluster.explaining("look up offsets by time"):
        found = consumer.offsets_for_times([TopicPartition(*where, time // 1000) for where in partitions], TIMEOUT)
    return {(at.topic, at.partition): at.offset for at in found if at.offset >= 0}


def _with_keys(connection: DeploymentConnection, starts: dict[Partition, int], now: int) -> Iterator[Message]:
    ends = connection.cluster.stable_ends(starts)
    if not any(ends.values()):
        return
    with connection.new_reader() as reader:
        for batch in reader.between(starts, ends):
            messages = (message_in(record, ANY_LAYOUT, connection.application.queues) for record in batch)
            yield from (message for message in messages if message and has_live_key(message, now))
