"""Limits how long other consumer groups can keep processed records in an input topic that Demaq has created."""

import math
from collections.abc import Mapping
from contextlib import closing
from time import monotonic, time

import msgspec
from confluent_kafka import TopicPartition

from topology.kafka.connection import TIMEOUT, Cluster, Partition

_MARKS = 7
_LONGEST_PAUSE_SECONDS = 3600
"""Kafka forgets the offsets that a group has not committed for some days."""


class _Marks(msgspec.Struct, array_like=True):
    topic_id: str
    positions: list[tuple[float, int]]
    """The application's position at some times, in seconds since 1970, oldest first."""


class GracePeriod:
    """A grace period tells which records the application has processed longer ago than that.

    A record's timestamp is its producer's choice, and does not tell. So the positions are noted from time to time, in
    the metadata of a consumer group's offsets, where they outlast the process.
    """

    def __init__(self, cluster: Cluster, group: str) -> None:
        self.group = group
        self._cluster = cluster
        self._asked_at = -math.inf

    def overdue(
        self, positions: Mapping[Partition, int], ids: Mapping[str, str], seconds: float
    ) -> dict[Partition, int]:
        """The offsets that it had reached `seconds` ago. Most calls give nothing, so as to spare the cluster."""
        step = seconds / _MARKS
        if not positions or monotonic() - self._asked_at < min(step / 2, _LONGEST_PAUSE_SECONDS):
            return {}
        self._asked_at, now, overdue, noted = monotonic(), time(), {}, []
        with closing(self._cluster.consumer(self.group)) as consumer, self._cluster.explaining(f"use {self.group}"):
            for stored in consumer.committed([TopicPartition(*partition) for partition in positions], TIMEOUT):
                partition, topic_id = (stored.topic, stored.partition), ids[stored.topic]
                marks = msgspec.json.decode(stored.metadata, type=_Marks) if stored.metadata else _Marks(topic_id, [])
                known = marks.positions if marks.topic_id == topic_id else []
                old = [mark for mark in known if now - mark[0] >= seconds][-1:]
                young = [mark for mark in known if now - mark[0] < seconds]
                if old:
                    overdue[partition] = min(old[0][1], positions[partition])
                if not young or now - young[-1][0] >= step / 2:
                    young.append((now, positions[partition]))
                metadata = msgspec.json.encode(_Marks(topic_id, old + young)).decode()
                noted.append(TopicPartition(*partition, positions[partition], metadata))
            consumer.commit(offsets=noted, asynchronous=False)
        return overdue
