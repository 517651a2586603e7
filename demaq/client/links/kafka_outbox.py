"""An outbox topic, as the gateway that delivers it sees it."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from time import monotonic

from confluent_kafka import TopicPartition
from msgspec.structs import replace

from demaq.client.kafka import Client
from demaq.client.links import WAIT_SECONDS, Settlement
from demaq.gateways.core.telemetry import log
from topology.formats.outboxes import OutboxPosition
from topology.formats.records import ANY_LAYOUT, Message
from topology.kafka.connection import ClusterError
from topology.kafka.outboxes import bookmark, read_position
from topology.kafka.reading import Reader
from topology.kafka.strays import message_in
from topology.kafka.writing import TransactionalWriter
from workers.requests.records import outcome_records
from workers.requests.tracking import Tracker

_TRIM_SECONDS = 1.0


class KafkaOutbox:
    """Opening it fences its previous holder, who may still repeat a delivery but can settle none."""

    def __init__(self, client: Client, queue: str, group: str) -> None:
        cluster, topics = client.cluster, client.deployment.topics
        self._client = client
        self._queue = queue
        self._tracker = Tracker(client.intake)
        self._topic = topics.outbox(queue)
        self._writer = TransactionalWriter(cluster, client.intake.application.limits, self._topic)
        self._writer.fence()
        self._bookmark = bookmark(cluster, topics, queue)
        with Reader(cluster, group) as reader:
            self._position = self._inherited = read_position(cluster, reader, self._bookmark)
        if self._position == OutboxPosition():
            self.inherited_below = 0
            self._writer.commit([self._bookmark.record(OutboxPosition(has_begun=True))])
        else:
            self.inherited_below = cluster.stable_ends([(self._topic, 0)])[self._topic, 0]
        self._unsettled = dict.fromkeys(self._position.open, "")
        """With their correlations, in order. Below the position's `next`, it lacks no unsettled offset."""
        self._lock, self._committing = threading.Lock(), threading.Lock()
        self._trimmed_to, self._trimmed_at = 0, 0.0
        self._reader = Reader(cluster, group, follows=True)
        self._reader.assign({(self._topic, 0): self._position.first_unsettled})

    def close(self) -> None:
        self._reader.close()

    def take(self) -> list[tuple[int, Message]]:
        self._trim()
        records = [
            record for record in self._reader.poll(WAIT_SECONDS) if not self._inherited.is_settled(record.offset)
        ]
        taken = [(r.offset, message) for r in records if (message := message_in(r, ANY_LAYOUT, (self._queue,)))]
        if len(taken) < len(records):
            log.warning("another program has written to %s; its records are ignored", self._topic)
        for offset, message in taken:
            message.properties.update(self._inherited.amendments.get(offset, ()))
        with self._lock:
            self._unsettled.update((offset, message.properties["correlation"]) for offset, message in taken)
        if not taken:
            self._pass_markers()
        return taken

    def settle(self, settlements: Sequence[Settlement]) -> None:
        with self._committing:
            self._settle(settlements)

    def amend(self, number: int, properties: Mapping[str, str]) -> None:
        with self._committing:
            known = self._position.amendments
            position = replace(self._position, amendments={**known, number: {**known.get(number, {}), **properties}})
            self._writer.commit([self._bookmark.record(position)])
            self._position = position

    def _pass_markers(self) -> None:
        """Moves an idle outbox's position to its end. Only then does a trim free the segment of the last message."""
        with self._committing:
            if not self._unsettled and (reached := self._reader.positions()[self._topic, 0]) > self._position.next:
                self._writer.commit([self._bookmark.record(OutboxPosition(reached))])
                self._position = OutboxPosition(reached)

    def _settle(self, settlements: Sequence[Settlement]) -> None:
        following = max(self._position.next, *(offset + 1 for offset, _ in settlements))
        amendments = dict(self._position.amendments)
        with self._lock:
            for offset, consequences in settlements:
                amendments.pop(offset, None)
                self._tracker.settled(self._queue, self._unsettled.pop(offset), consequences)
            still_open = tuple(takewhile(lambda offset: offset < following, self._unsettled))
        position = OutboxPosition(following, still_open, amendments=amendments)
        records = [self._client.inbox_record(checked) for _, consequences in settlements for checked in consequences]
        reports = self._tracker.take_reports()
        if self._client.deployment.plan.reply_queues:
            records += outcome_records(self._client.deployment, (), reports)
        self._writer.commit([*records, self._bookmark.record(position)])
        self._position = position

    def _trim(self) -> None:
        """Only frees space; one that fails is made up for by the next."""
        settled_to = self._position.first_unsettled
        if settled_to > self._trimmed_to and monotonic() - self._trimmed_at > _TRIM_SECONDS:
            self._trimmed_at = monotonic()
            with suppress(ClusterError):
                self._client.cluster.trim([TopicPartition(self._topic, 0, settled_to)])
                self._trimmed_to = settled_to
