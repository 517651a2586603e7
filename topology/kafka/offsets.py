"""Asks the leaders of partitions for their first or last offsets.

Consumers do the asking. The admin client's `list_offsets` looks leaders up in the caller's thread and in its own at
once, and corrupts the heap if the caller is held up at the wrong moment, as in a process that is paused.
"""

from collections import deque
from collections.abc import Callable, Collection
from time import monotonic, sleep

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import ClusterMetadata

Partition = tuple[str, int]

_FIRST_PATIENCE = 1.0
_RETRY_PAUSE = 0.1
_LEADER_CHANGES = (
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
    KafkaError._UNKNOWN_PARTITION,  # The client says this of one that has no leader, too.
)


class OffsetFinder:
    """Any thread may call it. A consumer serves one call at a time, so there are as many as calls have overlapped."""

    def __init__(self, new_consumer: Callable[[], Consumer], timeout: float) -> None:
        self._new_consumer = new_consumer
        self._timeout = timeout
        self._idle: deque[Consumer] = deque()

    def find(self, partitions: Collection[Partition], which: int, *, anew: bool = False) -> dict[Partition, int]:
        """`which` is `OFFSET_BEGINNING` or `OFFSET_END`. `anew` does not trust the leaders that are remembered."""
        if not partitions:
            return {}
        try:
            consumer = self._idle.popleft()
        except IndexError:
            consumer = self._new_consumer()
        try:
            if anew:
                for topic in {topic for topic, _ in partitions}:
                    consumer.list_topics(topic, self._timeout)
            return self._insist(consumer, [TopicPartition(*partition, which) for partition in partitions])
        finally:
            consumer.poll(0)  # Or its log and its errors would pile up.
            self._idle.append(consumer)

    def release(self) -> None:
        self._idle.clear()

    def _insist(self, consumer: Consumer, request: list[TopicPartition]) -> dict[Partition, int]:
        """The client clings to each leader and its epoch until the topics are listed, so any failure lists them."""
        deadline, patience, listing = monotonic() + self._timeout, _FIRST_PATIENCE, None
        while True:
            try:
                return _ask(consumer, request, patience)
            except KafkaException as exception:
                may_pass = listing is None or (exception.args[0].code() in _LEADER_CHANGES and _has(listing, request))
                if not may_pass or monotonic() > deadline:
                    raise
            sleep(_RETRY_PAUSE)
            listing = consumer.list_topics(timeout=max(_FIRST_PATIENCE, deadline - monotonic()))
            patience = min(2 * patience, self._timeout / 2)


def _has(listing: ClusterMetadata, request: list[TopicPartition]) -> bool:
    topics = listing.topics
    return all(asked.topic in topics and asked.partition in topics[asked.topic].partitions for asked in request)


def _ask(consumer: Consumer, request: list[TopicPartition], timeout: float) -> dict[Partition, int]:
    answers = consumer.offsets_for_times(request, timeout)
    for answer in answers:
        if answer.error or answer.offset < 0:
            raise KafkaException(answer.error or KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
    return {(answer.topic, answer.partition): answer.offset for answer in answers}
