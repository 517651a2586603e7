"""Keeps compaction away from the records that format 1 wrote without a key, since Kafka's cleaner drops those."""

from collections.abc import Iterable
from itertools import chain

from topology.formats.outboxes import OutboxPosition
from topology.kafka.connection import Cluster
from topology.kafka.deployment import Deployment
from topology.kafka.outboxes import position_key, read_position
from topology.kafka.reading import Reader


def holding_keyless_records(cluster: Cluster, current: Deployment | None, topics: Iterable[str]) -> list[str]:
    """Selects the outboxes with such a record that is undelivered, and the topic of requests if it has any."""
    if current is None:
        return []
    names = current.topics
    outboxes = {names.outbox(name): name for name, queue in current.fingerprint.queues.items() if queue.has_outbox}
    existing = cluster.describe([names.deliveries, *({names.requests, *outboxes} & set(topics))])
    if not (candidates := sorted(existing.keys() - {names.deliveries})):
        return []
    with Reader(cluster, names.reader_group) as reader:

        def holds_any(topic: str) -> bool:
            position = OutboxPosition()
            if topic in outboxes and names.deliveries in existing:
                position = read_position(cluster, reader, position_key(cluster, names, outboxes[topic]))
            ends = cluster.ends((topic, number) for number in range(existing[topic].partitions))
            records = chain.from_iterable(reader.between(dict.fromkeys(ends, position.first_unsettled), ends))
            return any(record.key is None and not position.is_settled(record.offset) for record in records)

        return list(filter(holds_any, candidates))
