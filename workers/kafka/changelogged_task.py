"""A task whose truth is in Kafka, and whose store is a copy. This module owns the order of restore and of commit."""

from collections import Counter
from collections.abc import Collection, Generator, Mapping, Sequence
from typing import Protocol

import msgspec

from dqlang.errors import InvalidMessage
from topology.erasure.notices import is_notice
from topology.formats.checkpoints import RowsCommit
from topology.formats.codec import ANY_LAYOUT
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.formats.records import Record, history_key, outbox_key
from topology.formats.rows import RowChange, RowKind
from topology.formats.state import StateKind
from topology.kafka.connection import ClusterError, Partition
from topology.kafka.rows import commit_record, row_records
from topology.messages.deliveries import undelivered
from topology.messages.validator import Checked
from topology.payloads.records import RecordFormat, record_format
from workers.engine.effects import TaskEffects
from workers.engine.task import Task
from workers.kafka.changelog_reader import ChangelogReader, ChangelogSource, RestoreStep
from workers.kafka.checkpointed_store import CheckpointedStore
from workers.kafka.plain_records import batch_size, to_record
from workers.kafka.topic_metadata import TopicMetadata
from workers.kafka.worker_context import WorkerContext
from workers.requests.records import outcome_records
from workers.requests.tracking import Tracker


class TaskProducer(Protocol):
    """A task producer writes under the task's transactional id. After an error, the task restores with a new one."""

    def fence(self) -> None:
        """Shuts out the task's earlier producers, and ends their open transaction."""

    def commit(self, records: Sequence[Record], tracked: Collection[str]) -> Mapping[str, int]:
        """Writes all or nothing. Gives the offset behind the last record of each `tracked` topic that was written."""


def restore(
    worker: WorkerContext, address: Address, metadata: TopicMetadata, producer: TaskProducer, source: ChangelogSource
) -> Generator[RestoreStep, None, "ChangeloggedTask"]:
    """Takes a task over: fences, reads the changelog to its end, and returns the task. Pauses after each batch."""
    producer.fence()
    ends = source.ends({*worker.changelog(address), *_tracked_partitions(worker, address)})
    store = CheckpointedStore(worker, address, ends)
    yield from ChangelogReader(worker, store, source, worker.restore_bytes).read_to(ends)
    return ChangeloggedTask(worker, store, metadata, producer, ends)


def _tracked_partitions(worker: WorkerContext, address: Address) -> list[Partition]:
    """The histories, the outboxes and the rows topic, whose ends the task's progress states."""
    topics, context = worker.deployment.topics, worker.context
    histories = [(topics.history(queue), address.partition) for queue in sorted(context.histories(address.group))]
    outboxes = [(topics.outbox(q.name), 0) for q in context.application.queues.values() if q.has_outbox]
    return histories + outboxes + ([(rows, 0)] if (rows := worker.rows_topic(address)) else [])


def _output(
    worker: WorkerContext, queue: str, address: Address, metadata: TopicMetadata
) -> tuple[str, int, RecordFormat, int, bool]:
    """A queue's topic, the partition for records without a key, their format and limit, and whether it is compacted."""
    context, topic = worker.context, worker.output_topics[queue]
    partition = address.partition % metadata.partition_counts[topic]
    # An encoded message may also exceed the limit of the task's own producer.
    max_bytes = min(metadata.max_bytes[topic], context.application.limits.max_record_bytes)
    return topic, partition, record_format(context.compiled, queue), max_bytes, topic in metadata.compacted


class ChangeloggedTask:
    """A changelogged task commits the effects of a `Task` as one Kafka transaction, and then to its store."""

    def __init__(
        self,
        worker: WorkerContext,
        store: CheckpointedStore,
        metadata: TopicMetadata,
        producer: TaskProducer,
        ends: Mapping[Partition, int],
    ) -> None:
        """The producer has fenced, `ends` were asked after that, and the store has been read up to them."""
        context, address, topics = worker.context, store.address, worker.deployment.topics
        stored = context.accessed_histories(address.group)
        self.task = Task(context, address, store.rows, stored, worker.clock, worker.crash_marks, worker.input_context)
        self._worker = worker
        self._context = context
        self._address = address
        self._store = store
        self._producer = producer
        self._posted_errors = Tracker(context.application, context.plan)
        self._history_topics = {queue: topics.history(queue) for queue in context.histories(address.group)}
        self._unread_histories = {q: topic for q, topic in self._history_topics.items() if q not in stored}
        self._state_topic = worker.state_topic
        self._rows_topic = worker.rows_topic(address)
        self._followed = [topic for topic, _ in worker.changelog(address) if topic != self._state_topic]
        """The topics in which a changelog reader has to find the records of a transaction."""
        self._inboxes = {group.name: topics.inbox(group.name) for group in context.plan.groups}
        self._outboxes = {q.name: topics.outbox(q.name) for q in context.application.queues.values() if q.has_outbox}
        self._outputs = {queue: _output(worker, queue, address, metadata) for queue in worker.output_topics}
        self._outgoing = {*worker.output_topics, *self._outboxes}
        self._replies, self._reply_queues = topics.replies, context.plan.reply_queues
        self._ends = self.task.progress.ends
        self._next_offsets = {topic: ends[topic, number] for topic, number in _tracked_partitions(worker, address)}
        """The task's next record in each of these topics gets this offset, or a higher one."""

    @property
    def lacks_ends(self) -> bool:
        """Whether a topic holds records whose loss the task's progress would not show, as after a migration."""
        return any(at and topic not in self._ends for topic, at in self._next_offsets.items())

    def commit(self) -> TaskEffects:
        """Kafka first, then the store: a crash between the two leaves a store that the next restore catches up."""
        effects = self.task.take_effects()
        records, offsets = self._records(effects), self._store.offsets
        ends = self._note_ends(records)
        for topic, end in self._producer.commit(records, {*offsets, *self._next_offsets}).items():
            if end < ends.get(topic, 0):
                raise ClusterError(f"the topic {topic} has become shorter")
            if topic in offsets:
                offsets[topic] = end
            if topic in self._next_offsets:
                self._next_offsets[topic] = end + 1  # The transaction's marker comes between.
        self._store.save(self._worker.clock())
        return effects

    def _note_ends(self, records: list[Record]) -> dict[str, int]:
        """Makes the progress, which is the last record, say how far the topics reach.

        So a loss shows without a disk, and a changelog reader knows which records belong to the transaction.
        """
        counts = Counter([record.topic for record in records])
        self._ends = {
            topic: at + counts[topic] if counts[topic] else max(self._ends.get(topic, at), at - 1)
            for topic, at in self._next_offsets.items()
        }
        written = {topic: counts[topic] for topic in self._followed if counts[topic]}
        progress = msgspec.structs.replace(self.task.progress, ends=self._ends, written=written)
        records[-1].value = self._context.codec.encode(progress)
        self._store.rows.overlay[RowKind.STATE + StateKind.PROGRESS] = records[-1].value
        return self._ends

    def _records(self, effects: TaskEffects) -> list[Record]:
        encode, partition, inboxes = self._context.codec.encode, self._address.partition, self._inboxes
        histories, unread, outgoing = self._history_topics, self._unread_histories, self._outgoing
        records = [Record(inboxes[to.group], to.partition, None, encode(record)) for to, record in effects.hops]
        records += [Record(histories[m.queue], partition, history_key(m), value) for m, value in effects.history]
        for message in effects.admitted:
            queue = message.queue
            if queue in unread and not is_notice(message):
                records.append(Record(unread[queue], partition, history_key(message), encode(message)))
            if queue in outgoing:
                records += self._delivery(message)
            if queue in self._reply_queues:
                records.append(Record(self._replies, 0, None, ANY_LAYOUT.encode(message)))
        for message in effects.redelivered:
            records += self._delivery(message)
        if self._reply_queues:
            replies = (message for message in effects.admitted if message.queue in self._reply_queues)
            records += outcome_records(
                self._worker.deployment, replies, self._posted_errors.take_reports() + effects.reports
            )
        if effects.rows:
            records += self._row_records(effects.rows)
        return records + [Record(self._state_topic, partition, key, value) for key, value in effects.state.items()]

    def _row_records(self, rows: list[RowChange]) -> list[Record]:
        topic, codec = self._rows_topic, self._context.codec
        assert topic, "only the home task has tables"
        end = self._next_offsets[topic] + len(rows) + 1
        commit = RowsCommit(self._store.offsets[topic], len(rows), end, self._worker.deployment.generation)
        return [*row_records(topic, codec, rows), commit_record(topic, codec, commit)]

    def _delivery(self, message: Message) -> Sequence[Record]:
        """A record that its topic would refuse becomes an error message, or it would fail every retry of the commit."""
        if message.queue in self._outboxes:
            return (Record(self._outboxes[message.queue], 0, outbox_key(message), ANY_LAYOUT.encode(message)),)
        topic, partition, format, max_bytes, is_compacted = self._outputs[message.queue]
        try:
            record = to_record(message, topic, partition, format)
        except InvalidMessage as invalid:
            return self._undelivered(message, invalid.description)
        if (size := batch_size(record)) > max_bytes:
            reason = (
                f"the record has {size:,} bytes, but {topic} takes {max_bytes:,} (max.message.bytes, segment.bytes)"
            )
        elif is_compacted and record.key is None:
            reason = f"the topic {topic} is compacted and takes no record without a key; enqueue `with key value …`"
        else:
            return (record,)
        return self._undelivered(message, reason)

    def _undelivered(self, message: Message, reason: str) -> list[Record]:
        return [self._posted(error) for error in undelivered(self._context, message, reason)]

    def _posted(self, error: Checked) -> Record:
        (group, partition), command = self._context.router.route(error, self._address)
        if self._reply_queues:
            self._posted_errors.issued(command)
        return Record(self._inboxes[group], partition, None, self._context.codec.encode(command))
