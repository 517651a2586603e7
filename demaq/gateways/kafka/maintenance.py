"""Publishes an embedded application's offsets, and trims the input topics that it owns."""

import math
from collections.abc import Mapping
from contextlib import suppress
from time import monotonic

from confluent_kafka import KafkaException, TopicPartition

from demaq.client.embedded.client import EmbeddedClient
from demaq.gateways.core.telemetry import log
from topology.formats.cursors import Cursor
from topology.formats.records import Record
from topology.kafka.connection import Cluster, ClusterError, Partition
from topology.kafka.inputs import FROM_FOLDER, OWN_PREFIX, TRIAL_NOTE, own_topics
from topology.kafka.rolling import SegmentRoller, segment_seconds
from topology.kafka.trimming import InputTrimmer
from topology.kafka.writing import TransactionalWriter
from topology.plans.topics import Topics

_PAUSE_SECONDS = 5.0


class TopicMaintenance:
    """Commits a watcher's offsets to its consumer group, and trims the application's own topics behind them."""

    def __init__(self, cluster: Cluster, group: str, client: EmbeddedClient) -> None:
        self._cluster = cluster
        self._group = group
        self._limits = client.application.limits
        self._is_trial = TRIAL_NOTE in client.notes(TRIAL_NOTE)
        self._own = own_topics(client.notes(OWN_PREFIX))
        # Not the admin client, whose calls for groups fail on a cluster that has never had one.
        self._member = cluster.consumer(group)
        self._trimmer = InputTrimmer(cluster, group.__eq__, Topics(client.application.name).grace_group)
        self._segment_seconds: dict[str, float] = {}
        self._roller = SegmentRoller({})
        self._last_cursors: dict[Partition, Cursor] = {}
        self._last_run_at = -math.inf

    def close(self) -> None:
        self._member.close()

    def run_if_due(self, cursors: Mapping[Partition, Cursor], *, is_idle: bool) -> None:
        """Runs every few seconds, and before the application may end. The next run makes up for a failure."""
        is_due = monotonic() - self._last_run_at > _PAUSE_SECONDS or (is_idle and cursors != self._last_cursors)
        if self._is_trial or not (cursors and is_due):
            return
        self._last_cursors, self._last_run_at = dict(cursors), monotonic()
        positions = {partition: cursor.offset for partition, cursor in cursors.items()}
        with suppress(KafkaException):
            offsets = [TopicPartition(*partition, at, FROM_FOLDER) for partition, at in positions.items()]
            self._member.commit(offsets=offsets, asynchronous=False)
        own = {topic: at.topic_id for (topic, _), at in cursors.items() if self._own.get(topic) == at.topic_id}
        try:
            self._trimmer.trim(positions, own, self._limits.erase_seconds)
            seconds = {topic: segment_seconds(found) for topic, found in self._cluster.topic_settings(own).items()}
            if seconds != self._segment_seconds:
                self._segment_seconds, self._roller = seconds, SegmentRoller(seconds)
            self._roller.roll(positions, self._write_and_abort)
        except ClusterError as error:
            log.warning("%s", error)

    def _write_and_abort(self, records: list[Record]) -> None:
        writer = TransactionalWriter(self._cluster, self._limits, self._group)
        writer.fence()
        writer.write_and_abort(records)
