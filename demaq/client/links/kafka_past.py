"""The records with which the topic of requests starts: the keys and replies that other topics hold."""

from collections.abc import Iterator
from contextlib import closing

from confluent_kafka import TopicPartition

from demaq.client.kafka import Client
from demaq.client.links.requests import first_claims, has_live_key, posted_queues
from topology.formats.records import ANY_LAYOUT, Message
from topology.kafka.connection import TIMEOUT, Partition
from topology.kafka.reading import Reader
from topology.kafka.strays import message_in
from workers.requests.ledger import LIFETIME, Claim

_REPLY_OFFSETS = 100_000


def past_requests(client: Client) -> Iterator[Message | Claim]:
    """The replies, then the claims. The last of these marks the ledger as started."""
    now, topics = client.now(), client.deployment.topics
    if client.deployment.plan.reply_queues:
        ends = client.cluster.stable_ends([(topics.replies, 0)])
        yield from _with_keys(client, {partition: end - _REPLY_OFFSETS for partition, end in ends.items()}, now)
    partitions = [p for queue in posted_queues(client.intake.application) for p in client.history_partitions(queue)]
    yield from first_claims(_with_keys(client, _offsets_at(client, partitions, now - LIFETIME), now), now)


def _offsets_at(client: Client, partitions: list[Partition], time: int) -> dict[Partition, int]:
    """Of the first record since that time, in each partition that has one."""
    if not (partitions := [partition for partition, end in client.cluster.ends(partitions).items() if end]):
        return {}
    consumer = client.cluster.consumer(client.deployment.topics.reader_group)
    with closing(consumer), client.cluster.explaining("look up offsets by time"):
        found = consumer.offsets_for_times([TopicPartition(*where, time // 1000) for where in partitions], TIMEOUT)
    return {(at.topic, at.partition): at.offset for at in found if at.offset >= 0}


def _with_keys(client: Client, starts: dict[Partition, int], now: int) -> Iterator[Message]:
    ends = client.cluster.stable_ends(starts)
    if not any(ends.values()):
        return
    with Reader(client.cluster, client.deployment.topics.reader_group) as reader:
        for batch in reader.between(starts, ends):
            messages = (message_in(record, ANY_LAYOUT, client.intake.application.queues) for record in batch)
            yield from (message for message in messages if message and has_live_key(message, now))
