"""Trims the input topics that Demaq has created, behind the slowest of their readers."""

import logging
from collections.abc import Callable, Mapping
from time import monotonic

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicPartition

from topology.kafka.connection import TIMEOUT, Cluster, Partition
from topology.kafka.grace import GracePeriod

_GROUPS_A_SECOND = 100
"""The average rate at which consumer groups are asked for their offsets. A large cluster is trimmed less often."""

_log = logging.getLogger("demaq.worker")


class InputTrimmer:
    """An input trimmer deletes the records that the application and every other consumer group have read.

    It waits for another group for half of `qs:erase-within`, since an erased message must leave these topics too.
    """

    def __init__(self, cluster: Cluster, is_own_group: Callable[[str], bool], grace_group: str) -> None:
        self._cluster = cluster
        self._grace = GracePeriod(cluster, grace_group)
        self._is_own_group = is_own_group
        self._paused_until = 0.0
        self._overtaken: set[str] = set()

    def trim(self, committed: Mapping[Partition, int], ids: Mapping[str, str], erase_seconds: int) -> None:
        """`ids` has the topics to trim, each with the id that it was created with and that the positions refer to."""
        positions = {partition: at for partition, at in committed.items() if partition[0] in ids}
        if monotonic() < self._paused_until:
            return
        starts = self._cluster.starts(positions)
        if positions := {partition: at for partition, at in positions.items() if at > starts[partition]}:
            slowest = self._slowest(positions)
            held_back = {partition: at for partition, at in positions.items() if slowest[partition] < at}
            for partition, at in self._grace.overdue(held_back, ids, erase_seconds / 2).items():
                if at > max(slowest[partition], starts[partition]):
                    self._warn_once(partition[0])
                    slowest[partition] = at
            present = self._cluster.topic_ids(ids)
            below = [
                TopicPartition(topic, number, at)
                for (topic, number), at in slowest.items()
                if at > starts[topic, number] and present.get(topic) == ids[topic]
            ]
            if below:
                self._cluster.trim(below)

    def _warn_once(self, topic: str) -> None:
        if topic not in self._overtaken:
            self._overtaken.add(topic)
            _log.warning("%s is trimmed ahead of another consumer group, as qs:erase-within demands", topic)

    def _slowest(self, positions: Mapping[Partition, int]) -> dict[Partition, int]:
        admin, slowest = self._cluster.admin, dict(positions)
        asked = [TopicPartition(*partition) for partition in positions]
        with self._cluster.explaining("look for other readers of the input topics"):
            listed = self._cluster.consumer_groups(complete=True)
            names = (group.group_id for group in listed)
            groups = [name for name in names if not self._is_own_group(name) and name != self._grace.group]
            self._paused_until = monotonic() + len(groups) / _GROUPS_A_SECOND
            requests = ([ConsumerGroupTopicPartitions(group, asked)] for group in groups)
            answers = [admin.list_consumer_group_offsets(request, request_timeout=TIMEOUT) for request in requests]
            for group, answer in zip(groups, answers, strict=True):
                try:
                    found = answer[group].result().topic_partitions
                except KafkaException as refusal:
                    if refusal.args[0].code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
                        raise
                    continue
                for at in found:
                    if at.offset >= 0:
                        slowest[at.topic, at.partition] = min(slowest[at.topic, at.partition], at.offset)
        return slowest
