"""Merges a task's inbox with its share of the input topics, in a way that keeps the order guarantee."""

from collections import deque
from collections.abc import Mapping
from typing import Protocol

from topology.kafka.connection import ClusterError, Partition
from topology.kafka.inputs import Offsets
from topology.kafka.reading import Fetched, size_of
from topology.units import MEBIBYTE
from workers.kafka.plain_records import CLOCK_SKEW

_BUFFERED_BYTES = 4 * MEBIBYTE
_FIRST_CATCH_UP_WAIT = 0.001


class RecordSource(Protocol):
    """A record source is the part of a `Reader` that a partition group uses."""

    def assign(self, starts: Mapping[Partition, int]) -> None: ...
    def poll(self, timeout: float) -> list[Fetched]: ...
    def positions(self) -> dict[Partition, int]: ...
    def pause(self, partition: Partition) -> None: ...
    def resume(self, partition: Partition) -> None: ...


class PartitionGroup:
    """A partition group buffers the records of a task's partitions, and chooses which one is processed next.

    Records of input topics skip the inbox. That is safe once all that was in the inbox when they were sent has been
    taken. So they are taken in rounds. A round notes the ends of the input partitions, and after that the end of the
    inbox. When the inbox has been taken up to that end, the input records below their ends follow, oldest first.
    """

    def __init__(
        self, offsets: Offsets, source: RecordSource, inbox: Partition, starts: Mapping[Partition, int]
    ) -> None:
        """`starts` has the next offset of the inbox and of each input partition."""
        self._offsets = offsets
        self._source = source
        self._inbox = inbox
        self._inputs = [partition for partition in starts if partition != inbox]
        self._buffers: dict[Partition, deque[Fetched]] = {partition: deque() for partition in starts}
        self.inbox_buffer = self._buffers[inbox]
        self._ready: deque[Fetched] = deque()
        """Records whose place in the order is settled."""
        self._paused: set[Partition] = set()
        self._round: dict[Partition, int] = {}
        """The ends that the current round has still to reach."""
        self._catch_up_wait = _FIRST_CATCH_UP_WAIT
        self._fetched = dict(starts)
        self._require_inbox_from(starts[inbox])
        source.assign(self._fetched)

    def wait(self, timeout: float) -> None:
        """Returns when there is something to take, and at the latest after about `timeout`."""
        if self._ready or self._next_buffer():
            self._catch_up_wait = _FIRST_CATCH_UP_WAIT
        elif self._round:
            # What a round waits for may be a transaction's marker, whose arrival does not end a poll.
            timeout = min(timeout, self._catch_up_wait)
            self._catch_up_wait = max(_FIRST_CATCH_UP_WAIT, 1.5 * timeout)
            self._fetch(timeout)
        elif not any(self._buffers.values()):
            self._fetch(timeout)
        if not self._round and any(self._buffers[partition] for partition in self._inputs):
            self._begin_round()

    def take(self) -> Fetched | None:
        """The next record to process, if one is at hand. Never waits for Kafka."""
        if self._ready:
            return self._ready.popleft()
        buffer = self._next_buffer()
        if not buffer:
            self._fetch(0)
            buffer = self._next_buffer()
        if not buffer:
            return None
        if len(self._round) == 1 and not self.inbox_buffer:  # Nothing is left to merge it with.
            [end] = self._round.values()
            while buffer and buffer[0].offset < end:
                self._ready.append(buffer.popleft())
        return (self._ready or buffer).popleft()

    @property
    def has_input(self) -> bool:
        """Whether a record of an input topic is at hand."""
        return bool(self._ready) or any(self._buffers[partition] for partition in self._inputs)

    def fetch_ahead(self) -> bool:
        """Fetches without waiting, although records are at hand. Tells whether the inbox had more."""
        before = len(self.inbox_buffer)
        self._fetch(0)
        return len(self.inbox_buffer) > before

    def exhausted_at(self) -> dict[Partition, int] | None:
        """The offsets that the source has reached, provided that all records below them have been taken."""
        return None if self._ready or any(self._buffers.values()) else self._source.positions()

    def has_taken(self, ends: Mapping[Partition, int]) -> bool:
        """Whether all records below these offsets have been taken."""
        reached = self._source.positions()
        for buffer in filter(None, [*self._buffers.values(), self._ready]):  # `_ready` has a partition's first.
            reached[buffer[0].topic, buffer[0].partition] = buffer[0].offset
        return all(reached[partition] >= end for partition, end in ends.items())

    def _begin_round(self) -> None:
        self._fetched = self._source.positions()
        if len(self._inputs) == 1:  # With nothing to merge, what has been fetched will do, and saves a request.
            self._round = {partition: self._fetched[partition] for partition in self._inputs}
        else:
            self._round = self._offsets.stable_ends(self._inputs)
        self._round |= self._offsets.ends([self._inbox])
        self._catch_up_wait = _FIRST_CATCH_UP_WAIT

    def _next_buffer(self) -> deque[Fetched]:
        inbox = self.inbox_buffer
        if not self._round:
            return inbox
        oldest = None
        for partition, end in list(self._round.items()):
            buffer = self._buffers[partition]
            if (buffer[0].offset if buffer else self._fetched[partition]) >= end:
                del self._round[partition]
            elif not buffer or buffer is inbox:
                return inbox
            elif oldest is None or buffer[0].time < oldest[0].time:
                oldest = buffer
        # Between the inbox and a round's backlog, too, the older goes first: neither can starve the other.
        # A record with a wrong timestamp does not wait for that time.
        return inbox if oldest is None or (inbox and 0 <= oldest[0].time - inbox[0].time < CLOCK_SKEW) else oldest

    def _fetch(self, timeout: float) -> None:
        if not self._inputs:
            self.inbox_buffer.extend(self._source.poll(timeout))
            return
        self._limit_buffers()
        for record in self._source.poll(timeout):
            self._buffers[record.topic, record.partition].append(record)
        if self._round:
            self._fetched = self._source.positions()

    def _limit_buffers(self) -> None:
        """The inbox needs no limit here. It is fetched when its buffer is empty, or by a `Lookahead`, which has one."""
        for partition in self._inputs:
            buffer = self._buffers[partition]
            if partition in self._paused:
                if not buffer:
                    self._source.resume(partition)
                    self._paused.remove(partition)
            elif size_of(buffer) > _BUFFERED_BYTES:
                self._source.pause(partition)
                self._paused.add(partition)

    def _require_inbox_from(self, start: int) -> None:
        inbox = self._inbox
        lowest, highest = self._offsets.starts([inbox])[inbox], self._offsets.ends([inbox])[inbox]
        if not lowest <= start <= highest:
            raise ClusterError(
                f"{inbox[0]} partition {inbox[1]} holds offsets {lowest} to {highest}, but the next is {start}"
            )
