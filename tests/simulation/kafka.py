"""A model of what Demaq relies on in Kafka. tests/traps holds it against the real broker.

Clients call `step(name)` wherever a real one would wait for the network. Anything may happen inside that call.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

from topology.formats.deployment import TombstoneLife
from topology.formats.records import Record
from topology.kafka.connection import ClusterError
from topology.kafka.reading import Fetched
from topology.kafka.writing import Fenced
from topology.messages.routing import partition_of
from topology.units import SECOND


class Transaction:
    """A transaction is decided at once, and then marked in one partition after another."""

    def __init__(self):
        self.is_committed = None
        """`None` until the coordinator decides."""
        self.records = []
        self.unmarked = []
        """The logs whose readers do not know the decision yet."""

    def mark_next(self):
        log = self.unmarked.pop()
        del log.open[self]
        log.end += 1  # the marker

    def settle(self):
        """Aborts it if it is undecided."""
        self.is_committed = bool(self.is_committed)
        while self.unmarked:
            self.mark_next()


class Entry(NamedTuple):
    """An entry is a record in a partition, with the transaction that wrote it."""

    record: Fetched
    transaction: Transaction | None

    @property
    def is_committed(self):
        return self.transaction is None or self.transaction.is_committed


class PartitionLog:
    """One partition of one topic."""

    def __init__(self):
        self.entries = []
        self.start = self.end = 0
        self.open = {}
        """The first offset of each transaction that has no marker here yet."""
        self._first_cleaned = {}
        """By a tombstone's offset."""

    @property
    def stable_end(self):
        return min(self.open.values(), default=self.end)

    def read(self, position, span):
        """The committed records within `span` offsets, and the position behind them."""
        end = max(position, min(position + span, self.stable_end))
        entries = self.entries[self._index(position) : self._index(end)]
        return [entry.record for entry in entries if entry.is_committed], end

    def trim(self, offset):
        self.start = max(self.start, offset)
        del self.entries[: self._index(offset)]

    def compact(self, now, below=math.inf):
        """Cleans the segments `below` an offset, which may lie within a transaction.

        A tombstone's time runs from the cleaning that removes its record, so a prompt reader sees both or none.
        """
        stable = self._index(min(self.stable_end, below))
        latest = {entry.record.key: entry for entry in self.entries[:stable] if entry.is_committed}
        horizon = now - TombstoneLife().seconds * SECOND
        kept = [
            entry
            for entry in latest.values()
            if entry.record.value is not None or self._first_cleaned.setdefault(entry.record.offset, now) > horizon
        ]
        self.entries[:stable] = sorted(kept, key=lambda entry: entry.record.offset)

    def _index(self, offset):
        return bisect_left(self.entries, offset, key=lambda entry: entry.record.offset)


class Kafka:
    """Kafka holds the partitions, and the current writer and transaction of each transactional id."""

    def __init__(self, clock, partition_counts, compacted=()):
        self.clock = clock
        self.compacted = compacted
        self.logs = defaultdict(PartitionLog)
        self.writers = {}
        """The one that holds each transactional id."""
        self.transactions = {}
        """The last of each transactional id."""
        self.commits = defaultdict(list)
        """The records of each committed transaction, by transactional id."""
        self._counts = partition_counts

    def append(self, record, transaction=None):
        """Gives the offset behind the record."""
        topic, number, key, value = record.topic, record.partition, record.key, record.value
        if number < 0:
            number = partition_of(key.decode(), self._counts[topic])
        log = self.logs[topic, number]
        if transaction and transaction not in log.open:
            log.open[transaction] = log.end
            transaction.unmarked.append(log)
        log.entries.append(Entry(Fetched(topic, number, log.end, key, value, self.clock()), transaction))
        if transaction:
            transaction.records.append(log.entries[-1].record)
        log.end += 1
        return log.end

    def hand_over(self, id, writer):
        """As a new writer's arrival does, or with `None` a transaction's timeout."""
        self.writers[id] = writer
        if id in self.transactions:
            self.transactions.pop(id).settle()

    def committed(self, topic):
        logs = [log for (name, _), log in self.logs.items() if name == topic]
        return [record for log in logs for record in log.read(log.start, log.end)[0]]


class Client:
    """A client stands in for a task's producer, its consumers and its offset look-ups."""

    def __init__(self, kafka, transactional_id, random, step):
        self._kafka = kafka
        self._id = transactional_id
        self._random = random
        self._step = step
        self._positions = {}
        self._paused = set()

    def fence(self):
        self._step("before fencing")
        self._kafka.hand_over(self._id, self)

    def between(self, starts, ends):
        positions = self._positions = dict(starts)
        while unread := [partition for partition, at in positions.items() if at < ends[partition]]:
            self._step("while restoring")
            partition = self._random.choice(unread)
            span = min(self._random.randint(1, 60), ends[partition] - positions[partition])
            records, positions[partition] = self._kafka.logs[partition].read(positions[partition], span)
            yield records

    def commit(self, records, tracked):
        self._step("before the transaction")
        self._require_id()
        if self._random.random() < 0.05:
            self._roll({(r.topic, r.partition) for r in records if r.topic in self._kafka.compacted})
        self._kafka.hand_over(self._id, self)
        transaction = self._kafka.transactions[self._id] = Transaction()
        ends, interruption = {}, self._random.randrange(len(records))
        for index, record in enumerate(records):
            if index == interruption:
                self._step("among the records")
                self._require_id()
            ends[record.topic] = self._kafka.append(record, transaction)
        self._step("before the decision")
        self._require_id()
        transaction.is_committed = True
        self._kafka.commits[self._id].append(transaction.records)
        if self._random.random() < 0.7:  # Kafka answers before it writes the markers.
            transaction.settle()
        self._step("after the decision")
        return {topic: end for topic, end in ends.items() if topic in tracked}

    def starts(self, partitions):
        return self._offsets(partitions, "start")

    def ends(self, partitions):
        return self._offsets(partitions, "end")

    def stable_ends(self, partitions):
        return self._offsets(partitions, "stable_end")

    def topic_ids(self, topics):
        """No topic is ever created again."""
        self._step("before asking for topic ids")
        return dict.fromkeys(topics, "")

    def assign(self, starts):
        self._positions = dict(starts)

    def poll(self, timeout):
        """Each partition's records arrive at a pace of their own."""
        fetched = []
        for partition, position in self._positions.items():
            log = self._kafka.logs[partition]
            if position < log.start:
                raise ClusterError(f"offset {position} of {partition} is out of range")
            if position < log.end and partition not in self._paused and self._random.random() < 0.6:
                records, self._positions[partition] = log.read(position, self._random.randint(1, 8))
                fetched += records
        return fetched

    def positions(self):
        return dict(self._positions)

    def pause(self, partition):
        self._paused.add(partition)

    def resume(self, partition):
        self._paused.remove(partition)

    def _roll(self, written):
        """As a task thread does between two commits: writes to its inputs and to its changelog, and aborts."""
        self._kafka.hand_over(self._id, self)
        transaction = self._kafka.transactions[self._id] = Transaction()
        for topic, number in sorted({*self._positions, *written}):
            self._kafka.append(Record(topic, number, b"roll", None), transaction)

    def _offsets(self, partitions, which):
        self._step("before asking for offsets")
        return {partition: getattr(self._kafka.logs[partition], which) for partition in partitions}

    def _require_id(self):
        if self._kafka.writers.get(self._id) is not self:
            raise Fenced(f"another process has taken over {self._id}")
