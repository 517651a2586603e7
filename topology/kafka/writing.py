"""Writes records: acknowledged, or as one transaction."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from time import monotonic

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from topology.formats.records import Record
from topology.kafka.connection import TIMEOUT, TRANSACTION_TIMEOUT, Cluster, ClusterError, Settings
from topology.model.limits import Limits

_CALL_TIMEOUT_SECONDS = 2 * TRANSACTION_TIMEOUT
"""A transactional call is never repeated, although the client marks its timeout as retriable.

The client keeps one result for all phases of a call, so a repeat can take a late answer to one phase for the next's.
"""

_SLOWEST_RECORDS_A_SECOND = 10_000
_LONGEST_TRANSACTION_SECONDS = 900
"""The most that brokers allow by default."""
_TROUBLE_SECONDS = 15.0
FAULTS_OF_THE_RECORD = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE, KafkaError.INVALID_RECORD)

_OnDelivery = Callable[[KafkaError | None, Message], None]


class Fenced(ClusterError):
    """Another producer has taken over the transactional id."""


def transaction_seconds(records: int) -> int:
    """The time after which Kafka is to abort a transaction of this size."""
    return min(max(TRANSACTION_TIMEOUT, records // _SLOWEST_RECORDS_A_SECOND), _LONGEST_TRANSACTION_SECONDS)


def _produce(producer: Producer, records: Iterable[Record], on_delivery: _OnDelivery | None) -> None:
    """Waits while the local queue is full. A record that was left out would not even fail its transaction."""
    produce = producer.produce
    for r in records:
        while True:
            try:
                produce(r.topic, r.value, r.key, r.partition, on_delivery, None, r.timestamp, r.headers)
                break
            except BufferError:
                producer.poll(0.01)


@contextmanager
def _unwrapping() -> Iterator[None]:
    """The client goes on calling back after a fatal error, which Python then reports as the cause of a SystemError."""
    try:
        yield
    except SystemError as error:
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        raise (cause if isinstance(cause, KafkaException) else KafkaException(KafkaError(KafkaError._FATAL))) from None


class Sender:
    """A sender writes outside any transaction. Any thread may call it.

    An idempotent producer dies for good when a broker has lost records that it had acknowledged. The client reports
    that under several codes, so the producer is replaced after any failure that is not a record's own.
    """

    def __init__(self, cluster: Cluster, limits: Limits) -> None:
        self._cluster = cluster
        self._limits = limits
        self._producer = cluster.producer(limits)
        self._failure: tuple[float, str] | None = None

    def send(self, records: Iterable[Record]) -> int | None:
        """Returns when Kafka has acknowledged all of them. After an error, any of them may have been written.

        Gives the offset of the last to be acknowledged, unless the broker has left it out, as it may for a repeat.
        """
        producer, errors = self._producer, []
        last: Message | None = None

        def note(error: KafkaError | None, message: Message) -> None:
            nonlocal last
            last = message
            if error:
                errors.append(error)

        with self._cluster.explaining("send"):
            try:
                with _unwrapping():
                    _produce(producer, records, note)
                    producer.flush()
                if errors:
                    raise KafkaException(errors[0])
            except KafkaException as exception:
                if exception.args[0].code() not in FAULTS_OF_THE_RECORD and producer is self._producer:
                    self._failure = (monotonic(), exception.args[0].str())
                    self._producer = self._cluster.producer(self._limits)
                raise
        self._failure = None
        offset = None if last is None else last.offset()
        return offset if offset is not None and offset >= 0 else None

    def trouble(self) -> str | None:
        """The reason for a recent failed write. It expires, since an unready process gets no write to clear it."""
        failed_at, reason = self._failure or (-math.inf, "")
        return reason if monotonic() - failed_at < _TROUBLE_SECONDS else None


class TransactionalWriter:
    """A transactional writer is the one producer of a transactional id.

    After any error the outcome of its last transaction is unknown, and it must not be used again. Its successor's
    `fence` settles that transaction one way or the other.
    """

    def __init__(
        self,
        cluster: Cluster,
        limits: Limits,
        transactional_id: str,
        settings: Settings | None = None,
        expected_records: int = 0,
    ) -> None:
        """Its transactions get the time that `expected_records` take."""
        self.last_records = 0
        """The number of records in the last transaction that it has tried to commit."""
        self._cluster = cluster
        self._id = transactional_id
        self._producer = cluster.producer(limits, transactional_id, settings, transaction_seconds(expected_records))

    def fence(self) -> None:
        """Shuts out every earlier writer, and ends its open transaction."""
        with self._cluster.explaining(f"take over {self._id}"):
            # Until it is connected, the client seeks its coordinator only twice a second.
            self._producer.cluster_id(TIMEOUT)
            self._producer.init_transactions(_CALL_TIMEOUT_SECONDS)

    def write_and_abort(self, records: Iterable[Record]) -> None:
        """Appends records that no reader of committed records ever sees."""
        with self._cluster.explaining(f"write as {self._id}"), _unwrapping():
            self._producer.begin_transaction()
            _produce(self._producer, records, None)
            self._producer.flush(_CALL_TIMEOUT_SECONDS)
            self._producer.abort_transaction(_CALL_TIMEOUT_SECONDS)

    def commit(self, records: Sequence[Record], tracked: Collection[str] = ()) -> dict[str, int]:
        """Writes all or nothing. Gives the offset behind the last record of each `tracked` topic that was written."""
        ends: dict[str, int] = {}
        self.last_records = len(records)

        def note(error: KafkaError | None, message: Message) -> None:
            if error is None:
                ends[str(message.topic())] = (message.offset() or 0) + 1

        last = {record.topic: place for place, record in enumerate(records)}
        with self._cluster.explaining(f"commit as {self._id}"), _unwrapping():
            try:
                self._producer.begin_transaction()
                start = 0
                for place in sorted(last[topic] for topic in tracked if topic in last):
                    _produce(self._producer, records[start:place], None)
                    _produce(self._producer, [records[place]], note)
                    start = place + 1
                _produce(self._producer, records[start:], None)
                self._producer.commit_transaction(_CALL_TIMEOUT_SECONDS)
            except KafkaException as exception:
                if exception.args[0].code() == KafkaError._FENCED:
                    raise Fenced(f"another process has taken over {self._id}") from exception
                raise
        return ends
