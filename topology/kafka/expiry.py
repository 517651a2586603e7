"""Expires the records of a topic that has a retention and is compacted too.

Kafka expires whole segments, by their newest record, and compaction joins small segments. So where little is written,
the oldest segment is always young, and its records would stay for ever.
"""

from collections.abc import Mapping
from itertools import takewhile

from confluent_kafka import TopicPartition

from topology.formats.records import Record
from topology.kafka.connection import Cluster, Partition
from topology.kafka.reading import Reader
from topology.kafka.writing import Sender


def compacted_retention(settings: Mapping[str, str]) -> int | None:
    """The retention in microseconds, if the settings are those of such a topic."""
    policy, milliseconds = settings["cleanup.policy"], int(settings.get("retention.ms", -1))
    return 1000 * milliseconds if "compact" in policy and "delete" in policy and milliseconds > 0 else None


def expire(cluster: Cluster, reader: Reader, sender: Sender, partition: Partition, before: int) -> None:
    """Tombstones the leading records that are older than `before`. It trims them too, and so does that once."""
    reached = 0
    for batch in reader.between({}, cluster.stable_ends([partition])):
        if expired := list(takewhile(lambda record: record.time < before, batch)):
            sender.send(Record(*partition, r.key, None) for r in expired if r.key and r.value is not None)
            reached = expired[-1].offset + 1
        if len(expired) < len(batch):
            break
    if reached:
        cluster.trim([TopicPartition(*partition, reached)])
