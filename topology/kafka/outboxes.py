"""Reads how far each outbox has been delivered. The positions stand in a compacted topic, so they never expire."""

from collections.abc import Collection, Iterable
from functools import partial
from typing import NamedTuple

import msgspec
from confluent_kafka import ConsumerGroupState, TopicCollection

from topology.formats.codec import ANY_LAYOUT
from topology.formats.outboxes import OutboxPosition, decode_position
from topology.formats.records import Record, outbox_key
from topology.kafka.connection import TIMEOUT, Cluster
from topology.kafka.decoding import message_in
from topology.kafka.reading import Fetched, Reader
from topology.plans.topics import Topics


class PositionKey(NamedTuple):
    """A position key is the topic and the record key under which the position of one outbox is kept."""

    topic: str
    key: bytes

    def record(self, position: OutboxPosition) -> Record:
        return Record(self.topic, 0, self.key, msgspec.json.encode(position))


def position_key(cluster: Cluster, topics: Topics, queue: str) -> PositionKey:
    """The key holds the topic's id too, so that a new outbox does not inherit the position of a deleted one."""
    outbox = topics.outbox(queue)
    with cluster.explaining(f"describe {outbox}"):
        description = cluster.admin.describe_topics(TopicCollection([outbox]), request_timeout=TIMEOUT)[outbox].result()
    return PositionKey(topics.deliveries, f"{outbox}/{description.topic_id}".encode())


def read_position(cluster: Cluster, reader: Reader, key: PositionKey) -> OutboxPosition:
    partition = (key.topic, 0)
    record = reader.last(partition, cluster.ends([partition])[partition], lambda record: record.key == key.key)
    return decode_position(record.value) if record and record.value else OutboxPosition()


def undelivered_counts(cluster: Cluster, reader: Reader, topics: Topics, queues: Iterable[str]) -> dict[str, int]:
    """Counts the messages that wait in the outbox of each of these queues, by reading them all."""
    counts = {}
    for queue in queues:
        position = read_position(cluster, reader, position_key(cluster, topics, queue))
        outbox = (topics.outbox(queue), 0)
        read = partial(reader.between, {outbox: position.first_unsettled}, cluster.stable_ends([outbox]))
        counts[queue], withdrawn = 0, dict[bytes, int]()
        for batch in read():
            counts[queue] += len(_unsettled(batch, position))
            withdrawn |= tombstones_among(batch)
        for batch in read() if withdrawn and counts[queue] else ():
            messages = (message_in(record, ANY_LAYOUT, (queue,)) for record in _unsettled(batch, position))
            counts[queue] -= sum(outbox_key(message) in withdrawn for message in messages if message)
    return counts


def tombstones_among(records: Iterable[Fetched]) -> dict[bytes, int]:
    """The keys of the messages that an erasure has withdrawn from an outbox, each with the offset of its tombstone."""
    return {record.key: record.offset for record in records if record.value is None and record.key}


def _unsettled(records: Iterable[Fetched], position: OutboxPosition) -> list[Fetched]:
    return [record for record in records if record.value is not None and not position.is_settled(record.offset)]


def gateway_group(topics: Topics) -> str:
    """The consumer group in which gateways share out the outboxes."""
    return topics.consumer_group("demaq.gateways")


def being_delivered(cluster: Cluster, reader: Reader, topics: Topics, queues: Collection[str]) -> list[str]:
    """The queues with undelivered messages, provided that a gateway is running to deliver them."""
    if not (queues and _has_gateway(cluster, topics)):
        return []
    return [queue for queue, count in undelivered_counts(cluster, reader, topics, queues).items() if count]


def _has_gateway(cluster: Cluster, topics: Topics) -> bool:
    """Goes by the list of groups, since describing one times out on a cluster that has never had any."""
    groups = cluster.consumer_groups()
    unused = (ConsumerGroupState.EMPTY, ConsumerGroupState.DEAD)
    return any(group.group_id == gateway_group(topics) and group.state not in unused for group in groups)
