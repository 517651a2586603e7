"""Searches the inbox of a busy task for the records that callers are waiting for."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile

from topology.formats.commands import InboxRecord
from topology.formats.versions import LaterFormat
from topology.kafka.reading import Fetched, size_of
from topology.units import MEBIBYTE
from workers.engine.task import Task
from workers.kafka.partition_group import PartitionGroup
from workers.requests.ids import AWAITED, KEYED

LOOKAHEAD_BYTES = 32 * MEBIBYTE
_AWAITED, _KEYED = AWAITED.encode(), KEYED.encode()


class Lookahead:
    """A lookahead is the `InboxAhead` of a task on Kafka. It searches each record once, and decodes few of them."""

    def __init__(self, task: Task, partitions: PartitionGroup, decode: Callable[[Fetched], InboxRecord | None]) -> None:
        self._task = task
        self._partitions = partitions
        self._buffer = partitions.inbox_buffer
        self._decode = decode
        self._searched_end = self._awaited_end = 0
        self._portions: deque[tuple[int, int]] = deque()
        """The end offset and the bytes of each portion that has been searched, while the buffer holds some of it."""
        self._job_in_turn = task.first_job
        """The last job that the task has begun without reading ahead."""

    def refresh(self, has_read: bool) -> None:
        """Call it when a transaction is full. `has_read` tells whether that has taken a record in its turn."""
        task, portions = self._task, self._portions
        if has_read:
            self._job_in_turn = task.first_job
        if not (task.overtaker.awaited_queues or (task.holds_up_reads and not self._buffer)):
            return
        while portions and portions[0][0] <= task.progress.inbox:
            portions.popleft()
        self._search()
        while sum(size for _, size in portions) < LOOKAHEAD_BYTES and self._partitions.fetch_ahead():
            self._search()

    def peek(self) -> InboxRecord | None:
        """Input topics are read only when nothing is pending, so they come before a second wave of callers."""
        task = self._task
        if not self._buffer or (self._partitions.has_input and task.first_job is not self._job_in_turn):
            return None
        if self._buffer[0].offset < self._awaited_end:
            return self._decoded(self._buffer[0])
        found = self._decoded(self._buffer[0]) if task.holds_up_reads else None
        return found if found and not task.overtaker.may_lead_to_rows(found) else None

    def advance(self) -> None:
        self._task.progress.inbox = self._buffer.popleft().offset + 1

    def _search(self) -> None:
        newest_first = list(takewhile(lambda record: record.offset >= self._searched_end, reversed(self._buffer)))
        if not newest_first:
            return
        self._searched_end = newest_first[0].offset + 1
        self._portions.append((self._searched_end, size_of(newest_first)))
        for record in newest_first:
            has_mark = record.value and (_AWAITED in record.value or _KEYED in record.value)
            if has_mark and (found := self._decoded(record)) and self._task.overtaker.is_awaited(found):
                self._awaited_end = record.offset + 1
                return

    def _decoded(self, record: Fetched) -> InboxRecord | None:
        """A stray record, and one of a later format, are dealt with in their turn."""
        with suppress(LaterFormat):
            return self._decode(record)
        return None
