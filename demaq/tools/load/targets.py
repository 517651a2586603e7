"""What a load test sends to, and how it sees messages arrive there."""

import time
from collections.abc import Callable, Collection
from typing import NamedTuple, Protocol

from confluent_kafka import Message

from demaq.client.kafka import Client
from dqlang.errors import Error
from topology.formats.plan import Address
from topology.formats.records import ANY_LAYOUT
from topology.kafka.reading import Reader
from topology.model.application import ERRORS, Queue
from workers.embedded.opening import Runtime
from workers.embedded.runtime import Embedded
from workers.engine.task import Effects


class Arrival(NamedTuple):
    """A message whose turn has come and has been committed."""

    queue: str
    correlation: str
    seen: float
    """By `time.perf_counter`."""


class Target(Protocol):
    @property
    def runtime(self) -> Runtime: ...

    def watch(self, queues: Collection[str]) -> None:
        """From now on, arrivals in these queues are collected."""

    def arrivals(self, timeout: float) -> list[Arrival]:
        """Those that are new. With nothing to do, it waits for up to `timeout`."""

    def last_arrivals(self) -> list[Arrival]:
        """All that a drained application has left to tell."""


class EmbeddedTarget:
    """Runs the rules in the caller's thread, whenever that asks for arrivals."""

    def __init__(self, runtime: Embedded) -> None:
        self.runtime = runtime
        self._arrivals: list[Arrival] = []

    def watch(self, queues: Collection[str]) -> None:
        def note(_: Address, effects: Effects) -> None:
            now = time.perf_counter()
            self._arrivals += [
                Arrival(message.queue, message.properties["correlation"], now)
                for message in effects.admitted
                if message.queue in queues
            ]

        self.runtime.observers.append(note)

    def arrivals(self, timeout: float) -> list[Arrival]:
        if not self.runtime.step():
            self.runtime.wait_for_work(timeout)
        return self.last_arrivals()

    def last_arrivals(self) -> list[Arrival]:
        arrivals, self._arrivals = self._arrivals, []
        return arrivals


_Decoder = Callable[[Message], tuple[str, str] | None]
"""Gives a record's queue and correlation."""


class KafkaTarget:
    """Sees a message when a `read_committed` consumer does."""

    def __init__(self, client: Client) -> None:
        self.runtime = client
        self._reader = Reader(client.cluster, client.deployment.topics.consumer_group("demaq.load"), follows=True)
        self._decoders: dict[str, _Decoder] = {}
        self._topics: dict[str, str] = {}
        """By queue. Other topics may show the same messages once more."""

    def close(self) -> None:
        self._reader.close()

    def watch(self, queues: Collection[str]) -> None:
        for name in queues:
            if source := self._source(self.runtime.intake.application.queue(name)):
                topic, decoder = source
                self._topics[name], self._decoders[topic] = topic, decoder
            elif name != ERRORS:
                raise Error(
                    f"no topic shows the messages of {name}, which is transient; "
                    "set `until` to a queue that is persistent, outgoing or a response"
                )
        cluster = self.runtime.cluster
        counts = cluster.partition_counts()
        self._reader.assign(
            cluster.ends((topic, number) for topic in self._decoders for number in range(counts[topic]))
        )

    def arrivals(self, timeout: float) -> list[Arrival]:
        records = self._reader.messages(timeout)
        now = time.perf_counter()
        arrivals = []
        for record in records:
            topic = str(record.topic())
            if (found := self._decoders[topic](record)) and self._topics.get(found[0]) == topic:
                arrivals.append(Arrival(*found, now))
        return arrivals

    def last_arrivals(self) -> list[Arrival]:
        ends = self.runtime.cluster.stable_ends(self._reader.positions())
        arrivals = []
        while any(position < ends[partition] for partition, position in self._reader.positions().items()):
            arrivals += self.arrivals(0.05)
        return arrivals

    def _source(self, queue: Queue) -> tuple[str, _Decoder] | None:
        topics, host = self.runtime.deployment.topics, self.runtime.intake
        if queue.keeps_history:
            return topics.history(queue.name), _from_envelope
        if queue.name in host.plan.reply_queues:
            return topics.replies, _from_envelope
        if queue.has_outbox:
            return topics.outbox(queue.name), _from_envelope
        if topic := topics.foreign(host.compiled, "outgoing").get(queue.name):
            return topic, lambda record: (queue.name, _correlation_header(record))
        return None


def _from_envelope(record: Message) -> tuple[str, str] | None:
    if (value := record.value()) is None:
        return None
    message = ANY_LAYOUT.envelope(value)
    return message.queue, message.properties["correlation"]


def _correlation_header(record: Message) -> str:
    value = dict(record.headers() or ()).get("demaq-correlation")
    return value.decode(errors="replace") if isinstance(value, bytes) else ""
