"""A task whose truth is a partitioned log, and whose store is a copy: the order of commit and of restore."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec

from dqlang.xdm.shapes import Content
from topology.formats.json_files import decode_document
from topology.formats.plan import Address
from topology.formats.records import ANY_LAYOUT, Message, Record, StateKind, history_key
from topology.formats.upgrades import Stored
from topology.formats.versions import FORMAT_VERSION
from topology.kafka.connection import ClusterError, Partition
from topology.kafka.deployment import Deployment
from topology.kafka.integrity import TopicsDamaged
from topology.kafka.reading import Fetched
from topology.kafka.strays import is_state, message_in, seqno_of
from topology.plans.topics import TOMBSTONE_SECONDS
from topology.units import SECOND, Clock
from workers.engine.answers import undelivered
from workers.engine.context import TaskContext
from workers.engine.crashes import CrashMarks
from workers.engine.task import Effects, Task
from workers.kafka.foreign import to_record
from workers.requests.records import outcome_records
from workers.requests.tracking import Tracker
from workers.store.database import Database, Row, StorageError, Store
from workers.store.history import History

_FRAMING_BYTES = 160
"""The most that a batch of one foreign record takes beside its key, its value and its correlation."""

_log = logging.getLogger("demaq.worker")


class Log(Protocol):
    """One task's access to the topics. After an error, the task is restored through a new one."""

    def fence(self) -> None:
        """Shuts out the task's earlier writers, and ends their open transaction."""

    def ends(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The offsets behind all that was written, committed or not."""

    def replay(self, starts: Mapping[Partition, int], ends: Mapping[Partition, int]) -> Iterator[list[Fetched]]:
        """The committed records from each start to its end, in batches."""

    def commit(self, records: Sequence[Record], tracked: Collection[str]) -> Mapping[str, int]:
        """Writes all or nothing. Gives the offset behind the last record of each `tracked` topic that was written."""


class Checkpoint(msgspec.Struct):
    """Up to where a store holds its topics. It is written in one batch with the rows."""

    version: int
    incarnation: str
    offsets: dict[str, int]
    time: int
    """When the store last held all that was committed."""
    origin: str = ""
    """The deployment's."""


class OutTopic(NamedTuple):
    name: str
    partitions: int
    max_bytes: int
    needs_keys: bool


class Replayed(NamedTuple):
    """One batch of a restore."""

    records: int
    remaining: int
    """In offsets, which count markers and compacted records too."""


class ChangeloggedTask:
    def __init__(
        self,
        host: TaskContext,
        address: Address,
        deployment: Deployment,
        out_topics: Mapping[str, OutTopic],
        log: Log,
        database: Database,
        clock: Clock,
        crash_marks: CrashMarks | None = None,
    ) -> None:
        """`out_topics` gives each outgoing queue's foreign topic."""
        self._host = host
        self._address = address
        self._deployment = deployment
        self._posted_errors = Tracker(host)
        self._log = log
        self._database = database
        self._clock = clock
        self._crash_marks = crash_marks
        self._store = database.store(address)
        topics, group = deployment.topics, address.group
        self._stored = host.accessed_histories(group)
        self._history_topics = {queue: topics.history(queue) for queue in host.histories(group)}
        self._unread_histories = {q: topic for q, topic in self._history_topics.items() if q not in self._stored}
        self._queues_by_topic = {topic: (queue,) for queue, topic in self._history_topics.items()}
        self._state_topic = topics.state(group)
        self._inboxes = {group.name: topics.inbox(group.name) for group in host.plan.groups}
        self._out_topics = out_topics
        self._outboxes = {q.name: topics.outbox(q.name) for q in host.application.queues.values() if q.has_outbox}
        self._outgoing = {*out_topics, *self._outboxes}
        self._replies, self._reply_queues = topics.replies, host.plan.reply_queues

    def restore(self) -> Iterator[Replayed]:
        """Brings the store up to the log, evaluating no rule. Pauses after each batch; `task` is there at the end."""
        self._log.fence()
        partition = self._address.partition
        topics = [*(self._history_topics[queue] for queue in sorted(self._stored)), self._state_topic]
        watched = dict.fromkeys(self._history_topics.values(), partition)
        watched |= dict.fromkeys(self._outboxes.values(), 0)
        found = self._log.ends([*watched.items(), (self._state_topic, partition)])
        ends = {(topic, partition): found[topic, partition] for topic in topics}
        self._next_offsets = {topic: found[topic, number] for topic, number in watched.items()}
        """For the histories and outboxes: the task's next record gets this offset, or a higher one."""
        self._checkpoint = self._usable_checkpoint({topic: end for (topic, _), end in ends.items()})
        offsets = self._checkpoint.offsets
        history = History(self._store, self._host.codec, self._host.application, self._stored)
        for batch in self._log.replay({(topic, partition): at for topic, at in offsets.items()}, ends):
            for record in batch:
                self._apply(record, history)
                offsets[record.topic] = record.offset + 1
            if batch:
                history.save()
                self._write_store()
            yield Replayed(len(batch), sum(ends.values()) - sum(offsets.values()))
        self._checkpoint.time = self._clock()
        self._write_store()
        self.task = Task(self._host, self._address, self._store, self._stored, self._clock, self._crash_marks)
        self._ends = self.task.progress.ends

    @property
    def lacks_ends(self) -> bool:
        """Whether a topic holds records whose loss the task's progress would not show, as after a migration."""
        return any(at and topic not in self._ends for topic, at in self._next_offsets.items())

    def commit(self) -> Effects:
        """The log first, then the store: a crash between the two leaves a store that the next restore catches up."""
        effects = self.task.take_effects()
        records, offsets = self._records(effects), self._checkpoint.offsets
        ends = self._note_ends(records)
        for topic, end in self._log.commit(records, {*offsets, *self._next_offsets}).items():
            if end < ends.get(topic, 0):
                raise ClusterError(f"the topic {topic} has become shorter")
            if topic in offsets:
                offsets[topic] = end
            if topic in self._next_offsets:
                self._next_offsets[topic] = end + 1  # The transaction's marker comes between.
        self._checkpoint.time = self._clock()
        self._write_store()
        return effects

    def _note_ends(self, records: list[Record]) -> dict[str, int]:
        """Has the progress, which is the last record, say how far the topics reach. So a loss shows without a disk."""
        counts = Counter([record.topic for record in records])
        self._ends = {
            topic: at + counts[topic] if counts[topic] else self._ends.get(topic, at)
            for topic, at in self._next_offsets.items()
        }
        progress = self._host.codec.encode(msgspec.structs.replace(self.task.progress, ends=self._ends))
        records[-1].value = self._store.overlay[Row.STATE + StateKind.PROGRESS] = progress
        return self._ends

    def _records(self, effects: Effects) -> list[Record]:
        encode, partition, inboxes = self._host.codec.encode, self._address.partition, self._inboxes
        histories, unread, outgoing = self._history_topics, self._unread_histories, self._outgoing
        records = [Record(inboxes[to.group], to.partition, None, encode(message)) for to, message in effects.hops]
        records += [Record(histories[m.queue], partition, history_key(m), value) for m, value in effects.history]
        for message in effects.admitted:
            queue = message.queue
            if queue in unread:
                records.append(Record(unread[queue], partition, history_key(message), encode(message)))
            if queue in outgoing:
                records += self._delivery(message)
            if queue in self._reply_queues:
                records.append(Record(self._replies, 0, None, ANY_LAYOUT.encode(message)))
        for message in effects.redelivered:
            records += self._delivery(message)
        if self._reply_queues:
            replies = (message for message in effects.admitted if message.queue in self._reply_queues)
            records += outcome_records(self._deployment, replies, self._posted_errors.take_reports() + effects.reports)
        return records + [Record(self._state_topic, partition, key, value) for key, value in effects.state.items()]

    def _delivery(self, message: Message) -> Sequence[Record]:
        """A record that its topic would refuse becomes an error. Sent, it would fail every try of the transaction."""
        if message.queue in self._outboxes:
            return (Record(self._outboxes[message.queue], 0, None, ANY_LAYOUT.encode(message)),)
        topic, partitions, max_bytes, needs_keys = self._out_topics[message.queue]
        record = to_record(message, topic, self._address.partition % partitions)
        labels = len(record.key or b"") + len(message.properties["correlation"].encode())
        if (size := len(message.body) + labels + _FRAMING_BYTES) > max_bytes:
            reason = (
                f"the record has {size:,} bytes, but {topic} takes {max_bytes:,} (max.message.bytes, segment.bytes)"
            )
        elif needs_keys and record.key is None:
            reason = f"the topic {topic} is compacted and takes no record without a key; enqueue `with key value …`"
        else:
            return (record,)
        return [self._posted(*error) for error in undelivered(self._host, message, reason)]

    def _posted(self, message: Message, content: Content | None) -> Record:
        if self._reply_queues:
            self._posted_errors.opened(message)
        group, partition = self._host.router.address(message, content, self._address)
        return Record(self._inboxes[group], partition, None, self._host.codec.encode(message))

    def _apply(self, record: Fetched, history: History) -> None:
        codec = self._host.codec
        if record.topic == self._state_topic:
            if record.key and is_state(record, codec):
                self._store.overlay[Row.STATE + record.key] = record.value
                return
        elif (seqno := seqno_of(record)) is not None:
            if record.value is None:
                history.remove(seqno)
                return
            if message := message_in(record, codec, self._queues_by_topic[record.topic]):
                history.put(message)
                return
        _log.warning(
            "another program has written to %s at offset %d; that record is ignored", record.topic, record.offset
        )

    def _write_store(self) -> None:
        self._store.overlay[Row.CHECKPOINT] = msgspec.json.encode(self._checkpoint)
        self._database.commit([self._store])

    def _usable_checkpoint(self, ends: Mapping[str, int]) -> Checkpoint:
        """The store's own, if replaying from there gives the right rows. Otherwise the store starts afresh."""
        found = _read_checkpoint(self._store, self._database.folder)
        deployment = self._deployment
        if found and any(found.offsets.values()):
            self._require_replaceable(found, ends)
        if found and found.incarnation == deployment.incarnation and found.offsets.keys() == ends.keys():
            may_have_missed_tombstones = self._clock() - found.time > TOMBSTONE_SECONDS * SECOND // 2
            if not may_have_missed_tombstones:
                return msgspec.structs.replace(found, version=FORMAT_VERSION, origin=deployment.origin)
        self._store.wipe()
        return Checkpoint(
            FORMAT_VERSION, deployment.incarnation, dict.fromkeys(ends, 0), self._clock(), deployment.origin
        )

    def _require_replaceable(self, found: Checkpoint, ends: Mapping[str, int]) -> None:
        """Raises `TopicsDamaged` if the store holds what Kafka does not."""
        deployment = self._deployment
        if found.incarnation == deployment.incarnation:
            short = [topic for topic, end in ends.items() if found.offsets.get(topic, 0) > end]
            problem = f"more of the topic {short[0]} than Kafka does" if short else None
        else:
            was_migrated = deployment.suffix and found.origin in ("", deployment.origin)
            problem = None if was_migrated else "the messages of an earlier deployment, which was not migrated"
        if problem:
            raise TopicsDamaged(
                f"the data folder {self._database.folder} holds {problem}. It may be the last copy, and is left as it "
                "is. Restore the brokers' data, or move the folder away to go on with what Kafka has"
            )


def open_copies(folder: Path) -> Database:
    """A folder for copies, which a restore may wipe. That of an embedded application holds the only original."""
    database = Database(folder)
    if any(database.store(None).scan(b"")):
        database.close()
        raise StorageError(f"the data folder {folder} belongs to an application that runs without Kafka; use another")
    return database


def _read_checkpoint(store: Store, folder: Path) -> Checkpoint | None:
    stored = store.get(Row.CHECKPOINT)
    return decode_document(stored, Stored.CHECKPOINT, Checkpoint, folder) if stored else None
