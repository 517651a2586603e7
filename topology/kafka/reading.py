"""Reads partitions between given offsets."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from operator import methodcaller
from typing import Any, Self, cast

import msgspec
from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from topology.kafka.connection import TIMEOUT, TRANSACTION_TIMEOUT, Cluster, ClusterError, Partition
from topology.kafka.offsets import refresh_leaders

_BATCH = 2000
_RECORD_OVERHEAD_BYTES = 300
_HEADER_OVERHEAD_BYTES = 150
_TRIM_CHECK_SECONDS = 1.0
_STALL_SECONDS = 3 * TRANSACTION_TIMEOUT
"""Longer than the transaction of a dead producer stays open."""
_LASTING_ERRORS = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._AUTO_OFFSET_RESET,
)
_headers_of = methodcaller("headers")
"""For a name that is not UTF-8, the client sets an exception and yet returns a list. A plain call that the interpreter
has specialized does not look for that exception, which then surfaces in some later call."""


class Fetched(msgspec.Struct, frozen=True, gc=False):
    """A fetched record is a record as a consumer has read it."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    time: int
    """In microseconds since 1970."""
    headers: list[tuple[str, bytes | None]] | None = None


def _fetched(messages: Iterable[Any]) -> list[Fetched]:
    """Converts the client's records. One with a header's name that is not UTF-8 loses all its headers."""
    records = []
    for m in messages:
        try:
            headers = _headers_of(m)
        except (SystemError, UnicodeDecodeError):  # Asked again, the client would crash the interpreter.
            headers = None
        sent = m.timestamp()[1] * 1000
        records.append(Fetched(m.topic(), m.partition(), m.offset(), m.key(), m.value(), sent, headers))
    return records


def size_of(records: Iterable[Fetched]) -> int:
    """The approximate number of bytes that the records take in memory."""
    size = 0
    for record in records:
        size += len(record.key or b"") + len(record.value or b"") + _RECORD_OVERHEAD_BYTES
        if record.headers:
            size += sum([len(name) + len(value or b"") + _HEADER_OVERHEAD_BYTES for name, value in record.headers])
    return size


class Reader:
    """A reader is a consumer of committed records that is assigned its partitions, and joins no consumer group."""

    def __init__(self, cluster: Cluster, group: str, *, follows: bool = False) -> None:
        """A reader that `follows` its partitions waits long at the broker, and fails rather than skip lost records.

        Any other waits only briefly, so that it can soon be assigned other partitions.
        """
        self._cluster = cluster
        settings = {"auto.offset.reset": "error"} if follows else {"fetch.wait.max.ms": 10}
        self._consumer: Consumer = cluster.consumer(group, settings)
        self._starts: dict[Partition, int] = {}
        self._known: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._consumer.close()

    def assign(self, starts: Mapping[Partition, int]) -> None:
        # Left to itself, the client looks up the leaders of a new topic only once a second.
        if new := {topic for topic, _ in starts} - self._known:
            with self._cluster.explaining(f"look up {', '.join(sorted(new))}"):
                refresh_leaders(self._consumer, new, TIMEOUT)
            self._known |= new
        self._starts = dict(starts)
        self._consumer.assign([TopicPartition(*partition, offset) for partition, offset in starts.items()])

    def poll(self, timeout: float) -> list[Fetched]:
        """The records at hand; if there are none, it waits for the first."""
        messages = self._consumer.consume(_BATCH, 0)
        if not messages and timeout and (first := self._consumer.poll(timeout)) is not None:
            messages = [first, *self._consumer.consume(_BATCH, 0)]
        return _fetched([message for message in messages if message.error() is None or self._tolerate(message)])

    def positions(self) -> dict[Partition, int]:
        """The offsets below which all is read. Unlike those of records, they move past markers and aborted records."""
        found = self._consumer.position([TopicPartition(*partition) for partition in self._starts])
        return {(at.topic, at.partition): max(at.offset, self._starts[at.topic, at.partition]) for at in found}

    def pause(self, partition: Partition) -> None:
        self._consumer.pause([TopicPartition(*partition)])

    def resume(self, partition: Partition) -> None:
        self._consumer.resume([TopicPartition(*partition)])

    def between(self, starts: Mapping[Partition, int], ends: Mapping[Partition, int]) -> Iterator[list[Fetched]]:
        """The committed records from each start to its end, in batches. Waits for open transactions on the way."""
        lowest = self._cluster.starts(partition for partition in ends if starts.get(partition, 0) < ends[partition])
        first = {partition: max(low, starts.get(partition, 0)) for partition, low in lowest.items()}
        self.assign({partition: start for partition, start in first.items() if start < ends[partition]})
        reached = self.positions()
        moved_at = looked_at = time.monotonic()
        try:
            while any(offset < ends[partition] for partition, offset in reached.items()):
                yield [record for record in self.poll(0.01) if record.offset < ends[record.topic, record.partition]]
                if time.monotonic() - max(moved_at, looked_at) > _TRIM_CHECK_SECONDS:
                    self._pass_trimmed_records()
                    looked_at = time.monotonic()
                if (positions := self.positions()) != reached:
                    reached, moved_at = positions, time.monotonic()
                elif time.monotonic() - moved_at > _STALL_SECONDS:
                    raise ClusterError(f"reading {next(iter(reached))[0]} has made no progress for {_STALL_SECONDS} s")
        finally:
            self._consumer.unassign()

    def everything(self, partitions: Iterable[Partition]) -> Iterator[Fetched]:
        for batch in self.between({}, self._cluster.ends(partitions)):
            yield from batch

    def last(
        self, partition: Partition, end: int, condition: Callable[[Fetched], bool] = lambda _: True
    ) -> Fetched | None:
        """The last committed record below `end` that meets the condition. It reads backwards in growing steps."""
        span = 8
        while end > 0:
            start = max(0, end - span)
            batches = self.between({partition: start}, {partition: end})
            if found := deque(filter(condition, chain.from_iterable(batches)), maxlen=1):
                return found[0]
            end, span = start, span * 16
        return None

    def _pass_trimmed_records(self) -> None:
        """The client moves on to the first record that is left, but reports no position until it has read one."""
        for partition, start in self._cluster.starts(self._starts).items():
            self._starts[partition] = max(start, self._starts[partition])

    def _tolerate(self, message: Message) -> bool:
        """Raises a lasting error. The client recovers from all others by itself."""
        error = cast(KafkaError, message.error())
        if error.fatal() or error.code() in _LASTING_ERRORS:
            raise ClusterError(f"cannot read {message.topic()}: {error.str()}")
        return False
