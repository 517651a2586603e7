"""Follows queues by reading the topics in which their messages appear."""

from collections import defaultdict
from collections.abc import Collection
from time import perf_counter

from demaq.client.kafka.connection import DeploymentConnection
from demaq.client.subscription import Arrival
from dqlang.errors import InvalidMessage
from topology.formats.codec import ANY_LAYOUT
from topology.formats.messages import Message
from topology.kafka.connection import ClusterError, Partition
from topology.kafka.decoding import message_in
from topology.kafka.reading import Fetched, Reader
from topology.payloads.records import record_format
from topology.units import wall_clock

_CATCH_UP_POLL_SECONDS = 0.05


class KafkaSubscription:
    """A subscription that sees a message when a `read_committed` consumer does."""

    def __init__(self, connection: DeploymentConnection, queues: Collection[str], *, may_skip: bool) -> None:
        self._connection = connection
        self._topics = {queue: topic for queue in queues if (topic := self._topic_of(queue))}
        """The one topic in which each queue is followed. Other topics may show the same messages once more."""
        self.unobservable = [queue for queue in queues if queue not in self._topics]
        outputs = connection.topics.outputs(connection.context.compiled)
        self._output_queues = {topic: queue for queue, topic in self._topics.items() if outputs.get(queue) == topic}
        self._formats = {queue: record_format(connection.context.compiled, queue) for queue in outputs.keys() & queues}
        self._histories = {topic for queue, topic in self._topics.items() if connection.history_partitions(queue)}
        began, cluster = wall_clock(), connection.cluster
        self._last_seqnos: defaultdict[Partition, int] = defaultdict(lambda: began)
        ends = cluster.ends(cluster.partitions(set(self._topics.values())))
        self._reader = Reader(cluster, connection.topics.reader_group, follows=not may_skip)
        self._reader.assign(ends)

    def close(self) -> None:
        self._reader.close()

    def poll(self, timeout: float) -> list[Arrival]:
        try:
            records = self._reader.poll(timeout)
        except ClusterError:
            self._require_unread_records()
            raise
        seen = perf_counter()
        return [Arrival(message, seen) for record in records if (message := self._new_message(record))]

    def catch_up(self) -> list[Arrival]:
        ends, arrivals = self._connection.cluster.stable_ends(self._reader.positions()), []
        while any(position < ends[partition] for partition, position in self._reader.positions().items()):
            arrivals += self.poll(_CATCH_UP_POLL_SECONDS)
        return sorted(arrivals, key=lambda arrival: arrival.message.seqno)

    def _require_unread_records(self) -> None:
        positions = self._reader.positions()
        for partition, start in self._connection.cluster.starts(positions).items():
            if positions[partition] < start:
                raise ClusterError(
                    f"messages have left {partition[0]} before they could be read; "
                    "a gateway deletes what it has delivered, unless the queue is persistent"
                ) from None

    def _topic_of(self, name: str) -> str | None:
        context, topics = self._connection.context, self._connection.topics
        queue = context.application.holder_of(name)
        if queue.keeps_history or queue.is_dynamic:
            return topics.history(queue.name)
        if name in context.plan.reply_queues:
            return topics.replies
        if queue.has_outbox:  # Its records last only until they are delivered.
            return topics.outbox(name)
        return topics.outputs(context.compiled).get(name)

    def _new_message(self, record: Fetched) -> Message | None:
        if record.value is None:
            return None
        if queue := self._output_queues.get(record.topic):
            return self._output(queue, record)
        message = message_in(record, ANY_LAYOUT, self._connection.application.queues)
        if message is None or message.is_mirror or self._is_rewrite(message, (record.topic, record.partition)):
            return None
        return message if self._topics.get(message.shown_queue) == record.topic else None

    def _output(self, queue: str, record: Fetched) -> Message | None:
        """Another program may write to the same topic, and in another format."""
        try:
            body, _ = self._formats[queue].decode(record.value or b"")
        except InvalidMessage:
            return None
        correlation = dict(record.headers or ()).get("demaq-correlation") or b""
        properties = {"correlation": correlation.decode(errors="replace")}
        return Message("", queue, body, properties, {}, "", record.time, time=record.time) if body else None

    def _is_rewrite(self, message: Message, partition: Partition) -> bool:
        """A history has a message again each time that it leaves one of its slices, which it may also do on arrival."""
        if partition[0] not in self._histories:
            return False
        last = self._last_seqnos[partition]
        self._last_seqnos[partition] = max(last, message.seqno)
        return bool(message.cut_from) and message.seqno <= last
