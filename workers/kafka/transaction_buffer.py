"""Finds the transaction boundaries in the changelog of a task that is running.

Kafka shows a consumer neither where a transaction ends nor whether its records on other topics have arrived. So each
transaction ends with a `Progress`, which says where its records lie in the other topics. A transaction is *intact* if
it follows its predecessor directly, and all its records were read at those places.

One that is not intact has lost records to compaction, was shifted by aborted or stray records, or comes from a
release that did not state the places. Compaction drops a record only in favour of a later committed one. So whatever
was missed is made up for by the transactions that had begun when it was read, whose end is called the *horizon*. An
intact transaction at or beyond the horizon gives exactly the state that the task committed.
"""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from topology.formats.codec import Codec
from topology.formats.state import Progress
from topology.kafka.decoding import history_change, is_progress, is_state
from topology.kafka.reading import Fetched, size_of
from topology.kafka.rows import commit_in, row_in

_MARKER = 1
"""The offsets that the end of a transaction takes in each partition that it has written."""


class _Transaction(NamedTuple):
    rows: list[Fetched]
    """Its records in the state topic, of which the progress is the last."""
    progress: Progress


class TransactionBuffer:
    """A transaction buffer holds changelog records back until they add up to a state that the task has committed."""

    def __init__(self, codec: Codec, histories: Mapping[str, str], rows_topic: str | None) -> None:
        """`histories` has the queue of each history topic. Records of no named topic are those of the state topic."""
        self.size = 0
        """The approximate number of bytes held back."""
        self.horizon: int | None = None
        """An offset in the state topic. While it is `None`, the caller has to set it to that topic's present end."""
        self._codec = codec
        self._queues = histories
        self._topics = [*histories, rows_topic] if rows_topic else [*histories]
        self._changes: dict[str, deque[Fetched]] = {topic: deque() for topic in self._topics}
        self._rows: list[Fetched] = []
        """The state records since the last progress."""
        self._unmatched: deque[_Transaction] = deque()
        """The transactions whose other records may still be on their way."""
        self._matched: list[Fetched] = []
        """The records of the transactions before those."""
        self._previous: _Transaction | None = None

    def add(self, records: list[Fetched]) -> None:
        self.size += size_of(records)
        for record in records:
            if record.topic in self._changes:
                self._changes[record.topic].append(record)
                continue
            self._rows.append(record)
            if record.value and is_progress(record, self._codec):
                self._unmatched.append(_Transaction(self._rows, self._codec.progress(record.value)))
                self._rows = []

    def take_complete(self, positions: Mapping[str, int]) -> list[Fetched]:
        """The records up to the last complete transaction, ending with its progress. `positions` is what was read."""
        complete: list[Fetched] = []
        while self._unmatched and self._has_arrived(self._unmatched[0], positions):
            transaction = self._unmatched.popleft()
            changes = {
                topic: self._take_below(topic, transaction.progress.ends.get(topic, 0)) for topic in self._topics
            }
            self._matched += _joined([*changes.values(), transaction.rows])
            if not self._is_intact(transaction, changes):
                self.horizon = None
            elif self.horizon is not None and transaction.rows[-1].offset + 1 + _MARKER >= self.horizon:
                complete += self._matched
                self._matched = []
            self._previous = transaction
        self.size -= size_of(complete)
        return complete

    def take_all(self, *, is_complete: bool) -> list[Fetched]:
        """Empties the buffer. `is_complete` says that the changelog has no further record, committed or not."""
        rows = (transaction.rows for transaction in self._unmatched)
        records = _joined([self._matched, *self._changes.values(), *rows, self._rows])
        if self._unmatched:
            self._previous = self._unmatched[-1]
        self._changes = {topic: deque() for topic in self._topics}
        self._matched, self._unmatched, self._rows = [], deque(), []
        self.size, self.horizon = 0, 0 if is_complete else None
        return records

    def _has_arrived(self, transaction: _Transaction, positions: Mapping[str, int]) -> bool:
        return all(positions[topic] >= transaction.progress.ends.get(topic, 0) for topic in self._topics)

    def _take_below(self, topic: str, end: int) -> list[Fetched]:
        waiting, taken = self._changes[topic], []
        while waiting and waiting[0].offset < end:
            taken.append(waiting.popleft())
        return taken

    def _is_intact(self, transaction: _Transaction, changes: Mapping[str, list[Fetched]]) -> bool:
        (rows, progress), previous = transaction, self._previous
        if previous is None or progress.written is None or not progress.ends.keys() >= changes.keys():
            return False
        if rows[-1].offset - previous.rows[-1].offset != _MARKER + len(rows):
            return False
        for topic, records in changes.items():
            count, end = progress.written.get(topic, 0), progress.ends[topic]
            gap = end - count - previous.progress.ends.get(topic, 0)
            if gap > (_MARKER if count else 0) or [record.offset for record in records] != [*range(end - count, end)]:
                return False
            if not all(map(self._is_own_change, records)):
                return False
        return all(is_state(record, self._codec) for record in rows)

    def _is_own_change(self, record: Fetched) -> bool:
        if queue := self._queues.get(record.topic):
            return history_change(record, self._codec, queue) is not None
        return bool(row_in(record, self._codec) or commit_in(record, self._codec))


def _joined(parts: Iterable[Iterable[Fetched]]) -> list[Fetched]:
    return [record for part in parts for record in part]
