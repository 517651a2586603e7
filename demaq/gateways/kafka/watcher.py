"""Input topics, for an embedded application. In a deployment, the workers read them."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from time import monotonic

from msgspec.structs import replace

from demaq.client.embedded.client import EmbeddedClient
from demaq.client.outbox import WAIT_SECONDS
from demaq.gateways.concurrency.threads import in_thread
from demaq.gateways.core.ingress import Ingress
from demaq.gateways.core.telemetry import log
from demaq.gateways.kafka.cursors import stored_cursors
from demaq.gateways.kafka.maintenance import TopicMaintenance
from dqlang.errors import Error
from topology.formats.cursors import Cursor
from topology.kafka.connection import Cluster, Partition, TopicInfo
from topology.kafka.inputs import cursor_notes, resume
from topology.kafka.reading import Fetched, Reader
from topology.messages.validator import Checked
from topology.payloads.records import record_format
from workers.kafka.plain_records import from_record, lost_input

_TROUBLE_SECONDS = 1.0


class TopicWatcher:
    """A topic watcher enqueues each record once: its offsets are stored in one transaction with the messages."""

    def __init__(self, queues: Mapping[str, Sequence[str]], cluster: Cluster, group: str, ingress: Ingress) -> None:
        """`queues` has the queues that each topic feeds."""
        assert isinstance(ingress.client, EmbeddedClient)
        self.idle_at = -math.inf
        self._queues = queues
        self._cluster = cluster
        self._group = group
        self._ingress = ingress
        self._client = ingress.client
        self._formats = {queue: record_format(self._client.compiled, queue) for fed in queues.values() for queue in fed}
        self._maintenance = TopicMaintenance(cluster, group, ingress.client)
        self._found: dict[str, TopicInfo] = {}
        """The topics as they were when the reader was set up."""
        self._cursors: dict[Partition, Cursor] = {}

    async def run(self) -> None:
        with closing(self._maintenance):
            while True:
                try:
                    with Reader(self._cluster, self._group, follows=True) as reader:
                        await self._follow(reader)
                except Error as error:
                    log.warning("%s", error)
                    await asyncio.sleep(_TROUBLE_SECONDS)

    async def _follow(self, reader: Reader) -> None:
        """Returns when a topic has gained partitions, or has been deleted or created."""
        await in_thread(self._resume, reader)
        while True:
            began = monotonic()
            if self._ingress.obstacle:
                await asyncio.sleep(WAIT_SECONDS)
            elif not await in_thread(self._take, reader, began):
                return

    def _resume(self, reader: Reader) -> None:
        """Enqueues an error for each loss, with the position that lies past it."""
        self._found = self._cluster.describe(self._queues)
        for topic in sorted(self._queues.keys() - self._found.keys()):
            log.warning("the topic %s is missing, and is read again once it has been created", topic)
        partitions = [(topic, number) for topic, info in self._found.items() for number in range(info.partitions)]
        stored = stored_cursors(self._client, self._cluster, self._group, partitions, self._queues)
        resumed = resume(self._cluster, stored, {topic: info.id for topic, info in self._found.items()})
        now = self._client.now()
        losses = [(topic, loss) for (topic, _), (_, loss) in resumed.items() if loss]
        errors = [lost_input(queue, loss, self._client, now) for topic, loss in losses for queue in self._queues[topic]]
        if self._cluster.describe(self._queues) != self._found:
            raise Error("an input topic has changed while it was being opened")
        self._cursors = {}
        self._store(errors, {partition: cursor for partition, (cursor, _) in resumed.items()})
        reader.assign({partition: cursor.offset for partition, cursor in self._cursors.items()})

    def _take(self, reader: Reader, began: float) -> bool:
        """Takes the records at hand. Tells whether the topics are still the same; if not, it takes nothing."""
        records = reader.poll(WAIT_SECONDS)
        if self._cluster.describe(self._queues) != self._found:
            return False
        last = {(record.topic, record.partition): record.time // 1000 for record in records}
        moved = {
            partition: replace(cursor, offset=offset, timestamp=last.get(partition, cursor.timestamp))
            for partition, offset in reader.positions().items()
            if offset > (cursor := self._cursors[partition]).offset
        }
        if moved:
            self._store([checked for record in records for checked in self._messages(record)], moved)
        is_idle = not records and self._is_at_end()
        self._maintenance.run_if_due(self._cursors, is_idle=is_idle)
        if is_idle:
            self.idle_at = began
        return True

    def _messages(self, record: Fetched) -> list[Checked]:
        cursor = self._cursors[record.topic, record.partition]
        is_unsure = record.offset < cursor.unsure_below
        topic_id = "" if is_unsure else cursor.topic_id
        id_name, formats = self._client.catalog.fingerprint.renames.id_name, self._formats
        return [
            from_record(record, queue, self._client, topic_id, id_name(queue), formats[queue]).idempotent(is_unsure)
            for queue in self._queues[record.topic]
            if record.value is not None or not formats[queue].skips_tombstones
        ]

    def _store(self, messages: list[Checked], cursors: Mapping[Partition, Cursor]) -> None:
        self._client.submit(messages, cursor_notes(cursors))
        self._cursors.update(cursors)
        self._ingress.count(messages)

    def _is_at_end(self) -> bool:
        ends = self._cluster.stable_ends(self._cursors)
        return all(cursor.offset >= ends[partition] for partition, cursor in self._cursors.items())
