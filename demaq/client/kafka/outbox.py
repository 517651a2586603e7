"""An outbox topic, as the gateway that delivers it sees it."""

import logging
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from time import monotonic

from confluent_kafka import TopicPartition
from msgspec.structs import replace

from demaq.client.kafka.connection import DeploymentConnection
from demaq.client.kafka.withdrawals import Withdrawals
from demaq.client.outbox import WAIT_SECONDS, Settlement
from topology.formats.codec import ANY_LAYOUT
from topology.formats.messages import Message
from topology.formats.outboxes import OutboxPosition
from topology.formats.records import outbox_key
from topology.kafka.connection import ClusterError
from topology.kafka.decoding import message_in
from topology.kafka.outboxes import gateway_group, position_key, read_position, tombstones_among
from topology.kafka.reading import Reader
from topology.kafka.writing import TransactionalWriter
from topology.messages.renaming import Renaming
from workers.requests.records import outcome_records
from workers.requests.tracking import Tracker

_TRIM_SECONDS = 1.0

_log = logging.getLogger("demaq.gateway")


class KafkaOutbox:
    """An outbox in a topic. Opening it fences its previous holder, who may repeat a delivery but can settle none."""

    def __init__(self, connection: DeploymentConnection, queue: str) -> None:
        cluster, topics = connection.cluster, connection.topics
        self._connection = connection
        self._queue = queue
        self._renaming = Renaming.recorded_in(connection.deployment.fingerprint)
        """A message may have waited here while a queue in its lineage was renamed."""
        group = gateway_group(topics)
        self._tracker = Tracker(connection.application, connection.context.plan)
        self._topic = topics.outbox(queue)
        self._writer = TransactionalWriter(cluster, connection.application.limits, self._topic)
        self._writer.fence()
        self._position_key = position_key(cluster, topics, queue)
        with Reader(cluster, group) as reader:
            self._position = self._inherited = read_position(cluster, reader, self._position_key)
        if self._position == OutboxPosition():
            self.inherited_below = 0
            self._writer.commit([self._position_key.record(OutboxPosition(has_begun=True))])
        else:
            self.inherited_below = cluster.stable_ends([(self._topic, 0)])[self._topic, 0]
        self._unsettled = dict.fromkeys(self._position.open, "")
        """The unsettled offsets with their correlations, in order. It is complete below the position's `next`."""
        self._keys: dict[int, bytes] = {}
        """The key of each unsettled message that has been taken."""
        self._withdrawals = Withdrawals(cluster, group, (self._topic, 0), self._position.first_unsettled)
        self._lock, self._committing = threading.Lock(), threading.Lock()
        self._trimmed_to, self._trimmed_at = 0, 0.0
        self._reader = Reader(cluster, group, follows=True)
        self._reader.assign({(self._topic, 0): self._position.first_unsettled})

    def close(self) -> None:
        self._reader.close()
        self._withdrawals.close()

    def take(self) -> list[tuple[int, Message]]:
        self._trim()
        polled = self._reader.poll(WAIT_SECONDS)
        records = [r for r in polled if r.value is not None and not self._inherited.is_settled(r.offset)]
        taken = [(r.offset, message) for r in records if (message := message_in(r, ANY_LAYOUT, (self._queue,)))]
        if len(taken) < len(records):
            _log.warning("another program has written to %s; its records are ignored", self._topic)
        for offset, message in taken:
            message.properties.update(self._inherited.amendments.get(offset, ()))
        with self._lock:
            self._unsettled.update((offset, message.correlation) for offset, message in taken)
            self._keys.update((offset, outbox_key(message)) for offset, message in taken)
            read_to = self._reader.positions()[self._topic, 0]
            for offset in self._inherited.open:  # Compaction may have removed a withdrawn message.
                if offset < read_to and offset not in self._keys:
                    self._unsettled.pop(offset, None)
            self._withdrawals.note(tombstones_among(polled), read_to, self._keys.values())
        if not taken:
            self._pass_markers()
        return [(offset, self._renaming.message(message)) for offset, message in taken]

    def is_withdrawn(self, number: int) -> bool | None:
        return self._withdrawals.has(self._keys[number])

    def look_ahead(self) -> None:
        self._withdrawals.renew()

    def settle(self, settlements: Sequence[Settlement]) -> None:
        with self._committing:
            self._settle(settlements)

    def amend(self, number: int, properties: Mapping[str, str]) -> None:
        with self._committing:
            known = self._position.amendments
            position = replace(self._position, amendments={**known, number: {**known.get(number, {}), **properties}})
            self._writer.commit([self._position_key.record(position)])
            self._position = position

    def _pass_markers(self) -> None:
        """Moves an idle outbox's position to its end. Only then does a trim free the segment of the last message."""
        with self._committing:
            reached = max(self._reader.positions()[self._topic, 0], self._position.next)
            if not self._unsettled and reached > self._position.first_unsettled:
                self._writer.commit([self._position_key.record(OutboxPosition(reached))])
                self._position = OutboxPosition(reached)

    def _settle(self, settlements: Sequence[Settlement]) -> None:
        following = max(self._position.next, *(offset + 1 for offset, _ in settlements))
        with self._lock:
            for offset, consequences in settlements:
                del self._keys[offset]
                self._tracker.settled(self._queue, self._unsettled.pop(offset), consequences)
            still_open = tuple(takewhile(lambda offset: offset < following, self._unsettled))
        amendments = {at: each for at, each in self._position.amendments.items() if at in still_open or at >= following}
        position = OutboxPosition(following, still_open, amendments=amendments)
        records = [self._connection.inbox_record(checked) for _, caused in settlements for checked in caused]
        reports = self._tracker.take_reports()
        if self._connection.deployment.plan.reply_queues:
            records += outcome_records(self._connection.deployment, (), reports)
        self._writer.commit([*records, self._position_key.record(position)])
        self._position = position

    def _trim(self) -> None:
        """Deletes the settled records. That only frees space, so a failure is left to the next call."""
        settled_to = self._position.first_unsettled
        if settled_to > self._trimmed_to and monotonic() - self._trimmed_at > _TRIM_SECONDS:
            self._trimmed_at = monotonic()
            with suppress(ClusterError):
                self._connection.cluster.trim([TopicPartition(self._topic, 0, settled_to)])
                self._trimmed_to = settled_to
