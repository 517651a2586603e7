"""Asks the leaders of partitions for their first or last offsets.

Consumers do the asking. The admin client's `list_offsets` looks leaders up in the caller's thread and in its own at
once, and corrupts the heap if the caller is held up at the wrong moment, as in a process that is paused.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable
from time import monotonic, sleep

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, ClusterMetadata

Partition = tuple[str, int]

_FIRST_TIMEOUT = 1.0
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


def refresh_leaders(client: Consumer | AdminClient, topics: Iterable[str], timeout: float) -> None:
    """Makes the client ask who leads the topics' partitions. By itself it is slow to learn of new or moved ones."""
    for topic in set(topics):
        client.list_topics(topic, timeout)


class OffsetFinder:
    """An offset finder serves any thread from a pool of consumers, each of which takes one call at a time."""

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
                refresh_leaders(consumer, (topic for topic, _ in partitions), self._timeout)
            return self._ask_with_retries(consumer, [TopicPartition(*partition, which) for partition in partitions])
        finally:
            consumer.poll(0)  # Or its log and its errors would pile up.
            self._idle.append(consumer)

    def release(self) -> None:
        self._idle.clear()

    def _ask_with_retries(self, consumer: Consumer, request: list[TopicPartition]) -> dict[Partition, int]:
        """Retries across leader changes. The client keeps each leader and its epoch until the topics are listed."""
        deadline, timeout, listing = monotonic() + self._timeout, _FIRST_TIMEOUT, None
        while True:
            try:
                return _ask(consumer, request, timeout)
            except KafkaException as exception:
                is_transient = listing is None or (
                    exception.args[0].code() in _LEADER_CHANGES and _has(listing, request)
                )
                if not is_transient or monotonic() > deadline:
                    raise
            sleep(_RETRY_PAUSE)
            listing = consumer.list_topics(timeout=max(_FIRST_TIMEOUT, deadline - monotonic()))
            timeout = min(2 * timeout, self._timeout / 2)


def _has(listing: ClusterMetadata, request: list[TopicPartition]) -> bool:
    topics = listing.topics
    return all(asked.topic in topics and asked.partition in topics[asked.topic].partitions for asked in request)


def _ask(consumer: Consumer, request: list[TopicPartition], timeout: float) -> dict[Partition, int]:
    answers = consumer.offsets_for_times(request, timeout)
    for answer in answers:
        if answer.error or answer.offset < 0:
            raise KafkaException(answer.error or KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
    return {(answer.topic, answer.partition): answer.offset for answer in answers}
