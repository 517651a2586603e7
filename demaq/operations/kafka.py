"""A deployment on Kafka, as the operations see it. It needs no worker: all is read from the topics."""

from collections import Counter
from collections.abc import Collection, Generator, Mapping

from demaq.client.kafka import Client
from demaq.operations.retry_marks import orphaned_marks, retry_marks
from demaq.operations.site import FOLLOW_SECONDS, Condition
from dqlang.errors import Error
from topology.formats.plan import Address
from topology.formats.records import ANY_LAYOUT, Message, Progress
from topology.kafka.connection import TIMEOUT, Partition
from topology.kafka.deployment import Stage
from topology.kafka.outboxes import undelivered_counts
from topology.kafka.reading import Fetched, Reader
from topology.kafka.strays import message_in
from topology.messages.routing import partition_of
from topology.model.application import DYNAMIC

_COUNTED_EXACTLY = 10_000
"""Up to this many offsets, a lag is read and counted, which leaves out the markers of transactions."""


class KafkaSite:
    def __init__(self, client: Client) -> None:
        self.intake = client.intake
        self.application = client.intake.application
        self.catalog = client.catalog
        self.now = client.now
        self.submit = client.submit
        self.is_migrating = client.deployment.stage is not Stage.RUNNING
        self._client = client
        self._cluster = client.cluster
        self._topics = client.deployment.topics
        self._reader = Reader(client.cluster, self._topics.reader_group)

    def close(self) -> None:
        self._reader.close()

    def select(self, queue: str, condition: Condition) -> list[Message]:
        return self._client.select(queue, self._client.history_partitions(queue), condition)

    def slice(self, slicing: str, key: str) -> list[Message]:
        def is_member(message: Message) -> bool:
            return message.keys.get(slicing) == key and slicing not in message.left

        found = []
        for queue in self.intake.application.slicings[slicing].queues:
            partitions, placement = self._client.history_partitions(queue), self.intake.plan.placements[queue]
            if partitions and (placement.spread, placement.slicing) == ("slicing", slicing):
                partitions = [partitions[partition_of(key, len(partitions))]]
            found += self._client.select(queue, partitions, is_member)
        return found

    def follow(self, queues: Collection[str]) -> Generator[list[Message], None, None]:
        foreign = {topic: queue for queue in queues if (topic := self._foreign_topic_to_follow(queue))}
        topics = {self._own_topic_to_follow(queue) for queue in queues if queue not in foreign.values()}
        self._reader.assign(self._cluster.ends(self._cluster.partitions([*topics, *foreign])))
        known = self.intake.application.queues
        yield []
        while True:
            records = [record for record in self._reader.poll(FOLLOW_SECONDS) if record.value]
            messages = (_plain(record, foreign) or message_in(record, ANY_LAYOUT, known) for record in records)
            yield [m for m in filter(None, messages) if m.shown_queue in queues and _is_arrival(m)]

    def retried(self, error_ids: Collection[str]) -> set[str]:
        return retry_marks(self._client, self._reader).intersection(error_ids)

    def orphaned_marks(self) -> set[str]:
        return orphaned_marks(self._client, self._reader)

    def progress(self) -> dict[Address, tuple[Progress, int]]:
        plan, observer = self.intake.plan, self._client.observer
        progress = observer.progress()
        groups = {self._topics.inbox(group.name): group for group in plan.groups}
        lags: Counter[Address] = Counter()
        for (topic, number), lag in self._lags(observer.positions(progress)).items():
            group = groups.get(topic) or plan.group(plan.intake)
            lags[Address(group.name, number % group.partitions)] += lag
        return {address: (found, lags[address]) for address, found in progress.items()}

    def workers(self, group: str) -> int:
        name, admin = self._topics.consumer_group(group), self._cluster.admin
        with self._cluster.explaining("count the workers"):
            # Describing a group times out on a cluster that has never had one.
            listed = admin.list_consumer_groups(request_timeout=TIMEOUT).result().valid
            if all(found.group_id != name for found in listed):
                return 0
            return len(admin.describe_consumer_groups([name], request_timeout=TIMEOUT)[name].result().members)

    def undelivered(self) -> dict[str, int]:
        queues = (queue.name for queue in self.application.queues.values() if queue.has_outbox)
        return undelivered_counts(self._cluster, self._reader, self._topics, queues)

    def _lags(self, positions: Mapping[Partition, int]) -> Counter[Partition]:
        ends, lowest = self._cluster.stable_ends(positions), self._cluster.starts(positions)
        offsets = {partition: ends[partition] - max(at, lowest[partition]) for partition, at in positions.items()}
        lags = Counter({partition: count for partition, count in offsets.items() if count > _COUNTED_EXACTLY})
        for batch in self._reader.between(positions, {p: end for p, end in ends.items() if p not in lags}):
            lags.update((record.topic, record.partition) for record in batch)
        return lags

    def _foreign_topic_to_follow(self, name: str) -> str | None:
        queue = self.intake.holder_of(name)
        if queue.keeps_history or name in self.intake.plan.reply_queues:
            return None
        return self._topics.foreign(self.intake.compiled, "outgoing").get(name)

    def _own_topic_to_follow(self, name: str) -> str:
        queue = self.intake.holder_of(name)
        if queue.keeps_history or queue.name == DYNAMIC:
            return self._topics.history(queue.name)
        if queue.has_outbox:
            return self._topics.outbox(name)
        if name in self.intake.plan.reply_queues:
            return self._topics.replies
        raise Error(f"{name} is transient, so its messages are in no topic; make it persistent to follow it on Kafka")


def _is_arrival(message: Message) -> bool:
    """A message is written again for each mirror, and when it leaves one of its slices."""
    return not (message.is_mirror or message.left)


def _plain(record: Fetched, foreign: Mapping[str, str]) -> Message | None:
    """What is known of a message that is only in a foreign topic."""
    if record.topic not in foreign:
        return None
    return Message("", foreign[record.topic], record.value or b"", {}, {}, "", record.time, record.time)
